"""A bounded pass over one mount, for `sync` and for the periodic rescan.

A pass *takes* (examines) a limited number of entries other than directories, beginning after a cursor and wrapping
round, so that successive passes reach every entry. The order is depth first and sorted by name, with a directory's
own files before its subdirectories. The limit does not bound the listing of names, which is cheap. So a pass also
finds what is missing from each directory that it lists.

A pass holds no lock, and a directory that is moved away for a moment would look like a mass deletion. So
`confirmed_tree` believes a finding only if a second listing of the same, unmoved directory agrees with it.
"""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping
from stat import S_IMODE, S_ISDIR

from treehold._disk.capture import Capture, is_fatal
from treehold._disk.disk_cache import DiskCache
from treehold._disk.stat_cache import cached_entries, is_cacheable, partial_row, racy_cutoff_ns
from treehold._disk.walk import is_same_directory
from treehold._errors import MountUnavailableError
from treehold._fs.capabilities import list_names
from treehold._fs.errors import GONE_ERRNOS, RESOURCE_ERRNOS, stat_or_none
from treehold._fs.protocol import Stat
from treehold._objects.entry import Entry, ExclusionReason, Kind
from treehold._objects.tree import Tree, Trees
from treehold._paths.names import (
    ROOT,
    enclosing,
    is_temporary_name,
    join,
    parent,
    parts,
    relocate,
    self_and_ancestors,
    split,
)
from treehold._store.store import Store

_SortKey = tuple[tuple[bool, bytes], ...]
"""Sorts paths in the order of a pass. For each name in the path: whether it is a directory, and its bytes."""

_MAX_LISTING_ATTEMPTS = 3


class IncrementalScan:
    """One bounded pass, and what it found. It changes nothing in the store's history.

    Attributes:
        scope: The directory or file that the pass is over. It has no symlinks in it.
        seen: The entry of each path that was examined, or None if it was absent.
        taken: The entries that counted against the limit, in order. The last is the next pass's cursor.
        listings: For each directory that was listed: its names, and whether each is a directory.
        unlisted: The directories that could not be listed or searched, and why.
        hit_limit: Whether the limit stopped the pass before it had covered its scope.
    """

    def __init__(self, store: Store, disk: DiskCache, scope: str, limit: int) -> None:
        self.scope = scope
        self.disk = disk
        self.seen = disk.seen
        self.taken: list[str] = []
        self.listings: dict[str, dict[str, bool]] = {}
        self.unlisted: dict[str, ExclusionReason] = {}
        self.hit_limit = False
        self._store = store
        self._filesystem = disk.filesystem
        self._limit = limit
        self._capture = Capture(disk.filesystem, disk.coverage, disk.trees.buffer)
        # The stat cache of each directory in which something was taken, and those to which a file was added.
        self._stat_cache: dict[str, dict[str, tuple[Stat, Entry]]] = {}
        self._updated_directories: set[str] = set()
        self._gc_count = store.state.get().gc_count

    def run(self, cursor: str | None) -> None:
        """Make the pass, beginning after the path `cursor`, or at the top if that is None."""
        try:
            entry = self.disk.entry(self.scope)
        except (MountUnavailableError, PermissionError) as error:
            self.unlisted[self.scope] = _reason_for(error)
            return
        if entry is None:
            return
        if not entry.is_directory:
            self.taken.append(self.scope)
            return
        if entry.exclusion is not None:
            self.unlisted[self.scope] = entry.exclusion
            return

        for path in self._paths_from(cursor):
            if len(self.taken) == self._limit:
                self.hit_limit = True
                break
            self._take(path)
        self._save_stat_cache()

    def unfinished(self) -> dict[str, ExclusionReason]:
        """Return the directories that were not listed, or have entries that were not taken, and why."""
        unreached = {}
        if self.hit_limit:
            taken = set(self.taken)
            for directory, names in self.listings.items():
                for name, is_directory in names.items():
                    path = join(directory, name)
                    if not is_directory and path not in taken:
                        unreached[directory] = ExclusionReason.NOT_REACHED
                    elif is_directory and path not in self.seen and self._should_enter(path):
                        unreached[path] = ExclusionReason.NOT_REACHED
        return unreached | self.unlisted

    def _should_enter(self, directory: str) -> bool:
        if directory in self.disk.layout.mount_points:
            return False  # it has a pass of its own
        return self.disk.coverage.status_of(directory, is_directory=True).is_covered

    def _sort_key(self, path: str, *, is_directory: bool) -> _SortKey:
        names = parts(relocate(path, self.scope, ROOT))
        return tuple(
            (is_directory or depth < len(names), os.fsencode(name)) for depth, name in enumerate(names, 1)
        )

    def _paths_from(self, cursor: str | None) -> Iterator[str]:
        """Yield every path to take: those after the cursor, and then those up to it."""
        if cursor is None:
            yield from self._paths_between()
        else:
            cursor_key = self._sort_key(cursor, is_directory=False)
            yield from self._paths_between(after=cursor_key)
            yield from self._paths_between(through=cursor_key)

    def _paths_between(
        self, *, after: _SortKey | None = None, through: _SortKey | None = None
    ) -> Iterator[str]:
        """Yield the paths to take in a range, in order. A directory is listed only when it is reached."""
        stack = [self.scope]
        while stack:
            directory = stack.pop()
            directory_key = self._sort_key(directory, is_directory=True)
            if through is not None and directory_key > through[: len(directory_key)]:
                return
            if after is not None and directory_key < after[: len(directory_key)]:
                continue

            is_directory = self._list(directory)
            names = sorted(is_directory, key=os.fsencode)
            for name in names:
                if is_directory[name]:
                    continue
                key = (*directory_key, (False, os.fsencode(name)))
                if through is not None and key > through:
                    return
                if after is None or key > after:
                    yield join(directory, name)
            stack += [join(directory, name) for name in reversed(names) if is_directory[name]]

    def _list(self, directory: str) -> dict[str, bool]:
        """Return whether each name in a directory is a directory, or nothing if it is not entered."""
        if directory in self.listings or directory in self.unlisted:
            return self.listings.get(directory, {})
        if directory != self.scope and directory in self.disk.layout.mount_points:
            return {}
        stat = None
        try:
            stat = self._filesystem.stat(directory)
            if not S_ISDIR(stat.mode):
                raise NotADirectoryError
            if directory != self.scope and not self._should_enter(directory):
                rules = self.disk.coverage.rules_in(parent(directory))
                self.seen[directory], _ = self._capture.entry(directory, stat, rules)
                return {}
            names = list_names(self._filesystem, directory)
        except OSError as error:
            if error.errno in RESOURCE_ERRNOS:
                raise
            self._note_unlisted(directory, stat, _reason_for(error))
            return {}
        self.disk.stats[directory] = stat
        self.seen[directory] = Entry(Kind.DIRECTORY, S_IMODE(stat.mode))
        self.listings[directory] = {
            name: is_directory for name, is_directory in names.items() if not is_temporary_name(name)
        }
        return self.listings[directory]

    def _note_unlisted(self, directory: str, stat: Stat | None, reason: ExclusionReason) -> None:
        """Note that a listing failed. Whatever the last known tree has saved of that directory stays."""
        self.unlisted[directory] = reason
        self.seen.pop(directory, None)
        if stat is not None and reason is ExclusionReason.UNREADABLE and self._was_never_saved(directory):
            self.seen[directory] = self._capture.omitted(directory, stat, reason)

    def _was_never_saved(self, path: str) -> bool:
        known = self._store.trees.lookup(self._store.state.get().latest, path)
        return path != ROOT and (known is None or not known.id)

    def _take(self, path: str) -> None:
        """Examine one path, and read it unless the stat cache has its content."""
        self.taken.append(path)
        directory, name = split(path)
        if directory not in self._stat_cache:
            row = self._store.stat_cache.get(directory)
            self._stat_cache[directory] = cached_entries(self._store.trees, row)
        cached = self._stat_cache[directory]
        cutoff_ns = racy_cutoff_ns(self._filesystem, path)
        try:
            stat = stat_or_none(self._filesystem, path)
        except OSError as error:
            if is_fatal(error):
                raise
            self.unlisted[directory] = ExclusionReason.UNREADABLE
            return
        if stat is None:
            self.seen[path] = None
            return

        cached_stat, cached_entry = cached.get(name, (None, None))
        unchanged = cached_entry if cached_stat == stat else None
        entry, status = self._capture.entry(path, stat, self.disk.coverage.rules_in(directory), unchanged)
        if entry is None or not entry.is_directory:
            self.seen[path] = entry
        was_cached = unchanged is not None and bool(unchanged.id)
        if entry is not None and entry.id and not was_cached and is_cacheable(stat, entry, status, cutoff_ns):
            cached[name] = (stat, entry)
            self._updated_directories.add(directory)

    def _save_stat_cache(self) -> None:
        """Add the files that were read to the stat cache, under the same conditions as a walk does."""
        trees = self.disk.trees
        rows = {}
        for directory in self._updated_directories:
            if not is_same_directory(self._filesystem, directory, self.disk.stats[directory]):
                continue
            stats = {}
            entries = {}
            for name, (stat, entry) in self._stat_cache[directory].items():
                if name in self.listings[directory]:
                    stats[name] = stat
                    entries[name] = entry
            rows[directory] = partial_row(trees.write(Tree(entries), 0), stats)
        if rows:
            trees.buffer.flush()
            with self._store.transaction():
                if self._store.state.get().gc_count == self._gc_count:
                    self._store.stat_cache.put(rows)


def _reason_for(error: OSError) -> ExclusionReason:
    if isinstance(error, MountUnavailableError):
        return ExclusionReason.UNAVAILABLE
    if error.errno in GONE_ERRNOS or isinstance(error, NotADirectoryError):
        return ExclusionReason.NOT_REACHED
    return ExclusionReason.UNREADABLE


def changed_entries(scan: IncrementalScan, latest: Entry) -> dict[str, Entry | None]:
    """Return the paths at which a pass found something other than `latest` has. They are not yet confirmed."""
    trees = scan.disk.trees
    changes = {}
    for path, entry in scan.seen.items():
        known = trees.lookup(latest, path)
        if entry != (None if known is None else known.shallow()):
            changes[path] = entry
    for directory, names in scan.listings.items():
        known_tree = _saved_tree(trees, latest, directory)
        if known_tree is not None:
            changes |= {join(directory, name): None for name in known_tree.entries if name not in names}
    return changes


def confirmed_tree(scan: IncrementalScan, latest: Entry, stale: Collection[str]) -> Entry:
    """Return `latest` with those findings of a pass that a second listing confirms.

    Findings at or beneath the `stale` paths are dropped, because others have recorded those paths since the pass
    began. A directory that cannot be confirmed is added to the pass's `unlisted`.
    """
    trees = scan.disk.trees
    # In a directory that had never been listed whole, the listing is itself a finding: no other name exists.
    first_listings = {}
    for directory, names in scan.listings.items():
        known_tree = _saved_tree(trees, latest, directory)
        if known_tree is None or known_tree.absent is not None:
            first_listings[directory] = names

    findings: dict[str, dict[str, Entry | None]] = {directory: {} for directory in first_listings}
    for path, entry in changed_entries(scan, latest).items():
        if not enclosing(path, stale):
            findings.setdefault(parent(path), {})[path] = entry

    confirmed: dict[str, Entry | None] = {}
    all_names = {}
    for directory, entries in findings.items():
        listing = _list_again(scan, directory)
        if listing is None:
            scan.unlisted.setdefault(directory, ExclusionReason.NOT_REACHED)
            continue
        for path, entry in entries.items():
            if path == ROOT or _agrees_with_listing(listing, path, entry):
                confirmed[path] = entry
        if directory in first_listings:
            current_names = {name for name in listing if not is_temporary_name(name)}
            all_names[directory] = first_listings[directory].keys() | current_names
    return trees.graft(latest, confirmed, all_names)


def _saved_tree(trees: Trees, root: Entry, directory: str) -> Tree | None:
    entry = trees.lookup(root, directory)
    if entry is None or not entry.is_directory or not entry.id:
        return None
    return trees.read(entry.id)


def _agrees_with_listing(listing: Mapping[str, bool], path: str, entry: Entry | None) -> bool:
    _, name = split(path)
    if entry is None:
        return name not in listing
    return listing.get(name) == entry.is_directory


def _list_again(scan: IncrementalScan, directory: str) -> dict[str, bool] | None:
    """List a directory a second time.

    Return None unless it is the directory that the pass saw, and neither it nor an ancestor moved while it was
    being listed.
    """
    filesystem = scan.disk.filesystem
    ancestors = [
        path for path in self_and_ancestors(directory) if path not in scan.disk.layout.mount_ancestors
    ]
    for _ in range(_MAX_LISTING_ATTEMPTS):
        with contextlib.suppress(OSError):
            stats_before = [filesystem.stat(path) for path in ancestors]
            listing = list_names(filesystem, directory)
            if [stat.inode for stat in stats_before] != [scan.disk.stats[path].inode for path in ancestors]:
                return None
            # A directory that has gone and come back has the same inode, but another ctime.
            if stats_before == [filesystem.stat(path) for path in ancestors]:
                return listing
    return None
