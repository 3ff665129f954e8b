"""Ending `watch` on a signal.

No exception is raised: one that lands inside a finalizer is dropped, and one inside a lock can leave it held.
"""

import contextlib
import os
import queue
import signal
import subprocess
import threading
from collections.abc import Callable

from treehold import TreeholdError

_GRACE = 2


class Stopper:
    """Until it is armed there is nothing to report, and the store is safe at any moment, so a signal just exits."""

    def __init__(self) -> None:
        self.asked = threading.Event()
        self._end: Callable[[], None] | None = None
        self._signals: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._command: subprocess.Popen[bytes] | None = None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # A shell starts a background job with SIGINT ignored, and `kill -INT` must still stop it. nohup means it.
            if number is not signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._signalled)

    def arm(self, end: Callable[[], None]) -> None:
        """`end` is called, in another thread, once the running command has been ended."""
        self._end = end
        threading.Thread(target=self._stop, args=(end,), name="treehold-stopper", daemon=True).start()

    def run(self, start: Callable[[], "subprocess.Popen[bytes]"]) -> int:
        """Wait for a command that leads its own process group. One that was stopped, or never began, gives 0."""
        with self._lock:
            if self.asked.is_set():
                return 0
            self._command = command = start()
        status = command.wait()
        with self._lock:
            self._command = None
        return 0 if self.asked.is_set() else status

    def _signalled(self, number: int, frame: object) -> None:
        if self._end is None:
            os._exit(0)
        self._signals.put(number)

    def _stop(self, end: Callable[[], None]) -> None:
        self._signals.get()
        # Nobody may be reading what is left to print.
        deadline = threading.Timer(5 * _GRACE, os._exit, [0])
        deadline.start()
        with self._lock:
            self.asked.set()
            for number in (signal.SIGINT, signal.SIGKILL) if self._command else ():
                with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                    assert self._command is not None
                    os.killpg(self._command.pid, number)
                    self._command.wait(_GRACE)
        with contextlib.suppress(TreeholdError):
            end()
