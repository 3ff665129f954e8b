"""The disk as one plan sees it: each path is read when it is first needed, and only once."""

import time
from collections.abc import Collection
from stat import S_IMODE, S_IWUSR

from treehold._disk.capture import Capture
from treehold._disk.ignore_rules import Coverage, IgnoreStatus
from treehold._disk.progress import ProgressMeter
from treehold._disk.view import DiskView
from treehold._disk.walk import Walk
from treehold._errors import Conflict, ConflictKind, RaceError, errors_at
from treehold._fs.capabilities import host_mount_points, unlisted_mount_points, working_in
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.diff import flatten
from treehold._objects.entry import Entry, ExclusionReason, Kind, same_entry
from treehold._objects.tree import TreeBuilder
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, parent, self_and_ancestors, split
from treehold._store.store import Store
from treehold._store.tables.state import CaptureOptions

_CAPTURE_EVERYTHING = CaptureOptions(gitignore=False, max_file_size=None)
_WRITER_TIMEOUT = 0.5
"""How many seconds one plan waits, over all its files, for other programs to finish saving them."""
_WRITER_POLL_INTERVAL = 0.005


def race_error(path: str) -> RaceError:
    """Return the error for a path that another program changed between planning and writing."""
    return RaceError(
        "another program changed it while treehold was working. Nothing was written.",
        [Conflict(path, ConflictKind.STALE)],
        path=path,
        hint="Try again.",
    )


def coverage_of_everything(filesystem: FileSystem, layout: Layout) -> Coverage:
    """Return a `Coverage` with no ignore rule and no size limit."""
    return Coverage(filesystem, layout, dict.fromkeys({ROOT, *layout.mount_points}, _CAPTURE_EVERYTHING))


def save_everything(
    filesystem: FileSystem,
    store: Store,
    trees: TreeBuilder,
    path: str,
    stat: Stat,
    layout: Layout | None = None,
    without: Collection[str] = (),
) -> Entry | None:
    """Save a path and all beneath it, and return its entry, or None if it has gone.

    No ignore rule or size limit applies, and the stat cache is not used. The paths in `without` are left out.
    """
    layout = layout or Layout()
    coverage = coverage_of_everything(filesystem, layout)
    rules = coverage.inherited_rules(layout.mount_of(path) or ROOT)
    entry, _ = Capture(filesystem, coverage, trees.buffer).entry(path, stat, rules)
    if entry is None or not entry.is_directory or entry.exclusion:
        return entry
    walk = Walk(
        filesystem,
        store,
        coverage,
        trees,
        ProgressMeter(None, ""),
        use_stat_cache=False,
        update_stat_cache=False,
        without=without,
    )
    return walk.run(path, stat, rules)


class DiskCache:
    """Reads paths from the disk on demand, saves their content, and remembers what it found.

    Asking again about a path gives the first answer, whatever has happened on the disk since. So a plan is made
    on one consistent view, which the writer can check against the disk. Use a new cache for each plan.

    Attributes:
        seen: Each path that has been read, with the entry that a walk would have recorded. None is absent.
            The ancestors of a path are read before it.
        stats: The `stat` of each path in `seen` that exists.
    """

    def __init__(
        self, filesystem: FileSystem, store: Store, coverage: Coverage, trees: TreeBuilder | None = None
    ) -> None:
        # What a plan reads may be about to be overwritten, so a damaged copy of it in the store is replaced.
        self.trees = trees or store.builder(repair=True)
        self.coverage = coverage
        self.layout = coverage.layout
        self.filesystem = filesystem
        self.seen: dict[str, Entry | None] = {}
        self.stats: dict[str, Stat] = {}
        self._store = store
        self._view = DiskView(filesystem)
        self._capture = Capture(filesystem, coverage, self.trees.buffer)
        self._listed_names: dict[str, Collection[str]] = {}
        self._force_saved: dict[str, Entry] = {}
        self._wait_left = _WRITER_TIMEOUT

    def entry(self, path: str) -> Entry | None:
        """Return a path's entry, or None if it is absent.

        A directory comes back shallow. Unlike a walk, this also finds paths inside ignored directories.
        """
        if path not in self.seen:
            unseen = []
            for ancestor in self_and_ancestors(path):
                if ancestor in self.seen:
                    break
                unseen.append(ancestor)
            for ancestor in reversed(unseen):
                with errors_at(ancestor):
                    self.seen[ancestor] = self._read_entry(ancestor)
        entry = self.seen[path]
        return None if entry is None else entry.shallow()

    def names(self, path: str) -> Collection[str]:
        """Return the names in a directory."""
        with errors_at(path):
            return self._listed_names.setdefault(path, self._view.listing(path).keys())

    def children(self, path: str) -> dict[str, Entry]:
        """Return a directory's entries, each with only a kind, a mode and a size. No content is read."""
        self.names(path)  # notes the listing, which `save_entry` checks
        return self._view.children(path)

    def read_start(self, path: str, length: int) -> bytes:
        """Return the first bytes of a file, without saving or caching them."""
        with errors_at(path):
            return self.filesystem.read(path, 0, length)

    def matches_other_spelling(self, path: str) -> bool:
        """Return whether a path is absent, but the disk answers to it by folding case or Unicode forms."""
        with errors_at(path):
            return self.entry(path) is None and stat_or_none(self.filesystem, path) is not None

    def may_write(self, path: str, mode: int) -> bool:
        """Return whether a path that has been read can be written, once the plan has given it `mode`."""
        with errors_at(path):
            gains_write_permission = bool(mode & ~self.stats[path].mode & S_IWUSR)
            return gains_write_permission or self.filesystem.may_write(path)

    def load_subtree(self, path: str, walk: Walk | None = None) -> Entry | None:
        """Return a path's entry. For a covered directory, first walk all that is covered beneath it."""
        entry = self.entry(path)
        is_covered_directory = entry is not None and entry.is_directory and entry.exclusion is None
        # Once a directory has been walked, `entry` gives a shallow copy of it rather than the same object.
        if is_covered_directory and self.seen[path] is entry:
            if walk is None:
                walk = Walk(self.filesystem, self._store, self.coverage, self.trees, ProgressMeter(None, ""))
            with errors_at(path):
                self.seen[path] = walk.run(path, self.stats[path], self.coverage.inherited_rules(path))
        return self.seen[path]

    def save_entry(self, path: str, without: Collection[str] = ()) -> Entry:
        """Save an existing path and all beneath it, even if it is ignored or oversize, and return its entry.

        The paths in `without` are left out. What cannot be saved, such as an unreadable file, is still omitted.

        Raises:
            RaceError: The disk no longer agrees with what this cache has seen.
        """
        entry = self.entry(path)
        assert entry is not None
        if entry.id or entry.is_internal:
            return entry
        if path not in self._force_saved or entry.is_directory:
            with errors_at(path):
                self._force_saved[path] = self._force_save(path, entry, without)
        return self._force_saved[path]

    def exclusion_for(
        self, path: str, entry: Entry, coverage: Coverage | None = None
    ) -> ExclusionReason | None:
        """Return the exclusion reason that the ignore rules, or other ones, give an entry about to be written."""
        status = (coverage or self.coverage).status_of(path, entry.is_directory)
        if status.is_covered or entry.is_directory:
            return None
        if status is IgnoreStatus.ASIDE and entry.kind is Kind.FILE:
            return ExclusionReason.KEPT_ASIDE
        return ExclusionReason.IGNORED

    def is_being_written(self, path: str) -> bool:
        """Return whether a program keeps a file open for writing. One that is only saving it is waited for."""
        with errors_at(path):
            while self.filesystem.is_being_written(path):
                if self._wait_left <= 0:
                    return True
                self._wait_left -= _WRITER_POLL_INTERVAL
                time.sleep(_WRITER_POLL_INTERVAL)
        return False

    def host_mount_points(self) -> set[str]:
        """Return the paths that the operating system has mounted something on. A subclass may override this."""
        return host_mount_points(self.filesystem, self.layout)

    def unlisted_mount_points(self, path: str) -> list[str]:
        """Return the mount points at or beneath a path that `host_mount_points` cannot know of."""
        entry = self.entry(path)
        if entry is None or not entry.is_directory:
            return []
        with errors_at(path):
            return unlisted_mount_points(self.filesystem, path)

    def _read_entry(self, path: str) -> Entry | None:
        """Read one path from the disk. Its parent must be in `seen`. A subclass may override this."""
        if path != ROOT:
            parent_entry = self.seen[parent(path)]
            if parent_entry is None or not parent_entry.is_directory:
                return None
        # The entry, its other spellings, and the `.git` and `.gitignore` beside it are all in one directory.
        with working_in(self.filesystem, parent(path)):
            stat = self._view.stat(path)
            if stat is None:
                return None
            self.stats[path] = stat
            if path == ROOT:
                return Entry(Kind.DIRECTORY, S_IMODE(stat.mode))
            entry, _ = self._capture.entry(path, stat, self.coverage.rules_in(parent(path)))
        return entry

    def _force_save(self, path: str, entry: Entry, without: Collection[str]) -> Entry:
        saved = save_everything(
            self.filesystem, self._store, self.trees, path, self.stats[path], self.layout, without
        )
        if saved is None or saved.kind is not entry.kind:
            raise race_error(path)
        if entry.is_directory:
            self._check_agrees_with_seen(path, saved)
            return saved
        return saved.with_exclusion(entry.exclusion) if saved.id else saved

    def _check_agrees_with_seen(self, top: str, saved: Entry) -> None:
        """Raise if a directory that has just been read again differs from what the plan was made on."""
        for path, current in flatten(self.trees, saved, top):
            directory, name = split(path)
            listed = self._listed_names.get(directory)
            if path != top and listed is not None and name not in listed:
                raise race_error(path)
            earlier = self.seen.get(path, current)
            if earlier is None or (earlier.id and not same_entry(earlier, current)):
                raise race_error(path)
