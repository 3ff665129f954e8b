"""`treehold watch`: its output, the command that it runs, and its answers to other processes."""

import os
import select
import signal
import stat
import subprocess

import pytest

from treehold import Workspace, store_for
from treehold._snapshot.watcher_ipc import ask_watcher

from support.filesystems import Watched
from support.processes import TREEHOLD, cli, cli_json
from support.trees import contents, make
from support.watching import PATIENCE, linux_only, watching


class PausingCommand:
    """A shell script that stops at the word PAUSE in its body, and goes on when it is told to."""

    def __init__(self, directory, body):
        for name in ("started", "go"):
            os.mkfifo(directory / name)
        self._started, self._go = (os.open(directory / name, os.O_RDWR) for name in ("started", "go"))
        self.script = f"ls > {directory}/seen; {body}"
        self.script = self.script.replace("PAUSE", f"echo > {directory}/started; read _ < {directory}/go")
        self._seen = directory / "seen"

    def wait(self):
        """Wait until the script has paused, and return the names that the root held when it started."""
        assert select.select([self._started], [], [], PATIENCE)[0]
        assert os.read(self._started, 9) == b"\n"
        return self._seen.read_text().split()

    def resume(self):
        """Let the script go on from its pause."""
        os.write(self._go, b"\n")


def test_it_prints_changes_from_the_moment_that_it_is_ready(root):
    with watching(root) as watcher:
        make(root, {"a": b"1\n"})
        assert "+1\n" in watcher.event()["changes"][0]["diff"]
        cli(root, "checkpoint", "label")
        assert watcher.event()["label"] == "label"
        assert watcher.stop() == 0


def test_text_output_and_the_ready_file(root, tmp_path):
    command = [*TREEHOLD, "watch", "--clear", "--ready-file", tmp_path / "ready"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert b"watching" in process.stderr.readline()
            make(root, {"a\x1b[2J": b"1"})
            assert process.stdout.readline() + process.stdout.readline() == b"1 added\n  added    a\\x1b[2J\n"
            assert (tmp_path / "ready").exists()
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not (tmp_path / "ready").exists()


@linux_only
def test_an_interrupt_inside_a_window_exits_0_and_reports_the_batch(root):
    with watching(root, "--debounce", 999_999) as watcher:
        make(root, {"a": b"1"})
        assert watcher.stop() == 0
        assert watcher.event()["closed"] == "interrupted"


def test_it_is_ready_only_when_the_first_run_of_the_command_has_ended(root, tmp_path):
    command = PausingCommand(tmp_path, "PAUSE")
    ready_file = tmp_path / "ready"
    with watching(root, "--exec", command.script, "--ready-file", ready_file, wait=False) as watcher:
        command.wait()
        assert not ready_file.exists()
        command.resume()
        assert watcher.event()["event"] == "ready"
        make(root, {"a": b"1"})
        assert command.wait() == ["a"]
        assert ready_file.exists()


def test_it_is_never_ready_if_it_is_stopped_during_the_first_run(root, tmp_path):
    command = PausingCommand(tmp_path, "PAUSE")
    with watching(root, "--exec", command.script, wait=False) as watcher:
        command.wait()
        assert watcher.stop() == 0
        assert watcher.event() is None


def test_it_answers_from_a_store_whose_path_is_too_long_for_a_socket(root, tmp_path, monkeypatch):
    monkeypatch.setattr("treehold._snapshot.watcher_ipc._TIMEOUT_SECONDS", PATIENCE)
    monkeypatch.setenv("TREEHOLD_HOME", str(tmp_path / "Application Support" / ("d" * 100)))
    with watching(root) as watcher:
        make(root, {"a": b"1"})
        assert watcher.paths() == ["a"]
        assert ask_watcher(str(store_for(root))) is not None


def test_the_command_runs_again_for_an_edit_made_while_it_failed(root, tmp_path):
    command = PausingCommand(tmp_path, "PAUSE; exit 7")
    with watching(root, "--exec", command.script, wait=False) as watcher:
        assert command.wait() == []
        make(root, {"meanwhile": b"1"})
        command.resume()
        assert command.wait() == ["meanwhile"]
        assert watcher.stop() == 0


@linux_only
def test_a_command_that_writes_the_same_output_again_does_not_loop(root, tmp_path):
    make(root, {"out": b"same\n"})
    command = PausingCommand(tmp_path, "rm out; PAUSE; echo same > out")
    with watching(root, "--exec", command.script, wait=False) as watcher:
        command.wait()
        cli(root, "checkpoint")  # so that the state in between has surely been seen
        command.resume()
        assert watcher.event()["event"] == "ready"
        assert watcher.event()["event"] == "checkpoint"
        make(root, {"marker": b"1"})
        assert watcher.paths() == ["marker"]
        assert command.wait() == ["marker", "out"]
        assert watcher.stop() == 0


@linux_only
@pytest.mark.parametrize("signal_number", [None, signal.SIGSTOP, signal.SIGKILL])
def test_other_processes_ask_it_and_walk_if_it_cannot_answer(root, monkeypatch, signal_number):
    monkeypatch.setattr("treehold._snapshot.watcher_ipc._TIMEOUT_SECONDS", 0.2 if signal_number else PATIENCE)
    make(root, {"d/a": b"1"})
    with watching(root, "--poll-interval", 1000) as watcher, Workspace(filesystem := Watched(root)) as ws:
        assert stat.S_IMODE((store_for(root) / "watcher.socket").stat().st_mode) == 0o600
        make(root, {"first": b"1"})
        assert watcher.paths() == ["first"]
        if signal_number:
            with ws._context.store.write_lock(), ws._context.store.locks.hold("database"):
                watcher.process.send_signal(signal_number)
                os.waitid(os.P_PID, watcher.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        make(root, {"d/a": b"2"})
        assert ws.read_bytes("d/a", at=ws.checkpoint()) == b"2"
        assert bool(filesystem.paths("scan")) == bool(signal_number)


@linux_only
def test_run_and_undo_beside_a_watcher(root):
    make(root, {".gitignore": b"deps/\n.env\n", ".env": b"K=1", "deps/x": b"1", "d/a": b"1"})
    before = contents(root)
    with watching(root):
        assert cli_json(root, "status")["mounts"][0]["walks_because"] is None
        cli(root, "run", "--", "sh", "-c", "rm -r d .env; mv deps old; echo 1 > new")
        cli(root, "undo")
    assert contents(root) == before


def test_the_help_states_the_rules(root):
    assert b"10,000" in cli(root, "watch", "--help").stdout
    assert b"take turns" in cli(root, "sync", "--help").stdout
    cli(root, "watch", "--debounce", "-1", status=2)


def test_a_ready_file_that_holds_something_is_not_removed(root, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with watching(root, "--ready-file", tmp_path / "notes") as watcher:
        assert watcher.stop() == 0
    assert (tmp_path / "notes").read_text() == "mine"


@linux_only
def test_an_interrupt_reports_a_file_that_is_still_open(root):
    with watching(root, "--debounce", 5000) as watcher, open(root / "new", "wb", buffering=0) as file:
        file.write(b"x")
        assert watcher.stop() == 0
        assert watcher.paths() == ["new"]
