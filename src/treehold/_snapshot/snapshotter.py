"""Taking snapshots: bringing the last known tree up to date, and recording the outside changes.

A scan can take seconds, so most of it runs with no lock on the store:

1. Under the read lock, note the position in the store's log of touched paths. Every handle, in any process, adds to
   that log the paths that it changes in the last known tree.
2. Scan the disk. This is a walk of the whole tree, unless a change feed here or in another process allows less.
3. Take the write lock, and scan again the paths that have been touched since step 1. Otherwise the first scan could
   hold half of another handle's batch, or replace what that handle recorded with something older.
4. Store the new tree and the record of its differences, in one transaction.

Locks are taken in this order: the change tracker's, then the store's write lock, then its tree lock.
"""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._disk.progress import ProgressHandler
from treehold._errors import CorruptStoreError, DiskFullError, UnavailableError
from treehold._fs.protocol import FileSystem
from treehold._git.repository import Heads
from treehold._objects.diff import diff_trees, omissions
from treehold._objects.entry import UNSEEN, Delta, Entry, ExclusionReason
from treehold._objects.tree import TreeBuilder, TreeCache, Trees
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, parent
from treehold._snapshot import watcher_ipc
from treehold._snapshot.ignored_sizes import SizedTree, update_ignored_sizes
from treehold._snapshot.outside_changes import OutsideChangeRecorder
from treehold._snapshot.roots import Roots, keep_last_known, mask_unavailable
from treehold._snapshot.scan import Scan
from treehold._store.store import WRITE_LOCK_NAME, Store
from treehold._store.tables.journal import Phase
from treehold._store.tables.records import Recording
from treehold._store.tables.state import CaptureOptions
from treehold._store.tables.steps import Interval
from treehold._tracing import operation

if TYPE_CHECKING:
    from treehold._snapshot.change_tracker import ChangeTracker


_MAX_TOUCHED_PATHS = 500
"""If more paths than this were touched during a scan, the whole tree is walked again instead."""
_MAX_NEW_FILE_SIZE_WHEN_FULL = 64 << 10
MAX_LISTED_OMISSIONS = 500
"""How many omitted paths are kept with a step."""


class Snapshot(NamedTuple):
    """The state of a workspace at one moment: its tree, and the HEAD of each git repository in it."""

    tree: Entry
    heads: Heads


class Snapshotter:
    """Takes a workspace's snapshots, and gives out the locks under which its disk is read and written.

    Attributes:
        roots: Knows which mounts are available.
        recorder: Makes the records of outside changes.
        tracker: Set by the watcher, if the workspace has change feeds.
    """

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
        record_data: Callable[[], Entry | None],
    ) -> None:
        """Take the things that are needed from higher layers as functions.

        `recover` ends the batches that were cut off, given the mounts that are unavailable. `is_cleaned_up` says
        whether a batch that is still in the journal has nothing left to do on the disk. `record_data` records the
        changes to protected data, and returns the tree with that data in it, or None if none is protected.
        """
        self.roots = roots
        self.recorder = OutsideChangeRecorder(filesystem, store, self.new_disk_cache, recording)
        self.tracker: ChangeTracker | None = None
        self._filesystem = filesystem
        self._layout = layout
        self._store = store
        self._recover = recover
        self._is_cleaned_up = is_cleaned_up
        self._verify_contents = verify_contents
        self._progress = progress
        self._record_data = record_data
        self._last_watcher_reply: watcher_ipc.WatcherReply | None = None

    # Locks

    @contextlib.contextmanager
    def write_lock(self) -> Iterator[None]:
        """Hold the store's write lock, after checking the roots and recovering any half-written batch."""
        with self._store.write_lock():
            self.roots.check()
            self._recover(self._layout, self.roots.unavailable)
            yield

    @contextlib.contextmanager
    def read_lock(self) -> Iterator[None]:
        """Keep batches from being applied, after checking the roots and recovering any half-written batch."""
        self.roots.check()
        has_unfinished_batch = not all(map(self._is_cleaned_up, self._batch_phases()))
        if has_unfinished_batch and not self._store.locks.is_held(WRITE_LOCK_NAME):
            self._wait_and_recover()
        while True:
            with self._store.tree_lock(shared=True):
                # A batch is applied only under the exclusive lock, so the process of one that still is has died.
                if Phase.APPLYING not in self._batch_phases().values():
                    yield
                    return
            self._wait_and_recover()

    def _batch_phases(self) -> dict[str, Phase]:
        """Return the phase of each batch that is still in the journal, except for unavailable mounts."""
        return self._store.journal.phases(self.roots.unavailable)

    def _wait_and_recover(self) -> None:
        """Wait for the batch that is being written, and recover those that were cut off."""
        with self.write_lock():
            pass

    # Reading the disk

    def capture_options(self) -> dict[str, CaptureOptions]:
        """Return each mount's capture options, as the store has them now."""
        return {point: self._store.mount(point).get().options for point in self._layout.mount_points}

    def new_coverage(self) -> Coverage:
        """Return a new `Coverage`, which has read no ignore file yet."""
        return Coverage(self._filesystem, self._layout, self.capture_options())

    def new_disk_cache(self) -> DiskCache:
        """Return a new, empty `DiskCache`, for one plan."""
        coverage = self.new_coverage()
        space = self._store.database.space
        if space is not None and space.is_tight():
            # A plan saves what it must in any case. What it merely reads need not take the last of the room.
            coverage.max_new_file_size = _MAX_NEW_FILE_SIZE_WHEN_FULL
        return DiskCache(self._filesystem, self._store, coverage)

    # Taking snapshots

    def snapshot(self) -> Snapshot:
        """Bring the last known tree up to date, and return it."""
        with self.locked_snapshot() as snapshot:
            return snapshot

    @contextlib.contextmanager
    def locked_snapshot(self, *, complete: bool = False, dirty_only: bool = False) -> Iterator[Snapshot]:
        """Bring the last known tree up to date, and hold the write lock while the caller acts on it.

        Intervals whose processes have died are closed. If the store proves damaged, the scan is repeated once,
        reading every file.

        Args:
            complete: Raise `DiskFullError` if the store has no room. Otherwise large new files are omitted.
            dirty_only: Scan only what the feeds have named, whether or not they are trusted, and leave saves that
                are under way for later.
        """
        with contextlib.ExitStack() as held_locks:
            try:
                snapshot = self._scan_and_accept(held_locks, dirty_only=dirty_only)
            except DiskFullError:
                if complete:
                    raise
                held_locks.close()
                snapshot = self._scan_and_accept(
                    held_locks, dirty_only=dirty_only, max_new_file_size=_MAX_NEW_FILE_SIZE_WHEN_FULL
                )
            except CorruptStoreError:
                held_locks.close()
                self.mark_store_suspect()
                snapshot = self._scan_and_accept(held_locks, dirty_only=dirty_only)
            snapshot = snapshot._replace(tree=self.mask_unavailable(snapshot.tree))

            # An interval must end on a tree that is known to be right.
            may_have_missed_changes = dirty_only and bool(self.walk_reasons())
            if not may_have_missed_changes:
                for interval in self._store.steps.intervals():
                    if self._is_abandoned(interval):
                        self.close_interval(interval, snapshot, uncertain=True)
            yield snapshot

    def catch_up(self) -> None:
        """Make history ready to be read, without a walk if possible.

        This waits for the batch that is being written, ends the batches and intervals whose processes have died,
        and records what the feeds have named. History can be read without a root and on a full disk, so neither
        of those is an error.
        """
        with contextlib.suppress(UnavailableError, DiskFullError):
            if any(map(self._is_abandoned, self._store.steps.intervals())):
                self.snapshot()
            elif self._running_tracker() is not None:
                with self.locked_snapshot(dirty_only=True):
                    pass
            else:
                self._wait_and_recover()

    def close_interval(self, interval: Interval, now: Snapshot, *, uncertain: bool) -> None:
        """End an interval at a snapshot, unless it has been ended already. The write lock must be held."""
        if all(other.claim != interval.claim for other in self._store.steps.intervals()):
            return
        whole_tree = self._record_data()
        unprotected = None if whole_tree is None else _list_omissions(self._store.trees, whole_tree)
        with self._store.transaction(durable=True):
            self.recorder.record_saved_files(interval, uncertain=uncertain)
            self._store.steps.close_interval(interval, now.tree, now.heads, unprotected, uncertain=uncertain)

    def mask_unavailable(self, tree: Entry) -> Entry:
        """Return a tree in which the unavailable mounts are marked as such.

        The last known tree keeps what such a mount held, but nobody may take that for its present state.
        """
        unavailable = self.roots.unavailable
        if unavailable:
            trees = self._store.builder()
            tree = mask_unavailable(trees, self._layout.mount_points, tree, unavailable)
            trees.buffer.flush()
        return tree

    def _is_abandoned(self, interval: Interval) -> bool:
        return not self._store.locks.is_claimed(interval.claim)

    def _scan_and_accept(
        self, held_locks: contextlib.ExitStack, *, dirty_only: bool, max_new_file_size: int | None = None
    ) -> Snapshot:
        """Carry out the steps in the module's docstring, and leave the write lock held in `held_locks`."""
        tracker = self._running_tracker()
        # The watcher takes a snapshot of the dirty paths every second, which would drown the rest of a trace.
        tracing = (
            contextlib.nullcontext()
            if dirty_only
            else operation("snapshot", {"root": self._layout.host_of(ROOT)})
        )
        with tracing, contextlib.nullcontext() if tracker is None else tracker.scanning():
            with self.read_lock():
                touch_position = self._store.state.touch_position()
                is_suspect = self._store.state.get().is_suspect

            thorough = is_suspect or (self._verify_contents and not dirty_only)
            scan = self._new_scan(tracker, thorough=thorough, max_new_file_size=max_new_file_size)
            if tracker is not None:
                tracker.scan_changes(scan, self.roots.unavailable, dirty_only=dirty_only)
            else:
                touch_position = self._scan_without_tracker(scan, touch_position)

            held_locks.enter_context(self.write_lock())
            touched = self._store.state.touched_since(touch_position)
            if touched is None or ROOT in touched or len(touched) > _MAX_TOUCHED_PATHS:
                # Start afresh, because garbage collection may have deleted objects that the first scan stored.
                scan = self._new_scan(tracker, thorough=thorough, max_new_file_size=max_new_file_size)
                touched = {ROOT}
            scan.scan_paths(touched)
            latest = self._store.state.get().latest
            tree = scan.apply_to(latest)

            if is_suspect:
                scan.trees.buffer.flush()
                self._finish_repair(tree)
            elif tracker is not None:
                # Every snapshot has the tracker note unfinished saves, but only a dirty-only one may skip them.
                entries_before_saves = tracker.defer_unfinished_saves(scan.trees, latest, tree)
                if entries_before_saves and dirty_only:
                    tree = scan.trees.graft(tree, entries_before_saves)

            snapshot, deltas = self.accept(Snapshot(tree, scan.heads), scan.trees)
            if tracker is not None:
                tracker.mark_up_to_date(deltas, is_complete=max_new_file_size is None)
            return snapshot

    def _new_scan(
        self, tracker: "ChangeTracker | None", *, thorough: bool, max_new_file_size: int | None
    ) -> Scan:
        return Scan(
            self._filesystem,
            self._store,
            self.new_coverage,
            None if tracker is None else tracker.watches,
            self._progress,
            thorough=thorough,
            max_new_file_size=max_new_file_size,
        )

    def _scan_without_tracker(self, scan: Scan, touch_position: int) -> int:
        """Walk the tree, or only the mounts that a watcher in another process cannot answer for.

        Return the position in the log of touched paths from which the scan may be out of date.
        """
        reply = None if scan.is_thorough else self._ask_watcher()
        if reply is None:
            scan.scan_paths([ROOT])
            return touch_position
        scan.heads = reply.heads
        scan.scan_paths(reply.doubts.keys())
        return reply.mark

    def _finish_repair(self, tree: Entry) -> None:
        """Clear the store's suspect flag, now that a thorough scan has replaced what objects it could.

        If the last known tree is still damaged, discard it and treat this snapshot as the first.
        """
        with self._store.transaction():
            try:
                # With an empty cache, every tree that the comparison needs is really read from the store.
                uncached_trees = Trees(self._store.objects, TreeCache())
                for _ in diff_trees(uncached_trees, self._store.state.get().latest, tree):
                    pass
            except CorruptStoreError:
                self._store.state.update(latest=UNSEEN)
            self._store.state.update(is_suspect=False)

    # Changing the last known tree

    def accept(
        self, now: Snapshot, trees: TreeBuilder, seen: Mapping[str, Entry | None] | None = None
    ) -> tuple[Snapshot, list[Delta]]:
        """Make a tree the last known one, and record how it differs. The write lock must be held.

        Args:
            now: What was found on the disk.
            trees: The builder that holds its new objects.
            seen: The paths that were read. Those inside ignored directories update the ignored sizes.

        Returns:
            The snapshot as it was stored, with the last known content of unavailable mounts, and the deltas from
            the previous tree.
        """
        state = self._store.state.get()
        latest = state.latest
        tree = keep_last_known(trees, self._layout.mount_points, now.tree, latest, self.roots.unavailable)
        now = now._replace(tree=tree)
        deltas = list(diff_trees(trees, latest, tree))
        previous = SizedTree(latest, state.ignored_sizes)
        try:
            ignored_sizes = update_ignored_sizes(trees, previous, tree, deltas, seen or {})
        except CorruptStoreError:
            ignored_sizes = None
        if SizedTree(tree, ignored_sizes) == previous:
            return now, []

        trees.buffer.wait()
        records = self.recorder.build_records(latest, deltas)
        with self._store.transaction():
            trees.buffer.flush()
            self._store.state.update(latest=tree, ignored_sizes=ignored_sizes)
            self._store.state.touch(delta.path for delta in deltas)
            for row, body, interval in records:
                self._store.records.add(row, body)
                if interval is not None:
                    self._store.steps.set_end_state(interval.step, tree, interval.heads_after(now.heads))
        return now, deltas

    def record_outside_changes(self, disk: DiskCache) -> Snapshot:
        """Record the outside changes among the paths that a plan has read. The write lock must be held."""
        try:
            tree = disk.trees.graft(self._store.state.get().latest, disk.seen)
        except CorruptStoreError:
            self._store.state.update(latest=UNSEEN, is_suspect=True)
            tree = disk.trees.graft(UNSEEN, disk.seen)
        snapshot, _ = self.accept(Snapshot(tree, disk.coverage.heads()), disk.trees, disk.seen)
        return snapshot

    def mark_store_suspect(self) -> None:
        """Have the next snapshot read every file, and replace each damaged object that it comes upon."""
        with self._store.write_lock():
            self._store.state.update(is_suspect=True)
            if not self._store.is_protecting():
                self._store.state.update(protected=None)  # The next protected step saves all the data again.

    def invalidate(self, paths: Collection[str]) -> None:
        """Have the next snapshot walk the whole tree, and read these paths again. This needs no write lock.

        Call it when the disk proves to differ from a snapshot that has just been taken. A feed that missed those
        changes may have missed others.
        """
        with self._store.transaction():
            for directory in set(map(parent, paths)):
                self._store.stat_cache.forget(directory, recursive=False)
            self._store.state.touch([ROOT])

    # Change feeds

    def walk_reasons(self) -> Mapping[str, str]:
        """Return the mounts that a snapshot has to walk, each with the reason in words."""
        if self._verify_contents:
            return dict.fromkeys(self._layout.mount_points, "verify_contents is on")
        if tracker := self._running_tracker():
            return tracker.watches.walk_reasons()
        if reply := self._last_watcher_reply:
            return reply.doubts
        return dict.fromkeys(self._layout.mount_points, watcher_ipc.NOT_WATCHED)

    def has_trusted_feed(self) -> bool:
        """Return whether a snapshot needs no walk, thanks to a feed here or in another process.

        A feed counts only once its first walk has ended.
        """
        if tracker := self._running_tracker():
            return tracker.first_record is not None and not self.walk_reasons()
        return self._ask_watcher() is not None and not self.walk_reasons()

    def _running_tracker(self) -> "ChangeTracker | None":
        tracker = self.tracker
        return tracker if tracker is not None and tracker.is_alive else None

    def _ask_watcher(self) -> watcher_ipc.WatcherReply | None:
        """Have a watcher in another process, if there is one, bring the last known tree up to date."""
        reply = watcher_ipc.ask_watcher(self._store.directory)
        self._last_watcher_reply = reply
        return reply


def _list_omissions(trees: Trees, tree: Entry) -> dict[str, ExclusionReason] | None:
    """Return what a tree omits, or None if that is too much to keep with each step."""
    omitted = dict(itertools.islice(omissions(trees, tree), MAX_LISTED_OMISSIONS + 1))
    return omitted if len(omitted) <= MAX_LISTED_OMISSIONS else None
