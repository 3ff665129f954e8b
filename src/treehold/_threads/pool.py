"""A pool of threads that stays small, and in which a stuck job cannot starve the others.

A pool of fixed size stops when that many jobs are stuck, on a dead network disk or behind another process's lock. So
this one adds a thread whenever jobs are queued and none has started for a while, and drops it again afterwards.
"""

import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from treehold._threads.timer import IDLE_SECONDS, DelayedCall, timer

_CHECK_SECONDS = 0.1
"""How often a pool with queued jobs checks whether it has stalled."""
_MAX_BACKOFF = 8
_BUSY_CPU_SHARE = 0.2
"""If the process used this much of a core during a stall, the jobs are more likely slow than stuck."""

_background_pools: list["Pool"] = []


class Pool:
    """Runs jobs in daemon threads, in the order in which they were submitted."""

    def __init__(
        self,
        name: str,
        size: int,
        *,
        stall_seconds: float = _CHECK_SECONDS,
        busy_stall_seconds: float = 2.0,
        is_background: bool = True,
    ) -> None:
        """Make a pool with no threads yet.

        Args:
            name: The name of its threads.
            size: How many threads it has at most, while jobs keep finishing.
            stall_seconds: How long no queued job may start, before a thread is added. Each further one takes
                longer, because when a disk pauses for everybody, more threads are no help.
            busy_stall_seconds: The same if the process is busy. Another thread would then only share the
                interpreter with those that there are.
            is_background: Whether `end_background_threads` applies to it.
        """
        self._name = name
        self._size = size
        self._stall_seconds = stall_seconds
        self._busy_stall_seconds = busy_stall_seconds
        self._reset()
        if is_background:
            _background_pools.append(self)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        lock = threading.RLock()
        self._changed = threading.Condition(lock)
        self._changed_to_idle = threading.Condition(lock)
        self._jobs: deque[Callable[[], object]] = deque()
        self._threads: set[threading.Thread] = set()
        self._idle_threads: set[threading.Thread] = set()
        self._set_aside_count = 0
        self._last_start_at = 0.0
        self._stall_check: DelayedCall | None = None

    def submit(self, job: Callable[[], object]) -> None:
        """Queue a job. An exception that it raises is reported like that of any other thread.

        Raises:
            RuntimeError: The pool has no thread, and the system refuses to start one.
        """
        with self._changed:
            if not self._jobs:
                self._last_start_at = time.monotonic()
            self._jobs.append(job)
            self._changed.notify()
            self._provide_thread()
            if not self._threads:
                self._jobs.pop()
                raise RuntimeError("can't start new thread")

    @contextlib.contextmanager
    def setting_aside(self) -> Iterator[None]:
        """Leave the calling job's thread out of the pool's size, during a block in which it only waits."""
        with self._changed:
            self._set_aside_count += 1
            self._provide_thread()
        try:
            yield
        finally:
            with self._changed:
                self._set_aside_count -= 1

    def _end_idle_threads(self) -> None:
        with self._changed:
            # A task that has just been stopped may still be on its way out of a thread.
            self._changed_to_idle.wait_for(
                lambda: not self._jobs and self._idle_threads >= self._threads, IDLE_SECONDS
            )
            if self._jobs:
                return
            timer.cancel(self._stall_check)
            self._stall_check = None
            ending = list(self._idle_threads)
            self._threads -= self._idle_threads
            self._idle_threads.clear()
            self._changed.notify_all()
        for thread in ending:
            thread.join()

    def _provide_thread(self) -> None:
        """If a job has no thread to take it, start one, or else watch for a stall. The lock must be held."""
        if len(self._jobs) <= len(self._idle_threads):
            return
        if len(self._threads) < self._size + self._set_aside_count:
            self._start_thread()
        if len(self._jobs) > len(self._idle_threads) and self._stall_check is None:
            cpu_seconds = time.process_time()
            self._stall_check = timer.call_later(_CHECK_SECONDS, lambda: self._check_for_stall(cpu_seconds))

    def _check_for_stall(self, cpu_seconds_before: float) -> None:
        is_busy = time.process_time() - cpu_seconds_before > _BUSY_CPU_SHARE * _CHECK_SECONDS
        with self._changed:
            self._stall_check = None
            stalled_for = time.monotonic() - self._last_start_at
            extra_count = max(len(self._threads) - self._size - self._set_aside_count, 0)
            backoff = min(extra_count + 1, _MAX_BACKOFF)
            is_stalled = stalled_for >= (
                self._busy_stall_seconds if is_busy else self._stall_seconds * backoff
            )
            if self._jobs and not self._idle_threads and is_stalled:
                self._start_thread()
            self._provide_thread()

    def _start_thread(self) -> None:
        thread = threading.Thread(target=self._work, name=self._name, daemon=True)
        # If the system has no thread to give, the jobs stay queued, and the check for a stall tries again.
        with contextlib.suppress(RuntimeError):
            thread.start()
            self._threads.add(thread)
            self._idle_threads.add(thread)

    def _work(self) -> None:
        try:
            while (job := self._wait_for_job()) is not None:
                job()
                del job  # It may be all that keeps a workspace from being collected.
        finally:
            with self._changed:
                self._threads.discard(threading.current_thread())
                self._changed_to_idle.notify_all()
                self._provide_thread()

    def _wait_for_job(self) -> Callable[[], object] | None:
        """Return the next job, or None if this thread should end."""
        thread = threading.current_thread()
        with self._changed:
            if thread not in self._threads:
                return None
            is_extra = len(self._threads) > self._size + self._set_aside_count
            # The last idle thread stays even if it is extra, because all the others may be stuck.
            if not (is_extra and self._idle_threads - {thread}):
                self._idle_threads.add(thread)
                self._changed_to_idle.notify_all()
                self._changed.wait_for(lambda: self._jobs or thread not in self._threads, IDLE_SECONDS)
            self._idle_threads.discard(thread)
            if not self._jobs or thread not in self._threads:
                self._threads.discard(thread)
                return None
            self._last_start_at = time.monotonic()
            return self._jobs.popleft()


def end_background_threads() -> None:
    """End the idle threads of the background pools and of the timer now, and wait for that."""
    for pool in _background_pools:
        pool._end_idle_threads()
    timer.end_if_idle()
