"""Making the inventory: a tree with the `stat` of each data file, for which no content is read.

It is made by the ordinary walk, with a stat cache of its own. So a directory in which nothing has changed costs one
listing, and two equal inventories are compared in one step.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from stat import S_IMODE

import msgspec

from treehold._disk.capture import INTERNAL_REASONS, Capture
from treehold._disk.ignore_rules import Coverage, DirectoryRules, IgnoreStatus, try_stat
from treehold._disk.progress import ProgressMeter
from treehold._disk.stat_cache import is_past_racy_window, racy_cutoff_ns
from treehold._disk.walk import Walk
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.diff import omissions
from treehold._objects.entry import Entry, ExclusionReason, Kind, is_saved_directory, kind_of
from treehold._objects.tree import Tree, TreeBuilder, Trees
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, enclosing, outermost, parent, self_and_ancestors, split
from treehold._protect.data_watches import DataWatches
from treehold._protect.rebuildable import MARKER_NAMES, Rebuildable
from treehold._store.store import Store
from treehold._store.tables.state import CaptureOptions

_ANCESTOR = Entry(Kind.DIRECTORY, mode=0)
"""Stands for a covered directory that leads to data."""
_RACY_SEPARATOR = "~"


def data_tops(trees: Trees, tree: Entry) -> set[str]:
    """Return the paths that a snapshot omitted as ignored or oversize. All data is at or beneath them."""
    reasons = (ExclusionReason.IGNORED, ExclusionReason.OVERSIZE)
    return {path for path, reason in omissions(trees, tree) if reason in reasons}


def empty_inventory(trees: TreeBuilder) -> Entry:
    """Return a tree with no data in it."""
    return trees.write(Tree({}), _ANCESTOR.mode, cache=True)


def is_data(entry: Entry | None) -> bool:
    """Return whether an entry of the inventory is a file or a link that is to be saved if there is room."""
    return entry is not None and entry.exclusion is ExclusionReason.KEPT_ASIDE


def was_rewritten_in_disguise(old: Entry, new: Entry) -> bool:
    """Return whether only the ctime shows that a data file changed, as after `cp -p` over one of equal size."""
    old_inode, old_links, old_ctime = _parse_stamp(old)
    new_inode, new_links, new_ctime = _parse_stamp(new)
    old_signs = (old.mode, old.size, old.modified, old_inode, old_links)
    new_signs = (new.mode, new.size, new.modified, new_inode, new_links)
    return old_signs == new_signs and old_ctime != new_ctime


def has_same_stat(old: Entry, new: Entry) -> bool:
    """Return whether two entries of data files differ at most in being racily clean."""
    return _parse_stamp(old) == _parse_stamp(new) and (old.size, old.modified) == (new.size, new.modified)


def is_same_file(old: Entry | None, new: Entry | None) -> bool:
    """Return whether two entries are of one data file, which may have been rewritten in place."""
    if old is None or new is None or not (is_data(old) and is_data(new)):
        return False
    old_inode, _, _ = _parse_stamp(old)
    new_inode, _, _ = _parse_stamp(new)
    return old_inode == new_inode


def ctime_ns(entry: Entry) -> int:
    """Return the ctime that the inventory noted for a data file."""
    _, _, ctime = _parse_stamp(entry)
    return ctime


def _parse_stamp(entry: Entry) -> tuple[int, int, int]:
    """Return the inode, the number of links and the ctime of a data file."""
    stamp, _, _ = entry.identity.partition(_RACY_SEPARATOR)
    inode, links, ctime = map(int, stamp.split(":"))
    return inode, links, ctime


class _StatCapture(Capture):
    """Makes the inventory's entries from `stat` alone.

    Attributes:
        keep_entering: An inventory whose directories are entered even if they have become rebuildable.
    """

    def __init__(
        self,
        filesystem: FileSystem,
        coverage: Coverage,
        trees: TreeBuilder,
        rebuildable: Rebuildable,
        tops: Collection[str],
    ) -> None:
        super().__init__(filesystem, coverage, trees.buffer)
        self._rebuildable = rebuildable
        self._tops = tops
        self._trees = trees
        self.keep_entering: Entry | None = None
        self._cutoffs: dict[str | None, int] = {}
        self._racy_mark = _RACY_SEPARATOR + os.urandom(8).hex()

    def _is_rebuildable(self, path: str, *, is_directory: bool) -> bool:
        if not self._rebuildable.matches(path, is_directory=is_directory, is_top=path in self._tops):
            return False
        return self.keep_entering is None or not is_saved_directory(
            self._trees.lookup(self.keep_entering, path)
        )

    def note_time(self, top: str) -> None:
        """Read the clock of a top's mount. Call this before anything in that mount is examined."""
        point = self._coverage.layout.mount_of(top)
        if point not in self._cutoffs:
            self._cutoffs[point] = racy_cutoff_ns(self._filesystem, top)

    def entry(
        self, path: str, stat: Stat, rules: DirectoryRules, cached: Entry | None = None
    ) -> tuple[Entry, IgnoreStatus]:
        """Return a shallow directory to enter, a data file with its `stat`, or an omitted entry."""
        kind = kind_of(stat.mode)
        mode = S_IMODE(stat.mode)
        is_directory = kind is Kind.DIRECTORY
        status = self._coverage.status_in(rules, path, is_directory)
        if status in INTERNAL_REASONS:
            return self.omitted(path, stat, INTERNAL_REASONS[status]), status
        if kind is Kind.SPECIAL:
            reason = ExclusionReason.SPECIAL if stat.mode else ExclusionReason.UNREADABLE
            return self.omitted(path, stat, reason), status
        if status is IgnoreStatus.EXCLUDED or self._is_rebuildable(path, is_directory=is_directory):
            entry = self.omitted(path, stat, ExclusionReason.IGNORED)
            if is_directory:
                entry = msgspec.structs.replace(entry, modified=self._rebuildable.last_change_ns(path, stat))
            return entry, IgnoreStatus.EXCLUDED
        if is_directory:
            return Entry(kind, mode), IgnoreStatus.COVERED

        stamp = f"{stat.inode}:{stat.links}:{stat.ctime_ns}"
        if not is_past_racy_window(stat, self._cutoffs[self._coverage.layout.mount_of(path)]):
            # It could change again and keep this `stat`, so the next inventory must differ from this one.
            stamp += self._racy_mark
        entry = Entry(
            kind,
            mode,
            stat.size,
            exclusion=ExclusionReason.KEPT_ASIDE,
            identity=stamp,
            modified=stat.mtime_ns,
        )
        # With this status, the walk does not cache a racily clean `stat`.
        return entry, IgnoreStatus.ASIDE


class InventoryScan:
    """Makes one inventory of the data at some tops."""

    def __init__(
        self,
        filesystem: FileSystem,
        layout: Layout,
        store: Store,
        trees: TreeBuilder,
        capture_options: Mapping[str, CaptureOptions],
        rebuildable: Sequence[str],
        tops: Collection[str],
    ) -> None:
        """Take the capture options of each mount, and the patterns of the `rebuildable` option."""
        # Only the `ignore` option applies to data. The ignore files have had their say.
        self._coverage = Coverage(
            filesystem,
            layout,
            {
                point: CaptureOptions(mount.ignore, gitignore=False)
                for point, mount in capture_options.items()
            },
        )
        self._capture = _StatCapture(
            filesystem, self._coverage, trees, Rebuildable(filesystem, rebuildable), tops
        )
        self._filesystem = filesystem
        self._store = store
        self._trees = trees
        self._tops = tops
        self._stats: dict[str, Stat] = {}

    def run(
        self,
        previous: Entry,
        unavailable: Collection[str],
        watches: DataWatches | None,
        *,
        is_during_step: bool = False,
    ) -> Entry:
        """Return the new inventory.

        Args:
            previous: The last inventory.
            unavailable: The mounts that cannot be reached. Their data is taken to be as it was.
            watches: Tells which paths can have changed. Without it, every data directory is listed.
            is_during_step: Go on entering the directories of `previous`. Otherwise a step could hide what it does
                to one by making it look rebuildable.
        """
        self._capture.keep_entering = previous if is_during_step else None
        kept: dict[str, Entry | None] = {}
        tops = []
        for top in self._tops:
            if self._coverage.layout.mount_of(top) in unavailable:
                kept[top] = self._trees.lookup(previous, top)
            else:
                self._capture.note_time(top)
                tops.append(top)

        dirty = None if watches is None else watches.take_dirty_paths(tops, self._trees, self._coverage)
        scanned = self._scan_tops(tops, previous, dirty, watches)
        if watches is not None and not watches.end_scan(self._store, self._coverage, self._stats):
            scanned = self._scan_tops(tops, previous, None, watches)
            watches.end_scan(self._store, self._coverage, self._stats)

        ancestors: dict[str, Entry | None] = {}
        for directory in set(map(parent, self._tops)):
            ancestors |= dict.fromkeys(self_and_ancestors(directory), _ANCESTOR)
        return self._trees.graft(empty_inventory(self._trees), ancestors | kept | scanned)

    def _scan_tops(
        self, tops: list[str], previous: Entry, dirty: set[str] | None, watches: DataWatches | None
    ) -> dict[str, Entry | None]:
        """Return the entry of each top. Inside one that is watched, only the `dirty` paths are examined."""
        walk = Walk(
            self._filesystem,
            self._store,
            self._coverage,
            self._trees,
            ProgressMeter(None, ""),
            listener=None if watches is None else watches.listener,
            capture=self._capture,
            stat_cache=self._store.data_stat_cache,
        )
        entries: dict[str, Entry | None] = {}
        trusted = set()
        for top in tops:
            if watches is not None and dirty is not None and watches.is_watching(top, dirty):
                stat = try_stat(self._filesystem, top)
                old = self._trees.lookup(previous, top)
                if stat is not None and old is not None and old.id and watches.is_same_directory(top, stat):
                    entries[top] = old.with_mode(S_IMODE(stat.mode))
                    trusted.add(top)
                    continue
            entries[top] = self._scan_path(top, walk)

        inside = {self._widen(previous, path) for path in dirty or () if enclosing(path, trusted)}
        for path in outermost(inside):
            entries[path] = self._scan_path(path, walk)
        return entries

    def _widen(self, previous: Entry, path: str) -> str:
        """Return what has to be examined when a path is dirty: itself, or else a directory above it."""
        directory, name = split(path)
        if name in MARKER_NAMES:
            path = directory
        while parent(path) != ROOT and not is_saved_directory(self._trees.lookup(previous, parent(path))):
            path = parent(path)
        return path

    def _scan_path(self, path: str, walk: Walk) -> Entry | None:
        """Return the entry of a path with all the data beneath it, or None if it is absent."""
        try:
            stat = stat_or_none(self._filesystem, path)
        except PermissionError:
            return Entry(Kind.SPECIAL, 0, exclusion=ExclusionReason.UNREADABLE)
        if stat is None:
            return None
        self._stats[path] = stat
        rules = self._coverage.inherited_rules(self._coverage.layout.mount_of(path) or ROOT)
        entry, _ = self._capture.entry(path, stat, rules)
        if entry.is_directory and entry.exclusion is None:
            return walk.run(path, stat, rules)
        return entry
