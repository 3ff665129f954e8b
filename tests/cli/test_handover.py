"""Commands that are handed to a watcher behave as they do in a process of their own."""

import contextlib
import fcntl
import functools
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest

import treehold
from treehold import Workspace, store_for
from treehold._cli.handover import protocol
from treehold._posix.locks import FileLocks
from treehold._posix.socket_server import Listener
from treehold._posix.sockets import connect
from treehold._store.location import likely_stores

from support.agents import Agent, end_watchers, steps
from support.processes import cli, cli_json, modules_loaded_by, wait_until
from support.watching import PATIENCE, in_background, watching

BY_ITSELF = [sys.executable, "-P", "-c", "from treehold._cli.main import main; main()"]
_THIN = """
import sys
sys.modules["sqlite3"] = None
from treehold._cli.handover import client
client._READY_SECONDS = client._READING_SILENCE_SECONDS = 120
from treehold._cli.entry import main
main()
"""
HANDED_OVER = [sys.executable, "-P", "-c", _THIN]
"""This program cannot open a store, so it fails unless it hands its command over. It waits for a busy machine."""


def run(program, directory, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
    done = subprocess.run([*program, *arguments], cwd=directory, **options)
    return done.returncode, done.stdout, done.stderr


def run_on_terminal(program, directory, *arguments, lines, **variables):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", lines, 61, 0, 0))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    environment = os.environ | {"TERM": "xterm"} | variables
    with subprocess.Popen([*program, *arguments], cwd=directory, env=environment, **streams) as process:
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):  # This is how Linux reports that the other end has closed.
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    return process.returncode, output


def start_runner(root):
    wait_until(lambda: run(HANDED_OVER, root, "log")[0] == 0)


def runner_of(watcher):
    if not shutil.which("pgrep"):
        pytest.skip("pgrep is not installed")
    return int(subprocess.check_output(["pgrep", "-P", str(watcher.process.pid), "-f", "handover.runner"]))


def labels(root):
    with Workspace.open(root) as ws:
        return [checkpoint.label for checkpoint in ws.checkpoints() if checkpoint.label]


@pytest.fixture
def project(root):
    (root / "src").mkdir()
    (root / "src/a.txt").write_text("old\n")
    with Workspace.open(root) as ws:
        ws.checkpoint()
        ws.write_text("src/a.txt", "".join(f"café \x1b[2J {number}\n" for number in range(30)))
    return root


@pytest.fixture
def watcher(project):
    with watching(project) as watcher:
        start_runner(project)
        yield watcher


def test_output_and_status_are_the_same_in_pipes(project, watcher):
    cases = [
        (project, ["diff"], {}),
        (project, ["diff", "c99", "--json"], {}),
        (project, ["grep", "absent"], {}),
        (project, ["grep", "-E", "("], {}),
        (project, ["log", "--no-such-option"], {}),
        (project, ["log", "--json"], {}),
        (project / "src", ["grep", "café", "a.txt"], {}),
        (project.parent, ["-C", project.name, "diff", "--stat", "--", "src"], {}),
        (project, ["diff", "é"], {"PYTHONIOENCODING": "ascii"}),
    ]
    statuses = set()
    for directory, arguments, variables in cases:
        expected = run(BY_ITSELF, directory, *arguments, env=os.environ | variables)
        assert run(HANDED_OVER, directory, *arguments, env=os.environ | variables) == expected
        statuses.add(expected[0])
    assert statuses == {0, 1, 2}


def test_colour_and_paging_are_the_same_on_a_terminal(project, watcher):
    def output(**options):
        expected = run_on_terminal(BY_ITSELF, project, "diff", **options)
        assert run_on_terminal(HANDED_OVER, project, "diff", **options) == expected
        return expected[1]

    assert b"\x1b[32m+caf" in output(lines=100, PAGER="sed s/^/paged:/")
    assert b"\x1b" not in output(lines=100, NO_COLOR="1")
    assert b"paged:\x1b[32m+caf" in output(lines=10, PAGER="sed s/^/paged:/")


def test_each_command_reads_the_configuration_anew(project, watcher):
    assert run(HANDED_OVER, project, "status") == run(BY_ITSELF, project, "status")
    (project / "treehold.toml").write_text("max_file_size = 12345\n")
    assert b"12345" in run(HANDED_OVER, project, "status")[1]


def test_a_checkpoint_holds_the_edit_made_just_before(project, watcher):
    (project / "new.txt").write_text("new")
    assert run(HANDED_OVER, project, "checkpoint", "mine")[0] == 0
    assert labels(project) == ["mine"]
    assert cli(project, "show", "mine", "new.txt").stdout == b"new"


def test_a_closed_pipe_ends_the_client_quietly(project, watcher):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        assert run(HANDED_OVER, project, "diff", stdout=closed) == (141, None, b"")


def test_the_client_imports_next_to_nothing(project, watcher):
    loaded = set()

    def is_handed_over():
        nonlocal loaded
        loaded = modules_loaded_by(project, "status")
        return "sqlite3" not in loaded

    wait_until(is_handed_over)
    assert loaded.isdisjoint({"re", "typing", "json", "click", "platformdirs"})
    assert len(loaded) <= 28, sorted(loaded)


def test_the_client_looks_where_the_store_is_by_default(root, tmp_path, monkeypatch):
    monkeypatch.delenv("TREEHOLD_HOME")
    assert str(store_for(root)) in likely_stores(str(root))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg"))
    assert str(store_for(root)) in likely_stores(str(root))


def test_a_stuck_runner_never_runs_what_its_client_has_done_itself(project, watcher):
    runner = runner_of(watcher)
    os.kill(runner, signal.SIGSTOP)
    try:
        cli(project, "checkpoint", "once")
    finally:
        os.kill(runner, signal.SIGCONT)
    start_runner(project)  # It has got past the request that was left waiting.
    assert len(cli_json(project, "log")["checkpoints"]) == 2
    assert labels(project) == ["once"]


def test_a_killed_runner_is_replaced_and_the_runner_ends_with_its_watcher(project, watcher):
    os.kill(runner_of(watcher), signal.SIGKILL)
    start_runner(project)
    watcher.process.kill()

    def is_refused():
        try:
            connect(str(store_for(project) / protocol.SOCKET_NAME), timeout=1).close()
        except ConnectionRefusedError:
            return True
        except OSError:
            pass  # The queue of clients is full.
        return False

    wait_until(is_refused)
    assert b"src/a.txt" in cli(project, "diff").stdout


def test_another_installation_and_another_root_are_refused(project, watcher, tmp_path):
    shutil.copytree(Path(treehold.__file__).parent, tmp_path / "other/treehold")
    other = [*HANDED_OVER[:-1], f"import sys; sys.path.insert(0, {str(tmp_path / 'other')!r}){_THIN}"]
    assert b"ModuleNotFoundError" in run(other, project, "log")[2]
    assert b"ModuleNotFoundError" in run(HANDED_OVER, project, "-C", "src", "status")[2]


@pytest.mark.parametrize("command", ["checkpoint", "diff"])
def test_only_a_command_that_reads_is_run_again_when_the_runner_dies(project, command):
    def die_after_go():
        with listener.accept(timeout=PATIENCE) as connection:
            connection.receive_frame()
            connection.receive_frame()
            connection.send_frame(protocol.READY)
            assert connection.receive_frame() == protocol.GO

    program = [*HANDED_OVER[:-1], _THIN.replace('sys.modules["sqlite3"] = None', "")]
    listener = Listener(str(store_for(project) / protocol.SOCKET_NAME))
    with contextlib.closing(listener), in_background(die_after_go):
        status, output, _ = run(program, project, command, "--json")
    if command == "diff":
        assert (status, output) == run(BY_ITSELF, project, "diff", "--json")[:2]
    else:
        assert status == 1
        assert "may or may not" in json.dumps(json.loads(output))
        assert len(cli_json(project, "log")["checkpoints"]) == 1


def is_busy(root):
    """Return whether the runner leaves a client waiting. If it is free, it hangs up on a stranger at once."""
    with connect(str(store_for(root) / protocol.SOCKET_NAME), timeout=1) as connection:
        with pytest.raises(OSError) as raised:
            connection.send_frame(b"stranger")
            connection.receive_frame()
        return raised.type is TimeoutError


@pytest.mark.slow
def test_a_slow_command_holds_up_no_hook_and_stops_with_its_client(root):
    agent = Agent(root, "claude")
    try:
        agent.turn("first", "echo 1 > one")
        start_runner(root)
        cli(root, "run", "--draft", "held", "--", "true")
        # A search of a draft's checkout waits for the draft's lock, which no hook in the root needs.
        draft_lock = FileLocks(str(store_for(root) / "locks")).hold("draft-1")
        command = [*HANDED_OVER, "grep", "--draft", "held", "needle"]
        # A shell has its background jobs ignore SIGINT, and the tests may be one.
        heed_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with (
            draft_lock,
            subprocess.Popen(command, cwd=root, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as slow,
        ):
            try:
                wait_until(lambda: is_busy(root))
                agent.turn("second", "echo 2 > two")
                assert b"second" in cli(root, "log").stdout
                assert slow.poll() is None
            finally:
                slow.send_signal(signal.SIGINT)
            assert b"interrupted" in slow.stderr.read()
        assert slow.returncode == 130
        start_runner(root)
        assert [paths for _, _, paths in steps(root)] == [["two"], ["one"]]
    finally:
        end_watchers(store_for(root).parent)
