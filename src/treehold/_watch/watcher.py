"""The watcher: it records what the feeds name, times batches of events, and paces the periodic rescan.

It has no thread of its own. Each time it wakes, one of a shared pool:

1. Tells the debouncers of new notices, and of new history from any process.
2. If some batch is due, takes a snapshot of the dirty paths, and queues the batch for its stream.
3. If the periodic rescan is due, runs that, and gives the search index its chance to update.

With feeds, it keeps waking until the workspace is closed. Without them it only polls the store, and only
while there is a stream.
"""

import _thread
import atexit
import contextlib
import math
import os
import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from stat import S_ISDIR

from treehold._context.options import Watch
from treehold._context.resources import Resources
from treehold._errors import DiskFullError, TreeholdError, UnavailableError
from treehold._index.background import Indexer
from treehold._paths.names import ROOT
from treehold._posix.locks import FileLocks
from treehold._results.skipped import Reason, Skipped
from treehold._snapshot import watcher_ipc
from treehold._snapshot.change_tracker import ChangeTracker
from treehold._store.tables.records import RecordKind
from treehold._threads.pool import Pool, end_background_threads
from treehold._threads.task import Task
from treehold._threads.timer import DelayedCall, timer
from treehold._tracing import warn
from treehold._watch.debounce import BatchEnd, Debouncer
from treehold._watch.event_reader import Position, Span
from treehold._watch.events import IncompleteScan
from treehold._watch.rescan import PeriodicRescan
from treehold._watch.subscription import Subscription

# All of these are in seconds.
_STORE_POLL_INTERVAL = 0.05
_STORE_POLL_INTERVAL_WITH_FEED = 0.25
_SAVE_RECHECK_INTERVAL = 0.05
_DEFAULT_SAVE_TIMEOUT = 1.0
"""How long a save is waited for if no stream is interested in its file."""
_RECORDING_WINDOW = 0.5
"""The debounce window after which changes are recorded, if no stream asks for them sooner."""
_NOTICE_DELAY = 0.05
"""How long notices wait if there is no stream. A round at each would compete with the snapshot that often follows."""
_MIN_SLEEP = 0.001
_MAX_SLEEP = 60

_pool = Pool("treehold-watcher", 3)
# First walks are long, so they have their own pool. A call that needs one sooner makes it itself.
_first_walk_pool = Pool("treehold-first-walk", 2, stall_seconds=5, busy_stall_seconds=math.inf)


class Watcher:
    """A workspace's background work, and the event streams that it serves.

    `_lock` guards the list of subscriptions, their debouncers and their positions. It is taken before the change
    tracker's lock. Other threads take it to do the watcher's work themselves, when they subscribe or end a batch.

    A forked child inherits this object but not the threads, and perhaps a lock that is held for ever. So in a child,
    the methods that may be called on it do nothing.
    """

    def __init__(self, resources: Resources, *, has_feeds: bool) -> None:
        """If `has_feeds`, start watching the mounts that have `watch="always"`."""
        self._resources = resources
        self._host_root = resources.layout.host_of(ROOT)
        self._owner_pid = os.getpid()
        self._lock = threading.RLock()
        self._task = Task(_pool, self._run)
        self._first_walk = Task(_first_walk_pool, self._walk_for_first_time)
        self._delayed_wake: DelayedCall | None = None
        self._shutdown_lock = threading.Lock()
        self._has_shut_down = False
        self._is_stopping = False

        self._subscriptions: list[Subscription] = []
        # This also has those that have ended, for as long as somebody may still read them.
        self._readable_subscriptions: weakref.WeakSet[Subscription] = weakref.WeakSet()
        self._polled_position = Position.now(resources.store)
        # The last record when watching began. It is None once there has been a stream.
        self._starting_sequence: int | None = self._polled_position.sequence
        self._recording_debouncer = Debouncer(_RECORDING_WINDOW, time.monotonic)

        # The outcome of the last snapshot.
        self._failure: TreeholdError | None = None
        self._unreachable: set[str] = set()

        # These exist only with feeds.
        self._tracker: ChangeTracker | None = None
        self._rescan: PeriodicRescan | None = None
        self._indexer: Indexer | None = None
        self._server: watcher_ipc.WatcherServer | None = None
        watched_points = resources.mounts_watched(Watch.ALWAYS) if has_feeds else []
        if watched_points:
            self._set_up_feeds(watched_points)
            self._first_walk.wake()
        _watchers[id(self)] = self

    def _set_up_feeds(self, points: list[str]) -> None:
        resources = self._resources
        store = resources.store
        tracker = ChangeTracker(
            resources.filesystem,
            resources.layout,
            {point: resources.mounts[point].backend for point in points},
            store,
            new_coverage=resources.snapshotter.new_coverage,
            save_timeout=self._save_timeout,
        )
        self._tracker = tracker
        resources.snapshotter.tracker = tracker
        tracker.dirty_set.on_notice = self._on_notice
        self._rescan = PeriodicRescan(resources, tracker.dirty_set)
        if resources.keeps_index:
            self._indexer = Indexer(resources.index)
        if store.directory is not None and isinstance(store.locks, FileLocks):
            self._server = watcher_ipc.WatcherServer(store.directory, store.locks, self._answer_other_process)

    # What other threads call

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a forked child, which does none of the watcher's work."""
        return os.getpid() != self._owner_pid

    def wake(self) -> None:
        """Have the watcher check the store for new history now."""
        if self._subscriptions and not self.is_inherited:
            self._task.wake()

    def announce(self, path: str, reason: Reason, incomplete: tuple[Skipped, ...] = ()) -> None:
        """Tell the event streams that they may have missed changes beneath a path."""
        if self.is_inherited:
            return
        for subscription in list(self._subscriptions):
            if subscription.filter.matches_path(path, or_beneath=True):
                subscription.push(IncompleteScan(path, reason, incomplete))

    def subscribe(self, subscription: Subscription) -> None:
        """Begin to serve a stream. When this returns, the watches are in place and no later change is missed."""
        with self._lock:
            if self._is_stopping:
                raise UnavailableError("the workspace is closed.")
            self._process_notices()
            if not self._take_snapshot() and self._failure is not None:
                raise self._failure
            self._poll_store()
            subscription.begin(self._polled_position, self._take_changes_before_start())
            self._subscriptions.append(subscription)
            self._readable_subscriptions.add(subscription)
        self._task.wake()

    def interrupt(self, subscription: Subscription) -> None:
        """Close a stream's batch now, with all that has happened so far."""
        if subscription.has_ended or self.is_inherited:
            return
        with self._lock:
            self._catch_up_and_close_batches([subscription], BatchEnd.INTERRUPTED)

    def stop(self) -> None:
        """End every event stream after a last batch, and end the background work."""
        if self.is_inherited:
            return
        still_open = [subscription for subscription in self._subscriptions if not subscription.has_ended]
        if still_open:
            for subscription in still_open:
                subscription.is_ending = True
            with self._lock:
                self._catch_up_and_close_batches(still_open, BatchEnd.DISCONNECTED)
        for subscription in list(self._readable_subscriptions):
            subscription.read_ahead()
            subscription.end()
        self._ask_to_stop()
        if self._task.is_current or self._first_walk.is_current:
            self._task.wake()  # A callback is closing the workspace, in the middle of a snapshot.
            return
        self._task.stop()
        self._shut_down()
        if not any(watcher._is_at_work for watcher in _all_watchers()):
            end_background_threads()

    def abandon(self) -> None:
        """End the background work, without waiting. This takes no lock, so the garbage collector may call it."""
        if self._is_stopping:
            return
        self._ask_to_stop()
        if not self.is_inherited:
            # Waking the task takes locks that this thread may be holding, and so does `threading.Thread`.
            with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
                _thread.start_new_thread(self._task.wake, ())

    @property
    def _is_at_work(self) -> bool:
        has_work = self._tracker is not None or bool(self._subscriptions)
        return has_work and not self._is_stopping and not self.is_inherited

    def _ask_to_stop(self) -> None:
        self._is_stopping = True
        if self._tracker is not None:
            self._tracker.watches.is_stopping = True

    def _on_notice(self) -> None:
        if self.is_inherited:  # The feed of a backend in memory goes on in a forked child.
            return
        if self._subscriptions:
            self._task.wake()
        elif self._delayed_wake is None or self._delayed_wake.function is None:
            self._delayed_wake = timer.call_later(_NOTICE_DELAY, self._task.wake)

    def _answer_other_process(self) -> watcher_ipc.WatcherReply:
        """Bring the last known tree up to date for another process. This runs in a thread of the server's pool."""
        snapshotter = self._resources.snapshotter
        state = self._resources.store.state
        if snapshotter.walk_reasons().keys() == self._resources.layout.mount_points:
            # No feed is trusted. The asker has to walk every mount, so a walk here would be wasted.
            return watcher_ipc.WatcherReply(state.touch_position(), {}, dict(snapshotter.walk_reasons()))
        with snapshotter.locked_snapshot(complete=True) as snapshot:
            unavailable = dict.fromkeys(snapshotter.roots.unavailable, "the watcher cannot reach it")
            touch_position = state.touch_position()
            walk_reasons = {**snapshotter.walk_reasons(), **unavailable}
            return watcher_ipc.WatcherReply(touch_position, snapshot.heads, walk_reasons)

    def _save_timeout(self, path: str) -> float:
        """Return how long to wait for a save of a file. No stream waits past its own cap, or past its end."""
        timeouts = [
            0.0 if subscription.is_ending else subscription.debouncer.cap
            for subscription in self._subscriptions
            if subscription.filter.matches_path(path) and not subscription.has_ended
        ]
        return min(timeouts, default=_DEFAULT_SAVE_TIMEOUT)

    # The background work

    def _walk_for_first_time(self) -> None:
        """Put the watches in place, unless a new stream has done so."""
        try:
            with self._lock:
                self._take_snapshot()
        except BaseException:
            self._ask_to_stop()
            raise
        finally:
            self._task.wake()

    def _run(self) -> None:
        try:
            if not self._is_stopping:
                self._do_one_round()
        except BaseException:
            self._ask_to_stop()
            raise
        finally:
            if self._is_stopping:
                self._task.stop()
                self._shut_down()

    def _do_one_round(self) -> None:
        with self._lock:
            self._subscriptions = [
                subscription for subscription in self._subscriptions if not subscription.has_ended
            ]
            if self._tracker is None and not self._subscriptions:
                return  # The next stream wakes the task.
            with contextlib.suppress(TreeholdError):  # the next snapshot reports what is wrong
                self._do_due_work()
            self._task.wake_after(self._sleep_time())

    def _do_due_work(self) -> None:
        self._process_notices()
        self._poll_store()

        due_batches = {}
        for subscription in self._subscriptions:
            if reason := subscription.debouncer.due():
                due_batches[subscription] = reason
        if due_batches or self._recording_debouncer.due():
            self._recording_debouncer.close()
            self._take_snapshot()
            self._close_due_batches(due_batches)

        if self._rescan is not None and time.monotonic() >= self._rescan.due_at:
            self._rescan.run(self._take_snapshot)
            if self._indexer is not None:
                self._indexer.tick()

    def _sleep_time(self) -> float:
        """Return the seconds until there is something to do, if no notice comes."""
        waits = [_MAX_SLEEP, self._recording_debouncer.remaining()]
        waits.extend(subscription.debouncer.remaining() for subscription in self._subscriptions)
        if self._subscriptions:
            waits.append(_STORE_POLL_INTERVAL if self._tracker is None else _STORE_POLL_INTERVAL_WITH_FEED)
        if self._rescan is not None:
            waits.append(self._rescan.due_at - time.monotonic())
        return max(min(waits), _MIN_SLEEP)

    def _shut_down(self) -> None:
        """Release everything, once. The task must have been stopped."""
        self._first_walk.stop()
        with self._shutdown_lock:
            if self._has_shut_down:
                return
            self._has_shut_down = True
            for subscription in self._subscriptions:
                subscription.end()
            if self._server is not None:
                self._server.close()
            if self._rescan is not None:
                self._rescan.close()
            if self._indexer is not None:
                self._indexer.close()
            if self._tracker is not None:
                with self._tracker.lock:
                    self._tracker.watches.close()
            timer.cancel(self._delayed_wake)

    # Opening batches. From here on, `_lock` must be held.

    def _process_notices(self) -> None:
        """Open or extend the batches that the feeds' new notices are relevant to."""
        if self._tracker is None:
            return
        counts = self._tracker.dirty_set.take_notice_counts()
        if not counts:
            return
        for path, may_be_directory in self._covered_paths(self._tracker, counts):
            self._recording_debouncer.note_change(counts[path])
            for subscription in self._subscriptions:
                if subscription.filter.matches_path(path, or_beneath=may_be_directory):
                    subscription.debouncer.note_change(counts[path])

    def _covered_paths(self, tracker: ChangeTracker, paths: Iterable[str]) -> Iterator[tuple[str, bool]]:
        """Yield the paths that are not ignored, each with whether it may be a directory.

        New directories among them are watched at once.
        """
        resources = self._resources
        coverage = resources.snapshotter.new_coverage()
        latest = resources.store.state.get().latest
        for path in paths:
            is_directory: bool | None
            try:
                is_directory = S_ISDIR(resources.filesystem.stat(path).mode)
            except OSError:
                known = resources.store.trees.lookup(latest, path)
                is_directory = None if known is None else known.is_directory
            else:
                if is_directory:
                    with tracker.lock:
                        tracker.watches.watch_beneath(path, coverage)

            if is_directory is None:
                # It came and went unseen. It counts only if it would be covered as either kind.
                is_covered_as_file = coverage.status_of(path, is_directory=False).is_covered
                if is_covered_as_file and coverage.status_of(path, is_directory=True).is_covered:
                    yield path, True
            elif coverage.status_of(path, is_directory).is_covered:
                yield path, is_directory

    def _poll_store(self) -> None:
        """Open or extend batches for the history that any process has added since the last poll."""
        store = self._resources.store
        previous = self._polled_position
        current = Position.now(store)
        self._polled_position = current
        if current == previous or not self._subscriptions:
            return
        for row in store.records.scan(
            previous.sequence, current.sequence + 1, backward=False, with_superseded=True
        ):
            if row.has_data:
                continue  # events do not tell of ignored data
            if self._tracker is not None and row.kind == RecordKind.OUTSIDE:
                continue  # a feed told of these changes when they happened
            paths = [
                delta.path for delta in store.records.body(row.sequence).deltas if not delta.is_kept_aside
            ]
            for subscription in self._subscriptions:
                if any(map(subscription.filter.matches_path, paths)):
                    subscription.debouncer.note_change()
        # Any other history, such as a checkpoint, opens a batch but does not extend one.
        for subscription in self._subscriptions:
            if not subscription.debouncer.is_open and subscription.position != current:
                subscription.debouncer.note_change()

    def _take_changes_before_start(self) -> Span | None:
        """Return, the first time only, what changed while nobody was watching, even if that is recorded already."""
        starting_sequence = self._starting_sequence
        self._starting_sequence = None
        if starting_sequence is None or self._tracker is None:
            return None
        first_record = self._tracker.first_record
        if first_record is not None and first_record > starting_sequence:
            return Span(Position(first_record - 1), Position(first_record), BatchEnd.QUIET)
        return None

    # Closing batches

    def _take_snapshot(self) -> bool:
        """Record what the feeds have named, and return whether that was done.

        A failure is announced to the streams once, and every later call tries again.
        """
        if self._tracker is None or self._is_stopping:
            return False
        snapshotter = self._resources.snapshotter
        failure = None
        try:
            with snapshotter.locked_snapshot(dirty_only=True):
                unreachable = set(snapshotter.roots.unavailable)
        except TreeholdError as error:
            failure = error
            unreachable = {ROOT}
        for path in sorted(self._tracker.dirty_set.take_overflows()):
            warn("%r: notices were dropped beneath %r, which is walked instead.", self._host_root, path)
            self.announce(path, Reason.OVERFLOW)
        self._announce_unreachable(unreachable - self._unreachable, _reason_for(failure))
        self._failure = failure
        self._unreachable = unreachable
        if self._server is not None and failure is None:
            self._server.serve_if_vacant()
        return failure is None

    def _announce_unreachable(self, points: set[str], reason: Reason) -> None:
        """Warn the streams of mounts that can no longer be scanned, after the changes that came before that."""
        if self._is_stopping:
            return
        for point in sorted(points):
            warn(
                "%r: the watcher cannot record changes beneath %r (%s).", self._host_root, point, reason.value
            )
            with contextlib.suppress(TreeholdError):
                self._close_batches_now(self._subscriptions, BatchEnd.DISCONNECTED)
            self.announce(point, reason)

    def _close_due_batches(self, due_batches: dict[Subscription, BatchEnd]) -> None:
        """Close batches just after a snapshot, but hold a quiet one open while one of its files is being saved."""
        being_saved = () if self._tracker is None else self._tracker.deferred_paths
        position = Position.now(self._resources.store)
        if being_saved:
            self._recording_debouncer.note_change()  # so that they are scanned again even with no more notices
        for subscription, reason in due_batches.items():
            can_wait = reason in (BatchEnd.QUIET, BatchEnd.DISABLED)
            if can_wait and any(map(subscription.filter.matches_path, being_saved)):
                subscription.debouncer.hold(_SAVE_RECHECK_INTERVAL)
                subscription.waited_for_save = True
            else:
                subscription.close_batch(position, reason)

    def _catch_up_and_close_batches(self, subscriptions: list[Subscription], cause: BatchEnd) -> None:
        with contextlib.suppress(TreeholdError):
            self._process_notices()
            self._take_snapshot()
            self._close_batches_now(subscriptions, cause)

    def _close_batches_now(self, subscriptions: list[Subscription], cause: BatchEnd) -> None:
        for subscription in subscriptions:
            position = Position.now(self._resources.store)
            subscription.close_batch(position, subscription.debouncer.end(cause))


def _reason_for(failure: TreeholdError | None) -> Reason:
    """Return why a mount could not be scanned. If the snapshot did not fail, that one mount was unavailable."""
    if isinstance(failure, DiskFullError):
        return Reason.NO_ROOM
    if failure is None or isinstance(failure, UnavailableError):
        return Reason.UNAVAILABLE
    return Reason.UNREADABLE


_watchers: weakref.WeakValueDictionary[int, Watcher] = weakref.WeakValueDictionary()


def _all_watchers() -> list[Watcher]:
    # Unlike iterating, `valuerefs` is safe while other threads open workspaces.
    watchers = [reference() for reference in _watchers.valuerefs()]
    return [watcher for watcher in watchers if watcher is not None]


@atexit.register
def _stop_all() -> None:
    """Stop every watcher before the stores are closed, and before Python freezes a thread that holds their locks."""
    for watcher in _all_watchers():
        watcher.stop()


def ensure_watcher(resources: Resources) -> Watcher:
    """Return the workspace's watcher, making one if this process has none.

    The one that a forked child makes to replace its parent's has no feeds.
    """
    with resources.startup_lock:
        watcher = resources.watcher
        if not isinstance(watcher, Watcher) or watcher.is_inherited:
            watcher = Watcher(resources, has_feeds=watcher is None)
            resources.watcher = watcher
        return watcher
