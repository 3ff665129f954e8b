"""Ending `treehold watch` on a signal.

The handler raises no exception. One that is raised inside a finalizer is dropped, and one that is raised inside
the code of a lock can leave the lock held.
"""

import contextlib
import os
import subprocess
import threading
from collections.abc import Callable

from treehold import TreeholdError
from treehold._posix.processes import end_process_group, on_stop_signal, signal_waiter

_COMMAND_GRACE_SECONDS = 2
_FORCED_EXIT_SECONDS = 10


class Stopper:
    """Turns a signal into an orderly stop: it ends the running command, and then the stream of events.

    Making one installs the signal handlers. Until `arm` is called, a signal just exits the process, because there
    is nothing to report yet and the store is safe at any moment.

    Attributes:
        stop_requested: Set once a signal has asked for the stop.
    """

    def __init__(self) -> None:
        self.stop_requested = threading.Event()
        self._is_armed = False
        self._wait_for_signal = signal_waiter()
        self._command_lock = threading.Lock()
        self._command: subprocess.Popen[bytes] | None = None
        on_stop_signal(self._handle_signal)

    def arm(self, end: Callable[[], None]) -> None:
        """From now on, answer a signal by ending the running command and then calling `end` in another thread."""
        self._is_armed = True
        thread = threading.Thread(
            target=self._stop_when_asked, args=(end,), name="treehold-stopper", daemon=True
        )
        thread.start()

    def run(self, start: Callable[[], "subprocess.Popen[bytes]"]) -> int:
        """Start a command, wait for it, and return its exit status, or 0 if a stop has been asked for.

        `start` must make the command the leader of a new process group. After a signal, it is not called.
        """
        with self._command_lock:
            if self.stop_requested.is_set():
                return 0
            command = start()
            self._command = command
        status = command.wait()
        with self._command_lock:
            self._command = None
        return 0 if self.stop_requested.is_set() else status

    def _handle_signal(self) -> None:
        if not self._is_armed:
            os._exit(0)

    def _stop_when_asked(self, end: Callable[[], None]) -> None:
        self._wait_for_signal()
        # The main thread could block for ever, if nobody reads what it has left to print.
        threading.Timer(_FORCED_EXIT_SECONDS, os._exit, [0]).start()
        with self._command_lock:
            self.stop_requested.set()
            if self._command is not None:
                end_process_group(self._command, grace_seconds=_COMMAND_GRACE_SECONDS)
        with contextlib.suppress(TreeholdError):
            end()
