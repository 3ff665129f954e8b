"""Listening on a Unix socket. It is apart from `sockets.py` because its imports are too slow for clients."""

import contextlib
import os
import select
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterator

from treehold._posix.poller import start_polling, stop_polling
from treehold._posix.sockets import Connection, call_with_address
from treehold._threads.pool import Pool
from treehold._threads.task import Task

_BACKLOG = 64

_pool = Pool("treehold-server", 2)


class Listener:
    """A socket that listens at a path.

    It replaces any file that is there, such as the socket of a process that was killed. So its caller must hold a
    lock that keeps other processes from listening at the same path.
    """

    def __init__(self, path: str, *, mode: int | None = None) -> None:
        """Start listening. If a `mode` is given, the socket's file has it before anybody can connect."""
        self._path = path
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self.unlink()
            call_with_address(path, self._socket.bind)
            if mode is not None:
                os.chmod(path, mode)
            self._socket.listen(_BACKLOG)
        except BaseException:
            self._socket.close()
            raise

    def fileno(self) -> int:
        """Return the descriptor, which becomes readable when a client connects."""
        return self._socket.fileno()

    def accept(self, *, timeout: float | None = None) -> Connection:
        """Return the next client's connection, or raise `TimeoutError` if none comes in so many seconds."""
        self._socket.settimeout(timeout)
        connected_socket, _ = self._socket.accept()
        return Connection(connected_socket)

    def unlink(self) -> None:
        """Delete the socket's file, so that no more clients can connect."""
        with contextlib.suppress(OSError):
            os.unlink(self._path)

    def close(self) -> None:
        """Stop listening. The socket's file stays, unless `unlink` is called too."""
        self._socket.close()


def clients_until_input_ends(listener_fd: int) -> Iterator[Connection]:
    """Yield the clients of a listener that this process has inherited, until its stdin is closed."""
    with socket.socket(fileno=listener_fd) as listener:
        listener.setblocking(False)
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            try:
                connected_socket, _ = listener.accept()
            except (BlockingIOError, ConnectionError):
                continue  # The client has left already.
            yield Connection(connected_socket)


class Server:
    """Serves the clients of a listener, one at a time and in shared threads, until it is stopped."""

    def __init__(self, listener: Listener, serve: Callable[[Connection], None]) -> None:
        """Start serving. It calls `serve` for each connection, closes that, and ignores any `OSError`."""
        self._listener = listener
        self._serve = serve
        self._waiting: deque[Connection] = deque()
        self._task = Task(_pool, self._serve_next)
        start_polling(listener.fileno(), self._accept)

    def stop(self) -> None:
        """Wait until the current client has been served, and hang up on the rest. The listener stays open."""
        stop_polling(self._listener.fileno())
        self._task.stop()
        while self._waiting:
            self._waiting.pop().close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            self._waiting.append(self._listener.accept(timeout=0))
            if len(self._waiting) > _BACKLOG:
                self._waiting.pop().close()  # If `serve` is stuck, its clients must not use up the descriptors.
        self._task.wake()

    def _serve_next(self) -> None:
        if self._waiting:
            self._task.wake()
            with contextlib.suppress(OSError), self._waiting.popleft() as connection:
                self._serve(connection)
