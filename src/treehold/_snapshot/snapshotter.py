"""Bringing the last known tree up to date, and recording what changed and whose change it was."""

import contextlib
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._disk.progress import ProgressHandler
from treehold._errors import CorruptStoreError, DiskFullError, UnavailableError
from treehold._fs.protocol import FileSystem
from treehold._git.repository import Heads
from treehold._objects.diff import diff_trees
from treehold._objects.entry import UNSEEN, Delta, Entry
from treehold._objects.tree import TreeBuilder, TreeCache, Trees
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, parent
from treehold._snapshot import watcher_ipc
from treehold._snapshot.ignored_sizes import SizedTree, update_ignored_sizes
from treehold._snapshot.outside_changes import OutsideChangeRecorder
from treehold._snapshot.roots import Roots, as_last_known, mask_unavailable
from treehold._snapshot.scan import Scan
from treehold._snapshot.watches import NOT_WATCHED
from treehold._store.store import Store
from treehold._store.tables.journal import Phase
from treehold._store.tables.records import Recording
from treehold._store.tables.state import CaptureOptions
from treehold._store.tables.steps import Interval

if TYPE_CHECKING:
    from treehold._snapshot.change_tracker import ChangeTracker


_MAX_CATCH_UP = 500
_WHEN_FULL = 64 << 10


class Snapshot(NamedTuple):
    tree: Entry
    heads: Heads


class Snapshotter:
    def __init__(
        self,
        filesystem: FileSystem,
        layout: Layout,
        roots: Roots,
        store: Store,
        *,
        recover: Callable[[Layout, Collection[str]], None],
        is_cleaned_up: Callable[[str], bool],
        verify_contents: bool,
        recording: Recording,
        progress: ProgressHandler | None,
    ) -> None:
        """`recover` ends batches that were cut off."""
        self.roots = roots
        self.tracker: ChangeTracker | None = None
        self._filesystem = filesystem
        self._layout = layout
        self._store = store
        self._recover = recover
        self._is_cleaned_up = is_cleaned_up
        self._verify_contents = verify_contents
        self.recorder = OutsideChangeRecorder(filesystem, store, self.disk_cache, recording)
        self._progress = progress
        self._answer: watcher_ipc.WatcherReply | None = None

    @contextlib.contextmanager
    def write_lock(self) -> Iterator[None]:
        """Hold the turn, on a root that is there and that no batch has left half written."""
        with self._store.write_lock():
            self.roots.check()
            self._recover(self._layout, self.roots.unavailable)
            yield

    @contextlib.contextmanager
    def read_lock(self) -> Iterator[None]:
        """Keep batches from landing."""
        self.roots.check()
        is_abandoned = not all(map(self._is_cleaned_up, self._unended())) and not self._store.locks.is_held(
            "turn"
        )
        while True:
            if is_abandoned:
                with self.write_lock():
                    pass
            with self._store.tree_lock(shared=True):
                # A batch is landing only under the exclusive lock, so one that is now has died.
                if not (is_abandoned := Phase.APPLYING in self._unended().values()):
                    yield
                    return

    def _unended(self) -> dict[str, Phase]:
        return self._store.journal.phases(self.roots.unavailable)

    def options(self) -> dict[str, CaptureOptions]:
        return {point: self._store.mount(point).get().options for point in self._layout.mount_points}

    def coverage(self) -> Coverage:
        return Coverage(self._filesystem, self._layout, self.options())

    def disk_cache(self) -> DiskCache:
        coverage, space = self.coverage(), self._store.database.space
        # A plan saves what it must in any case. What it merely looks at need not take the last of the room.
        coverage.max_new_file_size = _WHEN_FULL if space is not None and space.is_tight() else None
        return DiskCache(self._filesystem, self._store, coverage)

    @contextlib.contextmanager
    def locked_snapshot(self, *, complete: bool = False, dirty_only: bool = False) -> Iterator[Snapshot]:
        """Bring the whole tree up to date, and hold the turn while the caller acts on it. Looking holds no lock.

        Unless it must be `whole`, large new files are omitted when the store has no room for them.
        `by_hints` looks only at what feeds name, trusted or not, and leaves saves that are under way for later.
        """
        with contextlib.ExitStack() as turn:
            try:
                now = self._observe(turn, None, dirty_only)
            except DiskFullError:
                if complete:
                    raise
                turn.close()
                now = self._observe(turn, _WHEN_FULL, dirty_only)
            except CorruptStoreError:
                turn.close()
                self.mark_store_suspect()
                now = self._observe(turn, None, dirty_only)
            now = now._replace(tree=self.mask_unavailable(now.tree))
            for interval in () if dirty_only and self.walk_reasons() else self._store.steps.intervals():
                if not self._store.locks.is_claimed(interval.claim):
                    self.close_interval(interval, now, uncertain=True)
            yield now

    def close_interval(self, interval: Interval, now: Snapshot, *, uncertain: bool) -> None:
        """The turn must be held."""
        with self._store.transaction(durable=True):
            if any(each.claim == interval.claim for each in self._store.steps.intervals()):
                self.recorder.record_saved_files(interval, uncertain=uncertain)
                self._store.steps.close_interval(interval, *now, uncertain=uncertain)

    def walk_reasons(self) -> Mapping[str, str]:
        """Why each mount that has to be walked has to be."""
        if self.tracker is not None and self.tracker.is_alive:
            doubts = self.tracker.watches.walk_reasons()
        else:
            doubts = (
                dict.fromkeys(self._layout.mount_points, NOT_WATCHED)
                if self._answer is None
                else self._answer.doubts
            )
        return (
            dict.fromkeys(self._layout.mount_points, "verify_contents is on")
            if self._verify_contents
            else doubts
        )

    def has_trusted_feed(self) -> bool:
        """Whether a feed that has finished its first walk, here or in another process, spares observation one."""
        if self.tracker is not None and self.tracker.is_alive:
            return self.tracker.first_record is not None and not self.walk_reasons()
        return self._ask_watcher() is not None and not self.walk_reasons()

    def mask_unavailable(self, tree: Entry) -> Entry:
        """The last known tree keeps what an unavailable mount held, but nobody may take that for the present."""
        if unavailable := self.roots.unavailable:
            tree = mask_unavailable(
                trees := self._store.builder(), self._layout.mount_points, tree, unavailable
            )
            trees.buffer.flush()
        return tree

    def snapshot(self) -> Snapshot:
        with self.locked_snapshot() as now:
            return now

    def catch_up(self) -> None:
        """Wait for the batch in flight, and end the batches and intervals whose processes have died."""
        with contextlib.suppress(UnavailableError, DiskFullError):  # history can be read without root or room
            if not all(self._store.locks.is_claimed(each.claim) for each in self._store.steps.intervals()):
                self.snapshot()
            elif self.tracker is not None and self.tracker.is_alive:
                with self.locked_snapshot(dirty_only=True):
                    pass
            else:
                with self.write_lock():
                    pass

    def accept_seen(self, disk: DiskCache) -> Snapshot:
        """Record the outside changes among the paths that a plan looked at. The turn must be held."""
        try:
            tree = disk.trees.graft(self._store.state.get().latest, disk.seen)
        except CorruptStoreError:
            self._store.state.update(latest=UNSEEN, is_suspect=True)
            tree = disk.trees.graft(UNSEEN, disk.seen)
        return self.accept(Snapshot(tree, disk.coverage.heads()), disk.trees, disk.seen)[0]

    def mark_store_suspect(self) -> None:
        """Have the next walk read every file, and replace each damaged object that it comes upon."""
        with self._store.write_lock():
            self._store.state.update(is_suspect=True)

    def invalidate(self, paths: Collection[str]) -> None:
        """The disk differs here from what has just been observed, so a feed may have missed more. Takes no turn."""
        with self._store.transaction():
            for directory in set(map(parent, paths)):
                self._store.stat_cache.forget(directory, recursive=False)
            self._store.state.touch([ROOT])

    def _observe(self, turn: contextlib.ExitStack, room: int | None, dirty_only: bool) -> Snapshot:
        tracker = self.tracker if self.tracker is not None and self.tracker.is_alive else None
        with contextlib.nullcontext() if tracker is None else tracker.observing():
            with self.read_lock():
                mark, is_suspect = self._store.state.touch_position(), self._store.state.get().is_suspect
            scan = self._scan(tracker, room, is_suspect or (self._verify_contents and not dirty_only))
            if tracker is not None:
                tracker.look(scan, self.roots.unavailable, dirty_only=dirty_only)
            elif not scan.is_thorough and (answer := self._ask_watcher()) is not None:
                mark, scan.heads = answer.mark, answer.heads
                scan.scan_paths(answer.doubts.keys())
            else:
                scan.scan_paths([ROOT])
            turn.enter_context(self.write_lock())
            touched = self._store.state.touched_since(mark)
            if touched is None or ROOT in touched or len(touched) > _MAX_CATCH_UP:
                # A compaction may have taken objects that the first look had stored.
                scan, touched = self._scan(tracker, room, scan.is_thorough), {ROOT}
            scan.scan_paths(touched)
            tree = scan.tree(latest := self._store.state.get().latest)
            if is_suspect:
                scan.trees.buffer.flush()
                self._mended(tree)
            elif (
                tracker is not None
                and (unfinished := tracker.unfinished(scan.trees, latest, tree))
                and dirty_only
            ):
                tree = scan.trees.graft(tree, unfinished)
            now, deltas = self.accept(Snapshot(tree, scan.heads), scan.trees)
            if tracker is not None:
                tracker.caught_up(deltas, is_whole=room is None)
            return now

    def _ask_watcher(self) -> watcher_ipc.WatcherReply | None:
        self._answer = answer = watcher_ipc.ask_watcher(self._store.directory)
        return answer

    def _scan(self, tracker: "ChangeTracker | None", room: int | None, thorough: bool) -> Scan:
        watches = None if tracker is None else tracker.watches
        return Scan(
            self._filesystem,
            self._store,
            self.coverage,
            watches,
            self._progress,
            thorough=thorough,
            room=room,
        )

    def _mended(self, tree: Entry) -> None:
        """If the last known tree is still damaged, what changed since cannot be told: this look is a first one."""
        with self._store.transaction():
            try:
                deque(
                    diff_trees(Trees(self._store.objects, TreeCache()), self._store.state.get().latest, tree),
                    0,
                )
            except CorruptStoreError:
                self._store.state.update(latest=UNSEEN)
            self._store.state.update(is_suspect=False)

    def accept(
        self, now: Snapshot, trees: TreeBuilder, seen: Mapping[str, Entry | None] | None = None
    ) -> tuple[Snapshot, list[Delta]]:
        """Make a tree the last known one, and record how it differs. The turn must be held."""
        latest = self._store.state.get().latest
        now = now._replace(
            tree=as_last_known(trees, self._layout.mount_points, now.tree, latest, self.roots.unavailable)
        )
        deltas, known = (
            list(diff_trees(trees, latest, now.tree)),
            SizedTree(latest, self._store.state.get().ignored_sizes),
        )
        try:
            shadow = update_ignored_sizes(trees, known, now.tree, deltas, seen or {})
        except CorruptStoreError:
            shadow = None
        if (now.tree, shadow) == known:
            return now, []
        trees.buffer.wait()
        record = self.recorder.record_of(latest, deltas)
        with self._store.transaction():
            trees.buffer.flush()
            self._store.state.update(latest=now.tree, ignored_sizes=shadow)
            self._store.state.touch(delta.path for delta in deltas)
            if record is not None and (step := self._store.records.add(*record).step) is not None:
                self._store.steps.set_end_state(step, *now)
        return now, deltas
