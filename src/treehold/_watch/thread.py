"""The one background thread: it looks at what feeds name, times batches of events, and paces the backstop."""

import atexit
import contextlib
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
from treehold._watch.debounce import BatchEnd, Debouncer
from treehold._watch.event_reader import Position, Span
from treehold._watch.events import IncompleteScan
from treehold._watch.rescan import PeriodicRescan
from treehold._watch.subscription import Subscription

_POLL_STORE = 0.05
_POLL_STORE_WITH_FEED = 0.25
_LOOK_AGAIN = 0.05
_OWN_WINDOW = 0.5
"""The debounce of what is recorded when no stream asks for it sooner."""


class WatcherThread:
    def __init__(self, resources: Resources, *, has_feeds: bool) -> None:
        self._resources = resources
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None
        self._is_stopping = False
        self._subscriptions: list[Subscription] = []
        self._streams: weakref.WeakSet[Subscription] = weakref.WeakSet()
        """Those too that have ended, and may still be read."""
        self._position = Position.now(resources.store)
        self._opened_at: int | None = self._position.sequence
        self._own = Debouncer(_OWN_WINDOW, time.monotonic)
        self._failure: TreeholdError | None = None
        self._away: set[str] = set()
        self._tracker = self._backstop = self._server = self._indexer = None
        self._wake = threading.Event()
        if has_feeds and (points := resources.mounts_watched(Watch.ALWAYS)):
            backends = {point: resources.mounts[point].backend for point in points}
            self._tracker = ChangeTracker(
                resources.filesystem,
                resources.layout,
                backends,
                resources.store,
                resources.snapshotter.coverage,
                self._patience,
            )
            resources.snapshotter.tracker, self._wake = self._tracker, self._tracker.dirty_set.arrived
            self._backstop = PeriodicRescan(resources, self._tracker.dirty_set)
            self._indexer = Indexer(resources.index) if resources.keeps_index else None
            if resources.store.directory is not None and isinstance(resources.store.locks, FileLocks):
                self._server = watcher_ipc.Server(
                    resources.store.directory, resources.store.locks, self._answer
                )
            self._start()
        _running.add(self)

    @property
    def is_inherited(self) -> bool:
        """In a forked child, which has none of its threads."""
        return os.getpid() != self._process

    def wake(self) -> None:
        if self._subscriptions and not self.is_inherited:
            self._wake.set()

    def announce(self, path: str, reason: Reason, incomplete: tuple[Skipped, ...] = ()) -> None:
        for each in () if self.is_inherited else list(self._subscriptions):
            if each.wanted.concerns(path, or_beneath=True):
                each.push(IncompleteScan(path, reason, incomplete))

    def subscribe(self, subscription: Subscription) -> None:
        """When this returns, the watches are in place and nothing more is missed."""
        with self._lock:
            if self._is_stopping:
                raise UnavailableError("the workspace is closed.")
            self._hear()
            if not self._look() and self._failure is not None:
                raise self._failure
            self._poll_store()
            subscription.position = self._position
            self._tell_of_the_start(subscription)
            self._subscriptions.append(subscription)
            self._streams.add(subscription)
            self._start()
        self._wake.set()

    def interrupt(self, subscription: Subscription) -> None:
        """End its batch now, with all that has happened so far."""
        if not (subscription.has_ended or self.is_inherited):
            with self._lock:
                self._last_batch([subscription], BatchEnd.INTERRUPTED)

    def stop(self) -> None:
        if self.is_inherited:
            return
        if subscriptions := [each for each in self._subscriptions if not each.has_ended]:
            for each in subscriptions:
                each.is_ending = True
            with self._lock:
                self._last_batch(subscriptions, BatchEnd.DISCONNECTED)
        for each in list(self._streams):
            each.read_ahead()
            each.end()
        self.abandon()
        if (thread := self._thread) not in (None, threading.current_thread()) and thread is not None:
            thread.join()

    def abandon(self) -> None:
        """Have the thread end. It takes no lock of ours, so the garbage collector may call it."""
        self._is_stopping = True
        if self._tracker is not None:
            self._tracker.watches.is_stopping = True
        if not self.is_inherited:
            self._wake.set()

    def _start(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="treehold-follower", daemon=True)
            self._thread.start()

    def _run(self) -> None:
        try:
            with self._lock:
                self._look()
            while not self._is_stopping:
                self._wake.clear()
                with self._lock:
                    self._subscriptions = [each for each in self._subscriptions if not each.has_ended]
                    if self._tracker is None and not self._subscriptions:
                        self._thread = None
                        return
                    with contextlib.suppress(TreeholdError):  # the next look reports what is wrong
                        self._turn()
                    rest = self._rest()
                self._wake.wait(rest)
        finally:
            if self._thread is threading.current_thread():
                self._shut_down()

    def _turn(self) -> None:
        self._hear()
        self._poll_store()
        due = {each: closed for each in self._subscriptions if (closed := each.debouncer.due())}
        if due or self._own.due():
            self._own.close()
            self._look()
            self._close(due)
        if self._backstop is not None and time.monotonic() >= self._backstop.due:
            self._backstop.sweep(self._look)
            if self._indexer is not None:
                self._indexer.tick()

    def _rest(self) -> float:
        waits = [self._own.remaining(), *(each.debouncer.remaining() for each in self._subscriptions)]
        waits += [_POLL_STORE if self._tracker is None else _POLL_STORE_WITH_FEED] * bool(self._subscriptions)
        waits += [] if self._backstop is None else [self._backstop.due - time.monotonic()]
        return max(min(*waits, 60), 0.001)

    def _hear(self) -> None:
        if self._tracker is None:
            return
        counts = self._tracker.dirty_set.take_notice_counts()
        for path, is_directory in _relevant(self._resources, self._tracker, counts) if counts else ():
            self._own.change(counts[path])
            for each in self._subscriptions:
                if each.wanted.concerns(path, or_beneath=is_directory):
                    each.debouncer.change(counts[path])

    def _poll_store(self) -> None:
        """What any process has recorded. A feed has told of the outside changes already, when they happened."""
        store, then, self._position = (
            self._resources.store,
            self._position,
            Position.now(self._resources.store),
        )
        if then == self._position or not self._subscriptions:
            return
        for row in store.records.scan(then.sequence, self._position.sequence + 1, backward=False):
            if self._tracker is None or row.kind != RecordKind.OUTSIDE:
                paths = [
                    each.path for each in store.records.body(row.sequence).deltas if not each.is_kept_aside
                ]
                for each in self._subscriptions:
                    if any(map(each.wanted.concerns, paths)):
                        each.debouncer.change()
        for each in self._subscriptions:
            if not each.debouncer.is_open and each.position != self._position:
                each.debouncer.change()

    def _close(self, due: dict[Subscription, BatchEnd]) -> None:
        held, position = (
            () if self._tracker is None else self._tracker.deferred_paths,
            Position.now(self._resources.store),
        )
        if held:
            self._own.change()
        for each, closed in due.items():
            if closed in (BatchEnd.QUIET, BatchEnd.DISABLED) and any(map(each.wanted.concerns, held)):
                each.debouncer.hold(_LOOK_AGAIN)
                each.was_held = True
            else:
                each.close_batch(position, closed)

    def _last_batch(self, subscriptions: list[Subscription], closed: BatchEnd) -> None:
        with contextlib.suppress(TreeholdError):
            self._hear()
            self._look()
            for each in subscriptions:
                each.close_batch(Position.now(self._resources.store), each.debouncer.end(closed))

    def _patience(self, path: str) -> float:
        """No stream waits for a save past its own cap, nor past its end."""
        caps = (
            0.0 if each.is_ending else each.debouncer.cap
            for each in self._subscriptions
            if each.wanted.concerns(path) and not each.has_ended
        )
        return min(caps, default=1.0)

    def _look(self) -> bool:
        """Record what the feeds have named. A failure is announced once, and tried again at every later look."""
        if self._tracker is None or self._is_stopping:
            return False
        try:
            with self._resources.snapshotter.locked_snapshot(dirty_only=True):
                failure, away = None, set(self._resources.snapshotter.roots.unavailable)
        except TreeholdError as error:
            failure, away = error, {ROOT}
        for path in sorted(self._tracker.dirty_set.take_overflows()):
            self.announce(path, Reason.OVERFLOW)
        self._report(away - self._away, failure)
        self._failure, self._away = failure, away
        if self._server is not None and failure is None:
            self._server.offer()
        return failure is None

    def _report(self, lost: set[str], failure: TreeholdError | None) -> None:
        reason = (
            Reason.UNAVAILABLE
            if failure is None or isinstance(failure, UnavailableError)
            else Reason.UNREADABLE
        )
        for point in () if self._is_stopping else sorted(lost):
            with contextlib.suppress(TreeholdError):
                for each in self._subscriptions:
                    each.close_batch(
                        Position.now(self._resources.store), each.debouncer.end(BatchEnd.DISCONNECTED)
                    )
            self.announce(point, Reason.NO_ROOM if isinstance(failure, DiskFullError) else reason)

    def _tell_of_the_start(self, subscription: Subscription) -> None:
        """The first stream is given what changed while nobody watched, however soon after the feed it began."""
        opened_at, self._opened_at = self._opened_at, None
        first = None if self._tracker is None else self._tracker.first_record
        if opened_at is not None and first is not None and first > opened_at:
            subscription.push(Span(Position(first - 1, 0), Position(first, 0), BatchEnd.QUIET))

    def _answer(self) -> watcher_ipc.WatcherReply:
        snapshotter, store = self._resources.snapshotter, self._resources.store
        if snapshotter.walk_reasons().keys() == self._resources.layout.mount_points:
            return watcher_ipc.WatcherReply(
                store.state.touch_position(), {}, dict(snapshotter.walk_reasons())
            )
        with snapshotter.locked_snapshot(complete=True) as now:
            away = dict.fromkeys(snapshotter.roots.unavailable, "the watcher cannot reach it")
            return watcher_ipc.WatcherReply(
                store.state.touch_position(), now.heads, {**snapshotter.walk_reasons(), **away}
            )

    def _shut_down(self) -> None:
        self.abandon()
        for each in self._subscriptions:
            each.end()
        if self._server is not None:
            self._server.close()
        if self._indexer is not None:
            self._indexer.close()
        if self._tracker is not None:
            with self._tracker.lock:
                self._tracker.watches.close()


_running: weakref.WeakSet[WatcherThread] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """Before the stores are closed, and before the interpreter freezes a thread that holds one of their locks."""
    for watcher in list(_running):
        watcher.stop()


def ensure_watcher(resources: Resources) -> WatcherThread:
    """Return the workspace's watcher thread, making one if this process has none."""
    with resources.startup_lock:
        watcher = resources.watcher
        if not isinstance(watcher, WatcherThread) or watcher.is_inherited:
            watcher = WatcherThread(resources, has_feeds=watcher is None)
            resources.watcher = watcher
        return watcher


def _relevant(
    resources: Resources, tracker: ChangeTracker, paths: Iterable[str]
) -> Iterator[tuple[str, bool]]:
    """Those that are not ignored, each with whether it may be a directory. New directories are watched at once."""
    coverage, latest = resources.snapshotter.coverage(), resources.store.state.get().latest
    for path in paths:
        try:
            kinds = [S_ISDIR(resources.filesystem.stat(path).mode)]
        except OSError:
            known = resources.store.trees.lookup(latest, path)
            kinds = [False, True] if known is None else [known.is_directory]
        else:
            if kinds[0]:
                with tracker.lock:
                    tracker.watches.watch_beneath(path, coverage)
        if all(coverage.status_of(path, kind).is_covered for kind in kinds):
            yield path, kinds[-1]
