"""The watcher's part in a handover: it owns the socket, and starts a runner when one is wanted."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from treehold._cli.handover.protocol import SOCKET_NAME
from treehold._posix.locks import try_lock_file
from treehold._posix.processes import run_dependent
from treehold._posix.socket_server import Listener

_LOCK_PATH = "locks/commands"
"""Of the watchers of one store, the one that keeps this file locked has the socket."""
_RETRY_SECONDS = 1.0
_IDLE_WAKE_SECONDS = 3600.0


@contextlib.contextmanager
def accepting_commands(store: Path) -> Iterator[None]:
    """Let other processes hand their commands over during the block. The process should exit after it.

    A failure is ignored, because those processes then only have to do the work themselves.
    """
    supervisor = _Supervisor(store)
    supervisor.listen_if_vacant()
    threading.Thread(target=supervisor.run, name="treehold-supervisor", daemon=True).start()
    try:
        yield
    finally:
        supervisor.stop()


class _Supervisor:
    """Holds the store's socket for commands, or waits for another watcher to give it up."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._stopped = threading.Event()
        self._lock_file: TextIO | None = None
        self._listener: Listener | None = None

    def listen_if_vacant(self) -> None:
        """Take the lock and the socket, unless another watcher has them. The lock is held until the exit."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
            lock_file = cleanup.enter_context(open(self._store / _LOCK_PATH, "a"))
            if try_lock_file(lock_file.fileno()):
                self._listener = Listener(str(self._store / SOCKET_NAME), mode=0o600)
                self._lock_file = lock_file
                cleanup.pop_all()

    def run(self) -> None:
        """Start a runner whenever a client comes and there is none."""
        while not self._stopped.is_set():
            if self._listener is None:
                if not self._stopped.wait(_RETRY_SECONDS):
                    self.listen_if_vacant()
                continue
            try:
                self._start_runner_for_next_client(self._listener)
            except OSError:
                self._stopped.wait(_RETRY_SECONDS)

    def stop(self) -> None:
        """Let no more clients connect. The runner ends when this process does."""
        self._stopped.set()
        if self._listener is not None:
            self._listener.unlink()

    def _start_runner_for_next_client(self, listener: Listener) -> None:
        """Wait for a client, and then run a runner until it exits."""
        # This client is quicker doing the work itself than waiting for the runner's imports. The timeout keeps
        # the socket from blocking, a mode that the runner shares.
        listener.accept(timeout=_IDLE_WAKE_SECONDS).close()
        fd = listener.fileno()
        command = [
            sys.executable,
            "-P",
            "-X",
            f"utf8={sys.flags.utf8_mode}",
            "-m",
            "treehold._cli.handover.runner",
        ]
        run_dependent([*command, str(self._store), str(fd)], pass_fds=[fd])
