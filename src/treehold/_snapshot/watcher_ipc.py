"""Asking a process that has a change feed on the same store to take a snapshot, so that this one need not walk.

The client sends nothing: connecting is the request. The reply is one line of JSON. The socket modules are imported
only when they are used, because most commands find no watcher and start none.
"""

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from treehold._errors import TreeholdError
from treehold._git.repository import Heads
from treehold._posix.locks import FileLocks
from treehold._store.codec import pack, unpack

if TYPE_CHECKING:
    from treehold._posix.sockets import Connection

NOT_WATCHED = "it is not watched"
"""The reason for walking a mount that has no feed."""
SOCKET_NAME = "watcher.socket"
_LOCK_NAME = "watcher"
_TIMEOUT_SECONDS = 1.0


class WatcherReply(msgspec.Struct):
    """What a watcher says once it has brought the last known tree up to date."""

    mark: int
    """The position in the log of touched paths up to which the last known tree is right."""
    heads: Heads
    """HEAD, by the path of each git repository."""
    doubts: dict[str, str]
    """The mounts that the client must walk itself, each with the reason."""


def ask_watcher(directory: str | None) -> WatcherReply | None:
    """Ask the watcher of the store in a directory for a snapshot, and return its reply.

    Return None if the store is in memory or has no watcher, or if the watcher is stuck or cannot answer.
    """
    if directory is None:
        return None
    socket_path = os.path.join(directory, SOCKET_NAME)
    if not os.path.exists(socket_path):
        return None
    from treehold._posix.sockets import connect

    try:
        with connect(socket_path, timeout=_TIMEOUT_SECONDS) as connection:
            return unpack(connection.receive_line().decode(), WatcherReply)
    except (OSError, TreeholdError, UnicodeError):
        return None


class WatcherServer:
    """The watcher's side of `ask_watcher`.

    Several processes may watch one store. The one that holds the store's watcher lock answers for all of them.
    """

    def __init__(self, directory: str, locks: FileLocks, answer: Callable[[], WatcherReply]) -> None:
        """Prepare to serve the store in a directory. `answer` is called for each client, in a shared thread."""
        self._socket_path = os.path.join(directory, SOCKET_NAME)
        self._locks = locks
        self._answer = answer
        self._cleanup = contextlib.ExitStack()
        self._is_serving = False

    def serve_if_vacant(self) -> None:
        """Start answering, unless this process or another one does already.

        A failure is ignored, because without an answer the other processes only have to walk.
        """
        if self._is_serving:
            return
        with contextlib.suppress(OSError, TreeholdError), contextlib.ExitStack() as cleanup:
            release_lock = self._locks.try_hold(_LOCK_NAME)
            if release_lock is None:
                return
            cleanup.callback(release_lock)

            from treehold._posix.socket_server import Listener, Server

            listener = Listener(self._socket_path, mode=0o600)
            cleanup.callback(listener.close)
            cleanup.callback(listener.unlink)
            server = Server(listener, self._reply)
            cleanup.callback(server.stop)
            self._cleanup = cleanup.pop_all()
            self._is_serving = True

    def close(self) -> None:
        """Stop answering, delete the socket, and release the lock for another watcher."""
        self._cleanup.close()

    def _reply(self, connection: "Connection") -> None:
        """Answer one client. If no snapshot can be taken, send nothing, and the client will walk."""
        connection.set_timeout(_TIMEOUT_SECONDS)
        with contextlib.suppress(TreeholdError):
            connection.send_line(pack(self._answer()).encode())
