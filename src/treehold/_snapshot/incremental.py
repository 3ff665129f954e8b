"""A bounded pass: the next entries of one mount, in turn, and what their directories' listings prove."""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping
from stat import S_IMODE, S_ISDIR

from treehold._disk.capture import Capture
from treehold._disk.disk_cache import DiskCache
from treehold._disk.stat_cache import cached_entries, is_cacheable, partial_row, racy_cutoff_ns
from treehold._errors import MountUnavailableError, TreeholdError
from treehold._fs.capabilities import list_names
from treehold._fs.errors import GONE_ERRNOS, RESOURCE_ERRNOS, stat_or_none
from treehold._fs.protocol import Stat
from treehold._objects.entry import Entry, ExclusionReason, Kind
from treehold._objects.tree import Tree
from treehold._paths.names import (
    ROOT,
    enclosing,
    is_temporary_name,
    join,
    parts,
    relocate,
    self_and_ancestors,
    split,
)
from treehold._store.store import Store

_Key = tuple[tuple[bool, bytes], ...]
"""Sorts paths as a pass takes them: at each level by name, with directories after the rest."""


class IncrementalScan:
    def __init__(self, store: Store, disk: DiskCache, scope: str, cap: int) -> None:
        """`scope` has no links in it."""
        self.scope = scope
        self.disk = disk
        self.seen = disk.seen
        self.taken: list[str] = []
        self.listings: dict[str, dict[str, bool]] = {}
        self.unlisted: dict[str, ExclusionReason] = {}
        self.is_cut = False
        self._store = store
        self._filesystem = disk.filesystem
        self._cap = cap
        self._capture = Capture(disk.filesystem, disk.coverage, disk.trees.buffer)
        self._known: dict[str, dict[str, tuple[Stat, Entry]]] = {}
        self._learnt: set[str] = set()
        self._sweeps = store.state.get().gc_count

    def run(self, place: str | None) -> None:
        """Start after `place`, and wrap round."""
        try:
            entry = self.disk.entry(self.scope)
        except (MountUnavailableError, PermissionError) as error:
            self.unlisted[self.scope] = _why(error)
            return
        if entry is not None and not entry.is_directory:
            self.taken.append(self.scope)
        elif entry is not None and entry.exclusion is not None:
            self.unlisted[self.scope] = entry.exclusion
        elif entry is not None:
            key = None if place is None else self._key(place, False)
            for after, through in [(None, None)] if key is None else [(key, None), (None, key)]:
                for path in () if self.is_cut else self._entries(after, through):
                    if len(self.taken) == self._cap:
                        self.is_cut = True
                        break
                    self._take(path)
            self._remember()

    def unfinished(self) -> dict[str, ExclusionReason]:
        """The directories that were not listed, and those with entries that were not taken."""
        left, taken = {}, set(self.taken)
        for directory, names in self.listings.items() if self.is_cut else ():
            for name, is_directory in names.items():
                path = join(directory, name)
                if not is_directory and path not in taken:
                    left[directory] = ExclusionReason.NOT_REACHED
                elif is_directory and path not in self.seen and self._is_to_be_entered(path):
                    left[path] = ExclusionReason.NOT_REACHED
        return left | self.unlisted

    def _is_to_be_entered(self, path: str) -> bool:
        return (
            path not in self.disk.layout.mount_points and self.disk.coverage.status_of(path, True).is_covered
        )

    def _key(self, path: str, is_directory: bool) -> _Key:
        names = parts(relocate(path, self.scope, ROOT))
        return tuple((is_directory or at < len(names), os.fsencode(name)) for at, name in enumerate(names, 1))

    def _entries(self, after: _Key | None, through: _Key | None) -> Iterator[str]:
        waiting = [self.scope]
        while waiting:
            key = self._key(directory := waiting.pop(), True)
            if through is not None and key > through[: len(key)]:
                return
            if after is not None and key < after[: len(key)]:
                continue
            names = self._list(directory)
            ordered = sorted(names, key=os.fsencode)
            for name in (name for name in ordered if not names[name]):
                own = (*key, (False, os.fsencode(name)))
                if through is not None and own > through:
                    return
                if after is None or own > after:
                    yield join(directory, name)
            waiting += [join(directory, name) for name in reversed(ordered) if names[name]]

    def _list(self, directory: str) -> dict[str, bool]:
        """Nothing, for a directory that is not to be entered or cannot be."""
        if directory in self.listings or directory in self.unlisted:
            return self.listings.get(directory, {})
        if directory != self.scope and directory in self.disk.layout.mount_points:
            return {}
        found = None
        try:
            found = self._filesystem.stat(directory)
            if not S_ISDIR(found.mode):
                raise NotADirectoryError
            if directory != self.scope and not self._is_to_be_entered(directory):
                rules = self.disk.coverage.rules_in(split(directory)[0])
                self.seen[directory] = self._capture.entry(directory, found, rules)[0]
                return {}
            names = list_names(self._filesystem, directory)
        except OSError as error:
            if error.errno in RESOURCE_ERRNOS:
                raise
            self.unlisted[directory] = _why(error)
            self.seen.pop(directory, None)
            if (
                found is not None
                and self.unlisted[directory] is ExclusionReason.UNREADABLE
                and self._was_never_saved(directory)
            ):
                self.seen[directory] = self._capture.omitted(directory, found, ExclusionReason.UNREADABLE)
            return {}
        self.disk.stats[directory], self.seen[directory] = found, Entry(Kind.DIRECTORY, S_IMODE(found.mode))
        self.listings[directory] = {name: each for name, each in names.items() if not is_temporary_name(name)}
        return self.listings[directory]

    def _was_never_saved(self, path: str) -> bool:
        known = self._store.trees.lookup(self._store.state.get().latest, path)
        return path != ROOT and (known is None or not known.id)

    def _take(self, path: str) -> None:
        self.taken.append(path)
        directory, name = split(path)
        if directory not in self._known:
            self._known[directory] = cached_entries(self._store.trees, self._store.stat_cache.get(directory))
        known, settled = self._known[directory], racy_cutoff_ns(self._filesystem, path)
        try:
            found = stat_or_none(self._filesystem, path)
        except OSError as error:
            if isinstance(error, TreeholdError) or error.errno in RESOURCE_ERRNOS:
                raise
            self.unlisted[directory] = ExclusionReason.UNREADABLE
            return
        if found is None:
            self.seen[path] = None
            return
        unchanged = known[name][1] if name in known and known[name][0] == found else None
        entry, status = self._capture.entry(path, found, self.disk.coverage.rules_in(directory), unchanged)
        if entry is None or not entry.is_directory:
            self.seen[path] = entry
        if (
            entry is not None
            and entry.id
            and not (unchanged and unchanged.id)
            and is_cacheable(found, entry, status, settled)
        ):
            known[name] = found, entry
            self._learnt.add(directory)

    def _remember(self) -> None:
        """Store the fingerprints of what was read, so that nobody reads it again."""
        rows, trees = {}, self.disk.trees
        for directory in self._learnt:
            again = stat_or_none(self._filesystem, directory)
            if again is not None and again.inode == self.disk.stats[directory].inode:
                known = {
                    name: pair
                    for name, pair in self._known[directory].items()
                    if name in self.listings[directory]
                }
                tree = trees.write(Tree({name: pair[1] for name, pair in known.items()}), 0)
                rows[directory] = partial_row(tree, {name: pair[0] for name, pair in known.items()})
        if rows:
            trees.buffer.flush()
            with self._store.transaction():
                if self._store.state.get().gc_count == self._sweeps:
                    self._store.stat_cache.put(rows)


def _why(error: OSError) -> ExclusionReason:
    if isinstance(error, MountUnavailableError):
        return ExclusionReason.UNAVAILABLE
    return (
        ExclusionReason.NOT_REACHED
        if error.errno in GONE_ERRNOS or isinstance(error, NotADirectoryError)
        else ExclusionReason.UNREADABLE
    )


_TRIES = 3


def changed_entries(done: IncrementalScan, latest: Entry) -> dict[str, Entry | None]:
    trees, found = done.disk.trees, {}
    for path, entry in done.seen.items():
        known = trees.lookup(latest, path)
        if entry != (known and known.shallow()):
            found[path] = entry
    for directory, names in done.listings.items():
        if (known := trees.lookup(latest, directory)) and known.is_directory and known.id:
            found |= {
                join(directory, name): None for name in trees.read(known.id).entries if name not in names
            }
    return found


def confirmed_tree(done: IncrementalScan, latest: Entry, stale: Collection[str]) -> Entry:
    """`latest` with the findings that still hold, but for those in `stale`, which others have seen since."""
    trees = done.disk.trees
    first_listed = {
        directory: names
        for directory, names in done.listings.items()
        if not (
            (known := trees.lookup(latest, directory))
            and known.is_directory
            and known.id
            and trees.read(known.id).absent is None
        )
    }
    by_directory: dict[str, dict[str, Entry | None]] = {directory: {} for directory in first_listed}
    for path, entry in changed_entries(done, latest).items():
        if not enclosing(path, stale):
            by_directory.setdefault(split(path)[0], {})[path] = entry
    changes: dict[str, Entry | None] = {}
    listed = {}
    for directory, found in by_directory.items():
        if (names := _list_again(done, directory)) is None:
            done.unlisted.setdefault(directory, ExclusionReason.NOT_REACHED)
            continue
        changes |= {
            path: entry for path, entry in found.items() if path == ROOT or _agrees(names, path, entry)
        }
        if directory in first_listed:
            listed[directory] = first_listed[directory].keys() | {
                name for name in names if not is_temporary_name(name)
            }
    return trees.graft(latest, changes, listed)


def _agrees(names: Mapping[str, bool], path: str, entry: Entry | None) -> bool:
    return names.get(split(path)[1]) == (None if entry is None else entry.is_directory)


def _list_again(done: IncrementalScan, directory: str) -> dict[str, bool] | None:
    """None unless it is the directory that the pass saw, and neither it nor one above it moved meanwhile."""
    filesystem, way = (
        done.disk.filesystem,
        [above for above in self_and_ancestors(directory) if above not in done.disk.layout.mount_ancestors],
    )
    for _ in range(_TRIES):
        with contextlib.suppress(OSError):
            before = list(map(filesystem.stat, way))
            names = list_names(filesystem, directory)
            if [found.inode for found in before] != [done.disk.stats[above].inode for above in way]:
                return None
            # A directory that has gone and come back has the same inode, but another ctime.
            if before == list(map(filesystem.stat, way)):
                return names
    return None
