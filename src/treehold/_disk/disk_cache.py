"""The disk as one plan sees it: each path is looked at when it is first needed, and only once."""

import time
from collections.abc import Collection
from stat import S_IWUSR

from treehold._disk.capture import Capture
from treehold._disk.ignore_rules import Coverage, IgnoreStatus
from treehold._disk.progress import ProgressMeter
from treehold._disk.view import DiskView
from treehold._disk.walk import Walk
from treehold._errors import Conflict, ConflictKind, RaceError, errors_at
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.diff import flatten
from treehold._objects.entry import Entry, ExclusionReason, Kind, same_entry
from treehold._objects.tree import TreeBuilder
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, parent, self_and_ancestors, split
from treehold._store.store import Store
from treehold._store.tables.state import CaptureOptions

_EVERYTHING = CaptureOptions(gitignore=False, max_file_size=None)
_PATIENCE = 0.5


def race_error(path: str) -> RaceError:
    return RaceError(
        "another program changed it while treehold was working. Nothing was written.",
        [Conflict(path, ConflictKind.STALE)],
        path=path,
        hint="Try again.",
    )


def save_everything(
    filesystem: FileSystem,
    store: Store,
    trees: TreeBuilder,
    path: str,
    found: Stat,
    layout: Layout | None = None,
    without: Collection[str] = (),
) -> Entry | None:
    """Read an entry and all beneath it, with no ignore rule, size limit or fingerprint."""
    layout = layout or Layout()
    coverage = Coverage(filesystem, layout, dict.fromkeys({ROOT, *layout.mount_points}, _EVERYTHING))
    rules = coverage.inherited_by(layout.mount_of(path) or ROOT)
    entry = Capture(filesystem, coverage, trees.buffer).entry(path, found, rules)[0]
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
    return walk.run(path, found, rules)


class DiskCache:
    def __init__(
        self, filesystem: FileSystem, store: Store, coverage: Coverage, trees: TreeBuilder | None = None
    ) -> None:
        # What a plan reads may be about to be overwritten, so a damaged copy of it is replaced.
        self.trees = trees or store.builder(repair=True)
        self.coverage = coverage
        self.layout = coverage.layout
        self.seen: dict[str, Entry | None] = {}
        """What has been looked at, as a walk would have recorded it."""
        self.stats: dict[str, Stat] = {}
        self.filesystem = filesystem
        self._store = store
        self._disk = DiskView(filesystem)
        self._capture = Capture(filesystem, coverage, self.trees.buffer)
        self._listed: dict[str, Collection[str]] = {}
        self._saved: dict[str, Entry] = {}
        self._patience = _PATIENCE

    def entry(self, path: str) -> Entry | None:
        """Directories are shallow. Ignored ones can be looked into."""
        if path not in self.seen:
            unseen = []
            for ancestor in self_and_ancestors(path):
                if ancestor in self.seen:
                    break
                unseen.append(ancestor)
            for ancestor in reversed(unseen):
                with errors_at(ancestor):
                    self.seen[ancestor] = self._look(ancestor)
        entry = self.seen[path]
        return entry and entry.shallow()

    def names(self, path: str) -> Collection[str]:
        with errors_at(path):
            return self._listed.setdefault(path, self._disk.listing(path).keys())

    def children(self, path: str) -> dict[str, Entry]:
        """With a kind, a mode and a size each, and nothing read."""
        self.names(path)
        return self._disk.children(path)

    def peek(self, path: str, length: int) -> bytes:
        with errors_at(path):
            return self.filesystem.read(path, 0, length)

    def matches_other_spelling(self, path: str) -> bool:
        """Whether the disk finds something under this name, though it holds none that is spelled so."""
        with errors_at(path):
            return self.entry(path) is None and stat_or_none(self.filesystem, path) is not None

    def may_write(self, path: str, mode: int) -> bool:
        """`mode` is the one that it will have by then."""
        with errors_at(path):
            is_opened = bool(mode & ~self.stats[path].mode & S_IWUSR)
            return is_opened or self.filesystem.may_write(path)

    def load_subtree(self, path: str, walk: Walk | None = None) -> Entry | None:
        """The entry with all that is covered beneath it."""
        entry = self.entry(path)
        if entry is not None and entry.is_directory and entry.exclusion is None and self.seen[path] is entry:
            walk = walk or Walk(
                self.filesystem, self._store, self.coverage, self.trees, ProgressMeter(None, "")
            )
            with errors_at(path):
                self.seen[path] = walk.run(path, self.stats[path], self.coverage.inherited_by(path))
        return self.seen[path]

    def save_entry(self, path: str, without: Collection[str] = ()) -> Entry:
        """The entry and all beneath it, saved whatever the options say. What cannot be is still omitted."""
        entry = self.entry(path)
        assert entry is not None
        if entry.id or entry.is_internal:
            return entry
        if path not in self._saved or entry.is_directory:
            with errors_at(path):
                self._saved[path] = self._save(path, entry, without)
        return self._saved[path]

    def exclusion_for(self, path: str, entry: Entry) -> ExclusionReason | None:
        """The cover of an entry that is about to be written."""
        status = self.coverage.status_of(path, entry.is_directory)
        if status.is_covered or entry.is_directory:
            return None
        return (
            ExclusionReason.KEPT_ASIDE
            if status is IgnoreStatus.ASIDE and entry.kind is Kind.FILE
            else ExclusionReason.IGNORED
        )

    def is_being_written(self, path: str) -> bool:
        """Whether a program keeps the file open for writing. One that is just saving it is waited for."""
        with errors_at(path):
            while self.filesystem.is_being_written(path):
                if self._patience <= 0:
                    return True
                self._patience -= 0.005
                time.sleep(0.005)
        return False

    def _look(self, path: str) -> Entry | None:
        if path != ROOT and not ((holder := self.seen[parent(path)]) and holder.is_directory):
            return None
        found = self._disk.stat(path)
        if found is None:
            return None
        self.stats[path] = found
        if path == ROOT:
            return Entry(Kind.DIRECTORY, found.mode & 0o7777)
        return self._capture.entry(path, found, self.coverage.rules_in(parent(path)))[0]

    def _save(self, path: str, entry: Entry, without: Collection[str]) -> Entry:
        forced = save_everything(
            self.filesystem, self._store, self.trees, path, self.stats[path], self.layout, without
        )
        if forced is None or forced.kind is not entry.kind:
            raise race_error(path)
        if not entry.is_directory:
            return forced.with_exclusion(entry.exclusion) if forced.id else forced
        # The plan was made on what had been seen, so this second look must agree with it.
        for inner, now in flatten(self.trees, forced, path):
            directory, name = split(inner)
            earlier = self.seen.get(inner, now)
            is_new = inner != path and name not in self._listed.get(directory, (name,))
            if is_new or earlier is None or (earlier.id and not same_entry(earlier, now)):
                raise race_error(inner)
        return forced
