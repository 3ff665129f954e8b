"""Walking a directory into a stored tree: one `stat` for each entry, and a read only where that has changed.

This is the hottest loop in treehold. A directory whose seal is intact (see `seals`) takes its listing from its
stat-cache row, and any other is listed. Then it goes one of two routes:

- **Unchanged.** Its encoded listing equals the one in its stat-cache row, byte for byte, and so do its ignore
  rules. Its subdirectories are still visited, because a change deep in a tree moves no timestamp above it. If they
  give the same trees as before, the row's tree is the answer. Nothing is done for each file but the `stat`.
- **Rebuilt.** Otherwise a new tree is written. Only files whose `stat` differs from the cached one are read.

A walk holds no lock, and other programs may be changing the disk. What keeps it right is:

1. The racy cutoff is read before a directory is listed. An entry whose `stat` cannot prove its content later (see
   `stat_cache`) is cached with a `stat` that matches nothing, so the next walk reads it again.
2. The listener is told before a directory is listed. A watch that it adds then misses no change: one made earlier
   is in the listing, and one made later gives a notice. Other cores check seals ahead of the walk, so they are
   used only if there is no listener.
3. Files are read by path. If the directory was replaced meanwhile, their content may not belong with the listed
   `stat`s, so its row is not cached.
4. A row names only objects that are in the store. The write buffer is flushed before rows are saved, and they are
   dropped if garbage collection has run since the walk began.
5. A path that vanishes is left out, and one that cannot be read is omitted. But a root that cannot be listed is an
   error, and an unavailable mount is marked as such: neither is ever taken for empty.

The result is not an atomic picture of the disk. `Snapshotter` scans again whatever treehold itself has changed or
recorded during the walk.
"""

import contextlib
from collections.abc import Callable, Container, Generator
from stat import S_IMODE
from typing import Protocol

from treehold._disk.capture import Capture, is_fatal
from treehold._disk.ignore_rules import Coverage, DirectoryRules, IgnoreStatus
from treehold._disk.progress import ProgressMeter
from treehold._disk.seals import Seals
from treehold._disk.stat_cache import (
    cached_entries,
    decode_listing,
    encode_listing,
    hard_linked_names,
    is_cacheable,
    packed_names_of,
    racy_cutoff_ns,
)
from treehold._errors import MountUnavailableError
from treehold._fs.capabilities import working_in
from treehold._fs.errors import GONE_ERRNOS, stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.entry import UNAVAILABLE, Entry, ExclusionReason
from treehold._objects.tree import Tree, TreeBuilder
from treehold._paths.names import ROOT, TEMPORARY_PREFIX, is_temporary_name, join, pack_names, unpack_names
from treehold._store.store import Store
from treehold._store.tables.stat_cache import StatCacheRow, StatCacheTable

_Visit = Generator["_Visit", Entry | None, Entry | None]
"""The visit of one directory, which returns its entry, or None if it has gone.

In place of a recursive call, it yields the visit of a subdirectory and is sent that one's result. So the depth of a
tree is not limited by Python's stack.
"""

_NEVER_MATCHES = Stat(mode=0, size=-1, mtime_ns=0, ctime_ns=0, inode=0)
_INDEX_DEPENDENT = frozenset({IgnoreStatus.FORCED, IgnoreStatus.ASIDE, IgnoreStatus.IGNORED})
"""The statuses that a change to git's index can alter."""
_SAVE_AFTER_BYTES = 8 << 20
"""How many bytes of new stat-cache rows may wait in memory."""
_ROW_OVERHEAD_BYTES = 500
"""Roughly the size of a row apart from its listing."""


class WalkListener(Protocol):
    """Something that is told about each directory that a walk enters."""

    def before_listing(self, directory: str) -> None:
        """Note that a directory is about to be listed. Raising ends the walk."""

    def after_listing(self, directory: str, listing: dict[str, Stat], cutoff_ns: int, /) -> None:
        """Note a directory's listing, and the racy cutoff that was read before it."""


class Walk:
    """Walks directories, one `run` at a time. The module's docstring has the invariants.

    Args:
        filesystem: The disk to read.
        store: The store whose stat cache is used.
        coverage: Decides what is entered and saved.
        trees: Takes the trees and the content. The caller must flush its buffer before it stores the result.
        meter: Counts the entries.
        use_stat_cache: If false, every file is read.
        update_stat_cache: If false, no stat-cache row is written.
        without: Paths to leave out, as if they were absent.
        listener: Is told about each directory.
        on_hard_link: Is given the path of each file that has more than one name.
        capture: Makes the entries, if they are not to be those of a snapshot.
        stat_cache: Where such entries are cached, in place of the store's own stat cache.
    """

    def __init__(
        self,
        filesystem: FileSystem,
        store: Store,
        coverage: Coverage,
        trees: TreeBuilder,
        meter: ProgressMeter,
        *,
        use_stat_cache: bool = True,
        update_stat_cache: bool = True,
        without: Container[str] = (),
        listener: WalkListener | None = None,
        on_hard_link: Callable[[str], None] | None = None,
        capture: Capture | None = None,
        stat_cache: StatCacheTable | None = None,
    ) -> None:
        self._filesystem = filesystem
        self._store = store
        self._coverage = coverage
        self._trees = trees
        self._meter = meter
        self._capture = capture or Capture(filesystem, coverage, trees.buffer)
        self._stat_cache = stat_cache or store.stat_cache
        self._use_stat_cache = use_stat_cache
        self._update_stat_cache = update_stat_cache
        self._without = without
        self._listener = listener
        self._on_hard_link = on_hard_link
        self._seals = Seals(filesystem, coverage.layout)

        # The stat cache as it was when the run began.
        self._old_rows: dict[str, StatCacheRow] = {}
        self._gc_count = 0
        # Changes to the stat cache that have not been saved yet.
        self._new_rows: dict[str, StatCacheRow] = {}
        self._new_row_bytes = 0
        self._dropped_directories: list[str] = []

    def run(self, path: str, stat: Stat, inherited: DirectoryRules) -> Entry | None:
        """Return the entry of a directory with all that is covered beneath it, or None if it has gone."""
        with self._store.gc_lock(shared=True):
            self._gc_count = self._store.state.get().gc_count
            self._old_rows = self._stat_cache.beneath(path) if self._use_stat_cache else {}
        stack = [self._visit(path, stat, inherited)]
        result: Entry | None = None
        try:
            with self._seals.checking_ahead(path, self._old_rows if self._listener is None else {}):
                while stack:
                    try:
                        subdirectory_visit = stack[-1].send(result)
                    except StopIteration as finished:
                        stack.pop()
                        result = finished.value
                    else:
                        stack.append(subdirectory_visit)
                        result = None  # which is what starts a generator
            self._save_rows()
        except BaseException:
            self._trees.buffer.abandon()
            raise
        return result

    def _visit(self, path: str, stat: Stat, inherited: DirectoryRules) -> _Visit:
        """List a directory, and return its cached tree if nothing has changed, or else a new one."""
        cutoff_ns = racy_cutoff_ns(self._filesystem, path)
        if self._listener is not None:
            self._listener.before_listing(path)
        row = self._old_rows.pop(path, None)
        sealed_listing = None
        if row is not None and not self._without and self._seals.is_intact(path, row):
            if self._count_if_plain_leaf(row, inherited):
                return row.entry.with_mode(S_IMODE(stat.mode))
            sealed_listing = decode_listing(row)
        try:
            listing = self._scan(path) if sealed_listing is None else sealed_listing
        except MountUnavailableError:
            return (yield from self._visit_unavailable(path))
        except OSError as error:
            if path == ROOT or is_fatal(error):
                raise
            if error.errno in GONE_ERRNOS:
                return None
            return self._capture.omitted(path, stat, ExclusionReason.UNREADABLE)

        if self._listener is not None:
            self._listener.after_listing(path, listing, cutoff_ns)
        if self._on_hard_link is not None:
            for name in hard_linked_names(listing):
                self._on_hard_link(join(path, name))
        if ".git" in listing:
            inherited = self._coverage.enter_repository(inherited, path)

        if row is not None and row.index:
            self._coverage.index_dependent.add(path)
        subtrees: dict[str, Entry | None] = {}
        if (
            row is not None
            and _has_same_inherited_rules(row, inherited)
            and (sealed_listing is not None or row.listing == encode_listing(listing))
        ):
            rules = inherited.with_ignore_file(path, row.gitignore)
            for name, status in zip(unpack_names(row.subdirectories), row.statuses, strict=True):
                subtrees[name] = yield self._descend(
                    join(path, name), listing[name], rules, IgnoreStatus(status)
                )
            if list(subtrees.values()) == row.subtrees:
                self._meter.advance(len(listing))
                if sealed_listing is None and self._update_stat_cache:
                    self._renew_seal(path, row, listing, cutoff_ns)
                return row.entry.with_mode(S_IMODE(stat.mode))
        return (yield from self._rebuild(path, stat, inherited, listing, cutoff_ns, row, subtrees))

    def _count_if_plain_leaf(self, row: StatCacheRow, inherited: DirectoryRules) -> bool:
        """Return whether a sealed row is the whole answer for its directory, and if so, count its entries.

        Most directories have no subdirectory and nothing to do with git, and this spares decoding their listings.
        """
        if row.subdirectories or row.index or row.rules != inherited.digest:
            return False
        if self._listener is not None or (self._on_hard_link is not None and row.may_have_hard_links):
            return False
        packed_names = packed_names_of(row)
        if b"\0.git\0" in b"\0" + packed_names + b"\0":
            return False
        self._meter.advance(packed_names.count(0) + bool(packed_names))
        return True

    def _renew_seal(self, path: str, row: StatCacheRow, listing: dict[str, Stat], cutoff_ns: int) -> None:
        """Seal a row that is still right, although its directory was too new to seal or has been touched since."""
        old_seal = row.seal
        self._seals.seal(path, row, listing, cutoff_ns)
        if row.seal != old_seal:
            self._queue_row(path, row)

    def _scan(self, directory: str) -> dict[str, Stat]:
        """List a directory, without treehold's temporary files and the paths that the caller wants left out."""
        listing = self._filesystem.scan(directory)
        # One search of the joined names is far quicker than a test of each name.
        if TEMPORARY_PREFIX not in "/".join(listing) and not self._without:
            return listing
        return {
            name: stat
            for name, stat in listing.items()
            if not is_temporary_name(name) and join(directory, name) not in self._without
        }

    def _descend(self, path: str, stat: Stat, parent_rules: DirectoryRules, status: IgnoreStatus) -> _Visit:
        return self._visit(path, stat, self._coverage.rules_for_subdirectory(parent_rules, path, status))

    def _rebuild(
        self,
        path: str,
        stat: Stat,
        inherited: DirectoryRules,
        listing: dict[str, Stat],
        cutoff_ns: int,
        old_row: StatCacheRow | None,
        subtrees: dict[str, Entry | None],
    ) -> _Visit:
        """Write a new tree for a directory, and queue its new stat-cache row.

        `subtrees` has the results of the subdirectories that have been visited already.
        """
        # Reuse what the old row still proves. An unchanged `stat` proves the content, but the whole entry
        # stands only if the ignore rules are the same too.
        unchanged = {
            name: entry
            for name, (cached_stat, entry) in cached_entries(self._store.trees, old_row).items()
            if listing.get(name) == cached_stat
        }
        if old_row is not None and ".gitignore" in unchanged and old_row.rules == inherited.digest:
            gitignore = old_row.gitignore
        else:
            gitignore = self._coverage.read_gitignore(path, listing.get(".gitignore"))
        rules = inherited.with_ignore_file(path, gitignore)
        entries: dict[str, Entry] = {}
        depends_on_index = False
        if (
            old_row is not None
            and _has_same_inherited_rules(old_row, inherited)
            and old_row.gitignore == gitignore
        ):
            entries.update(unchanged)
            depends_on_index = bool(old_row.index)
        self._meter.advance(len(entries))

        # Capture the other names, and set the covered subdirectories apart.
        # They are sorted because contents are stored in this order, and are read fastest in the same.
        remaining_names = sorted(name for name in listing if name not in entries)
        subdirectories: dict[str, IgnoreStatus] = {}
        stats_to_cache = dict(listing)
        has_several_names = len(remaining_names) > 1
        with working_in(self._filesystem, path) if has_several_names else contextlib.nullcontext():
            for name in remaining_names:
                self._meter.advance()
                child_stat = listing[name]
                entry, status = self._capture.entry(join(path, name), child_stat, rules, unchanged.get(name))
                depends_on_index |= status in _INDEX_DEPENDENT
                if entry is None:
                    stats_to_cache[name] = _NEVER_MATCHES
                    continue
                if entry.is_directory and entry.exclusion is None:
                    subdirectories[name] = status
                else:
                    entries[name] = entry
                if not is_cacheable(child_stat, entry, status, cutoff_ns):
                    stats_to_cache[name] = _NEVER_MATCHES
        may_cache = self._update_stat_cache and is_same_directory(self._filesystem, path, stat)

        # Visit the subdirectories.
        present: dict[str, IgnoreStatus] = {}
        for name, status in subdirectories.items():
            if name not in subtrees:
                subtrees[name] = yield self._descend(join(path, name), listing[name], rules, status)
            subtree = subtrees[name]
            if subtree is None:
                stats_to_cache[name] = _NEVER_MATCHES
            else:
                entries[name] = subtree
                present[name] = status

        directory = self._trees.write(Tree(entries), S_IMODE(stat.mode))
        if may_cache:
            new_row = StatCacheRow(
                listing=encode_listing(stats_to_cache),
                rules=inherited.digest,
                index=rules.repository.index_stamp if depends_on_index and rules.repository else "",
                gitignore=gitignore,
                entry=directory,
                subdirectories=pack_names(present),
                statuses=[int(status) for status in present.values()],
                subtrees=[entries[name] for name in present],
            )
            if stats_to_cache == listing:
                self._seals.seal(path, new_row, listing, cutoff_ns)
            if old_row is not None:
                old_names = unpack_names(old_row.subdirectories)
                self._dropped_directories += [join(path, name) for name in old_names if name not in present]
            self._queue_row(path, new_row)
        return directory

    def _visit_unavailable(self, path: str) -> _Visit:
        """Visit the mounts beneath an unavailable directory, which may work although nothing is known of it."""
        entries = {}
        for name in self._coverage.layout.mount_ancestors.get(path, ()):
            child = join(path, name)
            entry = yield self._visit(
                child, self._filesystem.stat(child), self._coverage.inherited_rules(child)
            )
            if entry is not None:
                entries[name] = entry
        if not entries:
            return UNAVAILABLE
        return self._trees.write(Tree(entries, absent=set()), UNAVAILABLE.mode)

    def _queue_row(self, path: str, row: StatCacheRow) -> None:
        self._new_rows[path] = row
        self._new_row_bytes += len(row.listing) + _ROW_OVERHEAD_BYTES
        if self._new_row_bytes > _SAVE_AFTER_BYTES:
            self._save_rows()

    def _save_rows(self) -> None:
        """Write the queued changes to the stat cache, after the objects that they name."""
        if self._new_rows:
            self._trees.buffer.flush()
            with self._store.transaction():
                for path in self._dropped_directories:
                    self._stat_cache.forget(path)
                if self._store.state.get().gc_count == self._gc_count:
                    self._stat_cache.put(self._new_rows)
        self._new_rows = {}
        self._new_row_bytes = 0
        self._dropped_directories = []


def is_same_directory(filesystem: FileSystem, path: str, earlier_stat: Stat) -> bool:
    """Return whether a path still names the directory that gave an earlier `stat`."""
    stat = stat_or_none(filesystem, path)
    return stat is not None and stat.inode == earlier_stat.inode


def _has_same_inherited_rules(row: StatCacheRow, inherited: DirectoryRules) -> bool:
    """Return whether a row was made under these rules and, if it depends on git's index, under this index."""
    if row.rules != inherited.digest:
        return False
    if not row.index:
        return True
    return inherited.repository is not None and inherited.repository.index_stamp == row.index
