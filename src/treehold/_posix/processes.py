"""Signals, process groups and sessions, for the commands that start other programs."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import TextIO

_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT)
_FORWARDED_SIGNALS = (*_KEYBOARD_SIGNALS, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_STANDARD_STREAM_FDS = (0, 1, 2)
_POLL_SECONDS = 1
_KILLED_BY_SIGNAL = 128
"""A shell adds this to the number of the signal that ended a command, to make its exit status."""


class SignalForwarder:
    """Passes the signals that this process receives on to one child process. Use it in the main thread."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._early_signals: list[int] = []

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Catch signals during a `with` block, and then restore their handlers.

        Those that come before `wait` is called are kept for the child. Those that come after its end are dropped.
        """
        previous_handlers = {}
        for number in _FORWARDED_SIGNALS:
            # A signal that is ignored, as under nohup, stays ignored for the child.
            if not _is_ignored(number):
                previous_handlers[number] = signal.signal(number, self._forward)
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

    def wait(self, child: "subprocess.Popen[bytes]") -> int:
        """Forward signals to a child until it ends, and return the exit status that a shell would give."""
        self._child = child
        for number in self._early_signals:
            child.send_signal(number)
        return_code = child.wait() if _is_ignored(signal.SIGINT) else _wait_forwarding_interrupts(child)
        if return_code < 0:
            return _KILLED_BY_SIGNAL + abs(return_code)
        return return_code

    def _forward(self, number: int, frame: FrameType | None) -> None:
        if self._child is None:
            self._early_signals.append(number)
            return
        # The terminal has sent such a signal to the child too, and a second one could mean "stop at once".
        if number in _KEYBOARD_SIGNALS and _is_in_foreground():
            return
        self._child.send_signal(number)


def _wait_forwarding_interrupts(child: "subprocess.Popen[bytes]") -> int:
    """Wait for a child, and forward each SIGINT that came from a process and not from the terminal.

    Linux says who sent a signal, which tells Ctrl+C from `kill -INT` exactly. Elsewhere this only waits.
    """
    if sys.platform != "linux":
        return child.wait()
    awaited = {signal.SIGINT, signal.SIGCHLD}
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        while child.poll() is None:
            received = signal.sigtimedwait(awaited, _POLL_SECONDS)
            if received is None or received.si_signo != signal.SIGINT:
                continue
            is_from_a_process = received.si_code <= 0
            if is_from_a_process:
                child.send_signal(signal.SIGINT)
        return child.wait()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def on_stop_signal(handler: Callable[[], None]) -> None:
    """Call `handler` whenever this process is asked to end, by SIGINT, SIGTERM or SIGHUP.

    It is called in the main thread, between any two of its instructions.
    """

    def handle(number: int, frame: FrameType | None) -> None:
        handler()

    # A shell starts a background job with SIGINT ignored, and `kill -INT` must still stop it.
    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    # But if SIGHUP is ignored, as under nohup, somebody wants that.
    if not _is_ignored(signal.SIGHUP):
        signal.signal(signal.SIGHUP, handle)


def signal_waiter() -> Callable[[], object]:
    """Return a function with which another thread can wait for a signal that has a handler. Use it in the main thread.

    Unlike a handler, it does not depend on the main thread, which misses a signal that comes as it begins to wait.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    return lambda: os.read(reader, 1)


def start_process_group(script: str, *, stdout: TextIO | None) -> "subprocess.Popen[bytes]":
    """Start a shell command, with no input, as the leader of a new process group."""
    return subprocess.Popen(script, shell=True, stdin=subprocess.DEVNULL, stdout=stdout, process_group=0)


def end_process_group(leader: "subprocess.Popen[bytes]", *, grace_seconds: float) -> None:
    """Interrupt a process group, wait a while for its leader to end, and then kill whatever is left of the group."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(leader.pid, number)
            leader.wait(grace_seconds)


def start_daemon(command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """Start a process that outlives this one: it has a session of its own, and none of our standard streams."""
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        env=environment,
    )


def run_dependent(command: Sequence[str], *, pass_fds: Sequence[int]) -> None:
    """Run a process that the terminal's signals do not reach, and wait for it.

    Its stdin is a pipe that closes when this process ends, however that happens. It should then exit.
    """
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        pass_fds=pass_fds,
    ) as process:
        process.wait()


@contextlib.contextmanager
def calling_every(seconds: float, function: Callable[[], None]) -> Iterator[None]:
    """Call a function at intervals during a `with` block. Use it in the main thread.

    It is called from a signal handler, so unlike a thread it runs during a long match of a regular expression too.
    """
    previous_handler = signal.signal(signal.SIGALRM, lambda number, frame: function())
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)


def is_running(pid: int) -> bool:
    """Return whether a process with this id exists. No signal is sent to it."""
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except (ProcessLookupError, OverflowError):
        return False
    return True


def _is_ignored(number: int) -> bool:
    return signal.getsignal(number) is signal.SIG_IGN


def _is_in_foreground() -> bool:
    """Return whether this process is in the foreground process group of its terminal."""
    for fd in _STANDARD_STREAM_FDS:
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(fd) == os.getpgrp()
    return False
