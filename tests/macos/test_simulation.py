"""The simulation of macOS really turns off what only Linux has, in this process and in those that it starts."""

import os
import socket
import subprocess
import sys

import pytest

from treehold import LocalFileSystem, Workspace
from treehold._posix import filesystem, syscalls, workers

from support.processes import cli_json
from support.trees import make
from support.watching import watching

pytestmark = pytest.mark.skipif(
    "TREEHOLD_TEST_MACOS_STATE" not in os.environ, reason="needs scripts/as-macos"
)
_PRINT_RENAME_FUNCTION = "from treehold._posix import syscalls; print(syscalls._RENAME_FUNCTION)"


def test_directories_are_opened_without_openat2_or_o_path(root):
    make(root, {"a/b/c": b"1"})
    fd = os.open(root, os.O_RDONLY)
    try:
        assert syscalls.open_directory_beneath(fd, "a/b") == -1
    finally:
        os.close(fd)
    assert not filesystem._TRAVERSE_FLAGS & os.O_PATH
    assert LocalFileSystem(root).read("a/b/c", 0, 9) == b"1"


def test_no_lease_tells_of_a_writer(root):
    with open(root / "a", "w"):
        assert not LocalFileSystem(root).is_being_written("a")


def test_there_is_no_proc():
    with pytest.raises(FileNotFoundError), open("/proc/self/status"):
        pass


def test_the_feed_is_not_inotify(root):
    with Workspace.open(root, watch="always") as ws:
        assert "only Linux's inotify" in ws.status().mounts[0].walks_because
    assert "treehold._posix.feeds.inotify" not in sys.modules


def test_a_socket_path_has_at_most_103_bytes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        with pytest.raises(OSError, match="too long"):
            server.bind("s" * 104)
        server.bind("s" * 103)


def test_an_earlier_mtime_lowers_the_birth_time_for_good(root):
    backend = LocalFileSystem(root)
    subprocess.run(["touch", "-d", "@1000000000", root], check=True)
    assert backend.attach(None).endswith(":1000000000000000000")
    make(root, {"a": b"1"})
    assert backend.attach(None).endswith(":1000000000000000000")


def test_it_reaches_a_watcher_and_the_command_line(root):
    command = [sys.executable, "-P", "-c", _PRINT_RENAME_FUNCTION]
    assert subprocess.check_output(command) == b"renameatx_np\n"
    with watching(root):
        assert "only Linux's inotify" in cli_json(root, "status")["mounts"][0]["walks_because"]


def test_it_reaches_a_worker_which_ignores_the_environment():
    program = f"import sys; sys.path = sys.argv[1:]; {_PRINT_RENAME_FUNCTION}"
    with workers.start_worker(["-c", program, *workers.import_path()], with_output=True) as worker:
        assert worker.stdout.read() == b"renameatx_np\n"
