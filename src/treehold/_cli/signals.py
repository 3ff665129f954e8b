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
        self._is_armed = False
        self._signals: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._command: subprocess.Popen[bytes] | None = None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # A shell starts a background job with SIGINT ignored, and `kill -INT` must still stop it. nohup means it.
            if number is not signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._signalled)

    def arm(self, end: Callable[[], None]) -> None:
        """`end` is called, in another thread, once the running command has been ended."""
        self._is_armed = True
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
        if not self._is_armed:
            os._exit(0)
        self._signals.put(number)

    def _stop(self, end: Callable[[], None]) -> None:
        self._signals.get()
        # Nobody may be reading what is left to print.
        threading.Timer(5 * _GRACE, os._exit, [0]).start()
        with self._lock:
            self.asked.set()
            if self._command is not None:
                _end_group(self._command)
        with contextlib.suppress(TreeholdError):
            end()


def _end_group(command: "subprocess.Popen[bytes]") -> None:
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(command.pid, number)
            command.wait(_GRACE)
