"""The process that runs the commands that are handed over. Its arguments are the store and the socket's descriptor.

Each command opens and closes the workspace as it would in a process of its own, and asks the watcher what has
changed. Between commands the runner holds no lock and no directory of the project.
"""

import contextlib
import gc
import io
import marshal
import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from treehold import store_for
from treehold._cli import exit_status, main
from treehold._cli.handover import protocol
from treehold._cli.interpreter import collect_rarely
from treehold._cli.output import terminal
from treehold._cli.session import Session, nearest_root
from treehold._posix.processes import calling_every
from treehold._posix.socket_server import clients_until_input_ends
from treehold._posix.sockets import Connection

_CLIENT_TIMEOUT_SECONDS = 10.0
_HEARTBEAT_SECONDS = 0.1


class Request(NamedTuple):
    """A command, and all that it could learn from the client's process."""

    directory: str | None
    """The argument of `-C`."""
    arguments: list[str]
    cwd: str
    directory_id: tuple[int, int]
    """That of `directory`, or else of `cwd`."""
    environment: dict[str, str]
    stdout: tuple[bool, str]
    """Whether it is a terminal, and its encoding."""
    stderr: tuple[bool, str]
    has_keyboard: bool
    screen_size: tuple[int, int]


class _RecordedStream(io.RawIOBase):
    """Stands for one of the client's streams, and adds what is written to the output."""

    def __init__(self, output: list[tuple[str, bytes]], destination: str, *, is_terminal: bool) -> None:
        self._output = output
        self._destination = destination
        self._is_terminal = is_terminal

    def isatty(self) -> bool:
        return self._is_terminal

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._output.append((self._destination, bytes(data)))
        return len(data)


class _ClientScreen(terminal.Screen):
    """Stands for the client's terminal, and records the output in the order in which it is written."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.output: list[tuple[str, bytes]] = []

    def size(self) -> os.terminal_size:
        return os.terminal_size(self._request.screen_size)

    def has_keyboard(self) -> bool:
        return self._request.has_keyboard

    def run_pager(self, text: str) -> None:
        self.output.append((protocol.PAGER, text.encode()))

    def open_stream(self, destination: str, is_terminal: bool, encoding: str) -> io.TextIOWrapper:
        """Return a replacement for stdout or stderr."""
        stream = _RecordedStream(self.output, destination, is_terminal=is_terminal)
        return io.TextIOWrapper(io.BufferedWriter(stream), encoding, "backslashreplace")


def serve(store: Path, listener_fd: int) -> None:
    """Run clients' commands until the watcher exits, or treehold is installed anew."""
    identity = protocol.identity()
    os.chdir("/")
    collect_rarely()
    gc.freeze()  # The collection after each command need not look at the modules.
    for connection in clients_until_input_ends(listener_fd):
        with connection, contextlib.suppress(OSError):
            connection.set_timeout(_CLIENT_TIMEOUT_SECONDS)
            if connection.receive_frame() == identity:
                _serve_client(connection, store)
        os.chdir("/")
        gc.collect()
        if protocol.identity() != identity:
            return


def _serve_client(connection: Connection, store: Path) -> None:
    request = Request(**marshal.loads(connection.receive_frame()))
    os.chdir(request.cwd)
    _replace_environment(request.environment)
    if not _belongs_to_store(request, store):
        return
    connection.send_frame(protocol.READY)
    if connection.receive_frame() != protocol.GO:
        return
    connection.set_timeout(0)  # The command may hold a lock, so a heartbeat must not wait for the client.
    with calling_every(_HEARTBEAT_SECONDS, lambda: _send_heartbeat(connection)):
        result = _run(request)
    connection.set_timeout(_CLIENT_TIMEOUT_SECONDS)
    connection.send_frame(result)


def _replace_environment(environment: dict[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)
    time.tzset()


def _belongs_to_store(request: Request, store: Path) -> bool:
    """Return whether the command's root is the watcher's, and this process sees the same directory as the client."""
    start = os.path.realpath(request.directory or ".")
    root = nearest_root(start) if request.directory is None else start
    return protocol.directory_id(start) == request.directory_id and store_for(root) == store


def _send_heartbeat(connection: Connection) -> None:
    """Tell the client that its command is still running. If it has gone, as after Ctrl+C, stop the command."""
    try:
        connection.send_frame(protocol.WORKING)
    except OSError:
        # The store is safe at any moment, whereas an exception from a signal handler could leave a lock held.
        os._exit(exit_status.INTERRUPTED)


def _run(request: Request) -> bytes:
    """Run a command, and return the result for `client._print_result`."""
    screen = _ClientScreen(request)
    terminal.screen = screen
    if request.screen_size[0]:
        os.environ.setdefault("COLUMNS", str(request.screen_size[0]))  # click wraps a usage error to it.
    session = Session(shows_progress=False)
    root_option = [] if request.directory is None else ["-C", request.directory]
    with (
        screen.open_stream(protocol.STDERR, *request.stderr) as stderr,
        screen.open_stream(protocol.STDOUT, *request.stdout) as stdout,
        contextlib.redirect_stderr(stderr),
        contextlib.redirect_stdout(stdout),
    ):
        try:
            status = main.run(session, [*root_option, *request.arguments])
        except Exception:
            traceback.print_exc()
            status = exit_status.FAILURE
    result = marshal.dumps((screen.output, status, session.failure_status))
    screen.output.clear()
    return result


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]))
