"""Listening for TCP connections from this machine only."""

import socket

ADDRESS = "127.0.0.1"


def listen_on_loopback(port: int) -> socket.socket:
    """Return a socket that listens on a port, or on any free one if that is 0."""
    listener = socket.create_server((ADDRESS, port))
    # Connections inherit this. Without it, a response that is sent in two parts waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
