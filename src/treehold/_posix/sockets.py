"""Connections between processes over Unix sockets. `socket_server.py` has the listening side.

Most connections carry one message in each direction. It is one line, which ends with a newline unless it is the
reply of the hook watcher. A longer exchange uses *frames*, each of which begins with its length.

The hook client imports this module around every tool call of an agent, so it must import next to nothing.
In particular it uses `_socket`, because `socket` takes 3 ms more to import.
"""

import _socket
import os
import sys
from collections.abc import Callable

_MAX_ADDRESS_BYTES = 100
"""An address holds 108 bytes on Linux and 104 on macOS, and the path of a store may be longer."""
_CHUNK_SIZE = 1 << 16
_LENGTH_BYTES = 8


class Connection:
    """One end of a connection. A `with` block closes it.

    Its methods raise `OSError`, which is a `TimeoutError` if the other end takes too long.
    """

    def __init__(self, connected_socket: _socket.socket) -> None:
        self._socket = connected_socket

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up."""
        self._socket.close()

    def set_timeout(self, seconds: float) -> None:
        """Limit how long each later send or receive may wait."""
        self._socket.settimeout(seconds)

    def send_line(self, message: bytes) -> None:
        """Send a message that holds no newline, and the newline that ends it."""
        self._socket.sendall(message + b"\n")

    def receive_line(self) -> bytes:
        """Return a message without its newline. If the other end closes first, return what has come so far."""
        pieces = []
        while chunk := self._socket.recv(_CHUNK_SIZE):
            piece, newline, _ = chunk.partition(b"\n")
            pieces.append(piece)
            if newline:
                break
        return b"".join(pieces)

    def send_unterminated(self, message: bytes) -> None:
        """Send a message without a newline. It must be short enough to arrive in one piece."""
        self._socket.sendall(message)

    def receive_unterminated(self) -> bytes:
        """Return a short message that has no newline, without waiting for the other end to close."""
        return self._socket.recv(_CHUNK_SIZE)

    def send_frame(self, message: bytes) -> None:
        """Send any bytes as one frame."""
        self._socket.sendall(len(message).to_bytes(_LENGTH_BYTES) + message)

    def receive_frame(self) -> bytes:
        """Return the next frame's bytes. Raise `ConnectionError` if the other end closes first."""
        return self._receive_exactly(int.from_bytes(self._receive_exactly(_LENGTH_BYTES)))

    def _receive_exactly(self, size: int) -> bytes:
        received = bytearray()
        while len(received) < size:
            chunk = self._socket.recv(min(size - len(received), _CHUNK_SIZE))
            if not chunk:
                raise ConnectionError("the other end has closed the connection")
            received += chunk
        return bytes(received)


def connect(path: str, *, timeout: float | None = None) -> Connection:
    """Connect to the socket at a path, or raise `OSError` if nobody listens there.

    The timeout, in seconds, applies to connecting and to each later send or receive. For long paths, see
    `call_with_address`.
    """
    client = _socket.socket(_socket.AF_UNIX)
    try:
        client.settimeout(timeout)
        call_with_address(path, client.connect)
    except BaseException:
        client.close()
        raise
    return Connection(client)


def call_with_address(path: str, use_address: Callable[[str], None]) -> None:
    """Call a socket's `connect` or `bind` with an address that stands for a path.

    The path may be of any length. A long one is reached through a short name for its directory.
    """
    if _fits(path):
        use_address(path)
    elif sys.platform == "linux":
        _call_through_descriptor(path, use_address)
    else:
        _call_through_symlink(path, use_address)


def _fits(address: str) -> bool:
    return len(os.fsencode(address)) <= _MAX_ADDRESS_BYTES


def _call_through_descriptor(path: str, use_address: Callable[[str], None]) -> None:
    directory, name = os.path.split(path)
    directory_fd = os.open(directory, os.O_RDONLY)
    try:
        use_address(f"/proc/self/fd/{directory_fd}/{name}")
    finally:
        os.close(directory_fd)


def _call_through_symlink(path: str, use_address: Callable[[str], None]) -> None:
    """Use a link in the temporary directory, for the length of the call. No other user can guess or replace it."""
    directory, name = os.path.split(os.path.abspath(path))
    link_name = f"treehold-{os.urandom(8).hex()}"
    link = os.path.join(os.environ.get("TMPDIR", ""), link_name)
    if not os.path.isabs(link) or not os.path.isdir(os.path.dirname(link)) or not _fits(f"{link}/{name}"):
        link = f"/tmp/{link_name}"
    os.symlink(directory, link)
    try:
        use_address(f"{link}/{name}")
    finally:
        os.unlink(link)
