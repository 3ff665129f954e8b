"""One thread that makes every delayed call of the process. The calls must return at once."""

import contextlib
import heapq
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable

IDLE_SECONDS = 2.0
"""How long a shared thread that has nothing to do waits for more, before it ends."""


class DelayedCall:
    """A call that the timer will make. `function` is None once it has been made or cancelled."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.function: Callable[[], object] | None = function


class Timer:
    """A heap of delayed calls, and the thread that makes them."""

    def __init__(self) -> None:
        self._reset()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._heap: list[tuple[float, int, DelayedCall]] = []
        self._tie_breakers = itertools.count()
        self._thread: threading.Thread | None = None

    def call_later(self, seconds: float, function: Callable[[], object]) -> DelayedCall:
        """Call a function in the timer's thread after a delay."""
        call = DelayedCall(function)
        with self._changed:
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="treehold-timer", daemon=True)
                # If the system has no thread to give, the next call tries again.
                with contextlib.suppress(RuntimeError):
                    thread.start()
                    self._thread = thread
            heapq.heappush(self._heap, (time.monotonic() + seconds, next(self._tie_breakers), call))
            if self._heap[0][-1] is call:
                self._changed.notify_all()
        return call

    def cancel(self, call: DelayedCall | None) -> None:
        """Drop a call, unless it is being made already."""
        with self._changed:
            if call is not None:
                call.function = None
                if self._heap and self._heap[0][-1] is call:
                    self._changed.notify_all()

    def end_if_idle(self) -> None:
        """End the thread now if no call is waiting, and wait for that."""
        with self._changed:
            thread = self._thread
            if thread is None or any(call.function is not None for _, _, call in self._heap):
                return
            self._thread = None
            self._changed.notify_all()
        thread.join()

    def _run(self) -> None:
        while (function := self._wait_for_call()) is not None:
            try:
                function()
            except Exception:
                sys.excepthook(*sys.exc_info())  # The other calls must still be made.
            del function  # It may be all that keeps a workspace from being collected.

    def _wait_for_call(self) -> Callable[[], object] | None:
        """Return the next function once it is due, or None if this thread should end."""
        with self._changed:
            while self._thread is threading.current_thread():
                if not self._heap:
                    if not self._changed.wait(IDLE_SECONDS) and not self._heap:
                        break
                    continue
                due_at, _, call = self._heap[0]
                remaining = due_at - time.monotonic()
                if call.function is not None and remaining > 0:
                    self._changed.wait(remaining)
                    continue
                heapq.heappop(self._heap)
                function = call.function
                call.function = None
                if function is not None:
                    return function
            if self._thread is threading.current_thread():
                self._thread = None
            return None


timer = Timer()
