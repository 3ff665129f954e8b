"""Asking a process that has a feed on the same store to bring the last known tree up to date.

The question is the connection itself, and the answer is one line of JSON.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import msgspec

from treehold._errors import TreeholdError
from treehold._git.repository import Heads
from treehold._posix.locks import FileLocks
from treehold._store.codec import pack, unpack

if TYPE_CHECKING:
    import socket


SOCKET_NAME = "watcher.socket"
_PATIENCE = 1.0


class WatcherReply(msgspec.Struct):
    mark: int
    """The place in the log of touched paths up to which the last known tree is right."""
    heads: Heads
    doubts: dict[str, str]
    """The mounts that the asker must walk itself, and why."""


@contextlib.contextmanager
def _address(directory: str) -> Iterator[str]:
    """A socket's address holds about 100 bytes, and a store's path may be longer."""
    fd = os.open(directory, os.O_RDONLY)
    try:
        yield os.path.join(f"/proc/self/fd/{fd}" if sys.platform == "linux" else directory, SOCKET_NAME)
    finally:
        os.close(fd)


def ask_watcher(directory: str | None) -> WatcherReply | None:
    """None if there is no watcher, or if it is stuck or cannot say."""
    if directory is None or not os.path.exists(os.path.join(directory, SOCKET_NAME)):
        return None
    import _socket  # `socket` takes 3 ms more to import, on every command

    connection, line = _socket.socket(_socket.AF_UNIX), b""
    with contextlib.closing(connection), contextlib.suppress(OSError, TreeholdError, UnicodeError):
        connection.settimeout(_PATIENCE)
        with _address(directory) as address:
            connection.connect(address)
        while not line.endswith(b"\n") and (more := connection.recv(1 << 16)):
            line += more
        return unpack(line.decode(), WatcherReply)
    return None


class Server:
    """Of the processes that could answer, the one that holds a lock does."""

    def __init__(self, directory: str, locks: FileLocks, answer: Callable[[], WatcherReply]) -> None:
        self._directory = directory
        self._locks = locks
        self._answer = answer
        self._running = contextlib.ExitStack()
        self._is_serving = False

    def offer(self) -> None:
        """Begin to answer, unless this or another process does. Without us, the others only have to walk."""
        with contextlib.suppress(OSError, TreeholdError), contextlib.ExitStack() as running:
            if self._is_serving or (release := self._locks.try_hold("watcher")) is None:
                return
            running.callback(release)
            import socket

            listener = running.enter_context(socket.socket(socket.AF_UNIX))
            self._unlink()
            with _address(self._directory) as address:
                listener.bind(address)
                os.chmod(address, 0o600)
            running.callback(self._unlink)
            listener.listen(64)
            stop, stopped = map(running.enter_context, socket.socketpair())
            thread = threading.Thread(
                target=self._serve, args=(listener, stopped), name="treehold-server", daemon=True
            )
            thread.start()
            running.callback(thread.join)
            running.callback(stop.send, b".")
            self._running, self._is_serving = running.pop_all(), True

    def close(self) -> None:
        self._running.close()

    def _unlink(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(self._directory, SOCKET_NAME))

    def _serve(self, listener: "socket.socket", stopped: "socket.socket") -> None:
        import selectors

        with selectors.DefaultSelector() as waiting:
            waiting.register(listener, selectors.EVENT_READ)
            waiting.register(stopped, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in waiting.select()):
                with contextlib.suppress(OSError, TreeholdError), listener.accept()[0] as connection:
                    connection.settimeout(_PATIENCE)
                    connection.sendall(pack(self._answer()).encode() + b"\n")
