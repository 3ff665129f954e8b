"""Background work that recurs, and that has a thread only while it runs."""

import threading
from collections.abc import Callable

from treehold._threads.pool import Pool
from treehold._threads.timer import DelayedCall, timer

_RETRY_SECONDS = 1.0


class Task:
    """A function that a pool runs each time it is woken, but never in two threads at once.

    The wake-ups that come before a run begins all count as one. After a run, the task goes to the back of the pool's
    queue, so a busy one cannot keep a thread from the others.
    """

    def __init__(self, pool: Pool, function: Callable[[], object]) -> None:
        self._pool = pool
        self._function: Callable[[], object] | None = function
        self._changed = threading.Condition()
        self._is_woken = False
        self._running_thread: threading.Thread | None = None
        self._alarm: DelayedCall | None = None

    @property
    def is_current(self) -> bool:
        """Whether the calling code runs inside the task."""
        return self._running_thread is threading.current_thread()

    def wake(self) -> None:
        """Have the function begin a run, as soon as there is a thread for it."""
        with self._changed:
            if self._is_woken or self._function is None:
                return
            self._is_woken = True
            if self._running_thread is None:
                self._submit()

    def wake_after(self, seconds: float) -> None:
        """Wake the task after a delay. This replaces any earlier delay."""
        with self._changed:
            timer.cancel(self._alarm)
            if self._function is not None:
                self._alarm = timer.call_later(seconds, self.wake)

    def stop(self) -> None:
        """Begin no more runs, and wait for the one that is under way, unless that is the caller."""
        with self._changed:
            self._function = None
            timer.cancel(self._alarm)
            self._changed.wait_for(lambda: self._running_thread is None or self.is_current)

    def _submit(self) -> None:
        try:
            self._pool.submit(self._run)
        except RuntimeError:  # The system has no thread to give.
            self._is_woken = False
            self.wake_after(_RETRY_SECONDS)

    def _run(self) -> None:
        with self._changed:
            function = self._function
            if function is None:
                return
            self._is_woken = False
            self._running_thread = threading.current_thread()
        try:
            function()
        finally:
            with self._changed:
                self._running_thread = None
                self._changed.notify_all()
                if self._is_woken and self._function is not None:
                    self._submit()
