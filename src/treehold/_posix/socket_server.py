"""Listening on a Unix socket. It is apart from `sockets.py` because its imports are too slow for clients."""

import contextlib
import os
import selectors
import socket
import threading
from collections.abc import Callable

from treehold._posix.sockets import Connection, call_with_address

_BACKLOG = 64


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


class ServerThread:
    """A daemon thread that serves the clients of a listener, one at a time, until it is stopped."""

    def __init__(self, listener: Listener, serve: Callable[[Connection], None]) -> None:
        """Start the thread. It calls `serve` for each connection, closes that, and ignores any `OSError`."""
        self._listener = listener
        self._serve = serve
        with contextlib.ExitStack() as cleanup:
            stop_sender, self._stop_receiver = socket.socketpair()
            cleanup.enter_context(stop_sender)
            cleanup.enter_context(self._stop_receiver)
            thread = threading.Thread(target=self._serve_until_stopped, name="treehold-server", daemon=True)
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(stop_sender.send, b".")
            self._cleanup = cleanup.pop_all()

    def stop(self) -> None:
        """Let the thread finish with its current client, and wait for it to end. The listener stays open."""
        self._cleanup.close()

    def _serve_until_stopped(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._stop_receiver, selectors.EVENT_READ)
            while True:
                readable = [key.fileobj for key, _ in selector.select()]
                if self._stop_receiver in readable:
                    return
                with contextlib.suppress(OSError), self._listener.accept() as connection:
                    self._serve(connection)
