"""Running somebody's command as if we were not there."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType

from treehold._cli import terminal

NOT_EXECUTABLE, NOT_FOUND = 126, 127
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Child:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []

    @contextlib.contextmanager
    def taking_signals(self) -> Iterator[None]:
        """Signals go to the command. Those that come after its end are dropped, so that the step is recorded."""
        # A signal that is ignored, as under nohup, stays ignored for the command.
        numbers = [number for number in _PASSED_ON if signal.getsignal(number) is not signal.SIG_IGN]
        previous = {number: signal.signal(number, self._pass_on) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def run(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        """The status that a shell would give."""
        try:
            self._process = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            # A directory on PATH that cannot be entered makes a missing command look forbidden.
            is_missing = isinstance(error, FileNotFoundError) or not (
                "/" in command[0] or shutil.which(command[0], os.F_OK, environment.get("PATH"))
            )
            terminal.note(
                f"treehold: cannot run {command[0]}: {'not found' if is_missing else error.strerror}."
            )
            return NOT_FOUND if is_missing else NOT_EXECUTABLE
        for number in self._early:
            self._process.send_signal(number)
        status = self._wait(self._process)
        return status if status >= 0 else 128 - status

    def _wait(self, process: "subprocess.Popen[bytes]") -> int:
        if not hasattr(signal, "sigwaitinfo") or signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            return process.wait()
        # Linux says who sent a signal, which tells Ctrl+C from `kill -INT` exactly.
        awaited = {signal.SIGINT, signal.SIGCHLD}
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        try:
            while process.poll() is None:
                received = signal.sigtimedwait(awaited, 1)
                if received is not None and received.si_signo == signal.SIGINT and received.si_code <= 0:
                    process.send_signal(signal.SIGINT)
            return process.wait()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _pass_on(self, number: int, _: FrameType | None) -> None:
        if self._process is None:
            self._early.append(number)
        elif not (number in _FROM_THE_KEYBOARD and _is_in_foreground()):
            self._process.send_signal(number)


def _is_in_foreground() -> bool:
    """If so, the terminal has sent its signal to the command too, and a second one could mean more."""
    for fd in range(3):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(fd) == os.getpgrp()
    return False
