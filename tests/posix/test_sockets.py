"""The Unix socket transport that both kinds of watcher use."""

import contextlib
import os
import tempfile

import pytest

from treehold._posix.socket_server import Listener, Server
from treehold._posix.sockets import connect

TIMEOUT_SECONDS = 60


@pytest.fixture
def listener(tmp_path, monkeypatch):
    """Listen at `socket` in the current directory, which is a temporary one."""
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(Listener("socket")) as listener:
        yield listener


@contextlib.contextmanager
def echoing(listener):
    """Send each client's line back to it, during a `with` block."""
    server = Server(listener, lambda connection: connection.send_line(connection.receive_line()))
    try:
        yield
    finally:
        server.stop()


def echo(path, message):
    """Send a line to the socket at a path, and return the line that comes back."""
    with connect(path, timeout=TIMEOUT_SECONDS) as connection:
        connection.send_line(message)
        return connection.receive_line()


def test_a_line_that_is_longer_than_any_buffer_arrives_whole(listener):
    message = b"0123456789" * 300_000
    with echoing(listener):
        assert echo("socket", message) == message


def test_a_client_that_goes_away_does_not_end_the_server(listener):
    with connect("socket"):
        pass
    with echoing(listener):
        assert echo("socket", b"next") == b"next"


def test_a_reply_without_a_newline_is_read_while_the_connection_stays_open(listener):
    with connect("socket", timeout=TIMEOUT_SECONDS) as client, listener.accept() as server:
        server.send_unterminated(b"null")
        assert client.receive_unterminated() == b"null"


def test_the_socket_of_a_dead_listener_refuses_clients_and_is_replaced(listener):
    listener.close()
    with pytest.raises(ConnectionRefusedError):
        connect("socket")
    with contextlib.closing(Listener("socket")) as successor, echoing(successor):
        assert echo("socket", b"hello") == b"hello"


@pytest.mark.parametrize("temporary", ["/tmp", "/missing", "/" + "t" * 100, ""])
def test_the_path_may_be_longer_than_an_address(tmp_path, monkeypatch, temporary):
    monkeypatch.setenv("TMPDIR", temporary)
    directory = tmp_path / ("d" * 200)
    directory.mkdir()
    path = str(directory / "socket")
    with contextlib.closing(Listener(path)) as listener, echoing(listener):
        assert echo(path, b"hello") == b"hello"
        listener.unlink()
    assert os.listdir(directory) == []


def test_a_long_path_leaves_nothing_in_the_temporary_directory(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        monkeypatch.setenv("TMPDIR", temporary)
        with pytest.raises(FileNotFoundError):
            connect(str(tmp_path / ("d" * 200) / "socket"))
        assert os.listdir(temporary) == []
