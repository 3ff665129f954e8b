"""The steps that an agent's events make, and the life of the watcher that handles them."""

import io
import json
import os
import signal
import subprocess
import sys

import pytest

from treehold._agents import client
from treehold._agents.tool_paths import named_paths

from support.agents import Agent, steps, watcher_of
from support.processes import cli, wait_until
from support.trees import contents, make


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "qwen", "copilot"])
def test_a_turn_is_one_step_without_what_the_person_typed(root, name):
    make(root, {"a": b"1\n", "b": b"2\n", "notes": b"mine\n"})
    agent = Agent(root, name)
    before = contents(root)
    agent.prompt("tidy up")
    agent.shell("rm a")
    (root / "notes").write_text("typed\n")
    with agent.tool("Read", file_path="b"):
        (root / "more").write_text("typed\n")
    agent.shell("echo 3 > b; echo new > c")
    agent.send("Stop")
    assert steps(root)[0] == (f"{name}:one", "tidy up", ["a", "b", "c"])
    cli(root, "undo")
    assert contents(root) == before | {"notes": b"typed\n", "more": b"typed\n"}


@pytest.mark.sampled
@pytest.mark.parametrize(
    "given",
    [
        {"file_path": "build/out"},
        {"command": "echo x > 'build/out'"},
        {"command": "*** Begin Patch\n*** Update File: build/out\n*** End Patch"},
    ],
)
def test_a_named_file_is_saved_though_it_is_ignored(root, given):
    make(root, {".gitignore": b"build/\n", "build/out": b"precious"})
    agent = Agent(root, "claude")
    agent.prompt("go")
    with agent.tool("Write", **given):
        (root / "build/out").write_text("x")
    agent.send("Stop")
    cli(root, "undo")
    assert (root / "build/out").read_text() == "precious"


def test_the_next_prompt_closes_an_interrupted_turn(root):
    agent = Agent(root, "claude")
    agent.prompt("first")
    agent.shell("echo 1 > a")
    agent.send("PreToolUse", tool_name="Bash", tool_input={}, tool_use_id="never ends")
    (root / "half").write_text("1")
    agent.prompt("second")
    agent.shell("echo 2 > b")
    agent.send("Stop")
    assert [step[1:] for step in steps(root)[:2]] == [("second", ["b"]), ("first", ["a", "half"])]


@pytest.mark.parametrize(
    "given",
    [
        {"source": "sub/a b.log"},
        {"paths": ["~/sub/a b.log"]},
        {"command": "rm sub/a\\ b.log"},
        {"command": "rm sub/'a b'.log"},
        {"command": "cd sub && rm 'a b.log'"},
        {"command": "rm *.log", "dir_path": "sub"},
        {"command": "bash -c 'rm sub/*.log'"},
        {"command": "echo " + "x" * 30_000 + " > 'sub/a b.log'"},
        {"file_path": "\ud800", "path": "x/" * 9000, "other": "\0", "cmd": ["rm", "sub/a b.log", 1]},
    ],
)
def test_a_file_is_found_however_a_tool_names_it(root, monkeypatch, given):
    make(root, {"sub/a b.log": b""})
    monkeypatch.setenv("HOME", str(root))
    assert set(named_paths(given, str(root)).files) == {str(root / "sub/a b.log")}


def test_a_conversation_that_ends_in_a_tool_records_no_more(root):
    agent = Agent(root, "claude")
    agent.send("PreToolUse", tool_name="Bash", tool_input={}, tool_use_id="refused")
    agent.send("SessionEnd")
    (root / "notes").write_text("typed")
    assert not any("notes" in paths for _, _, paths in steps(root))


def test_a_turn_whose_interruption_is_reported_can_be_undone(root):
    agent = Agent(root, "codex")
    agent.send("PreToolUse", tool_name="Bash", tool_input={}, tool_use_id="interrupted")
    (root / "half").write_text("1")
    agent.send("Interrupt")
    (root / "notes").write_text("typed")
    cli(root, "undo")
    assert (root / "notes").exists()
    assert not (root / "half").exists()


def test_two_conversations_have_their_own_steps(root):
    one = Agent(root, "claude")
    two = Agent(root, "claude", "two")
    one.prompt("1")
    two.prompt("2")
    one.shell("echo 1 > a")
    two.shell("echo 2 > b")
    one.shell("echo 3 > c")
    one.send("Stop")
    two.send("Stop")
    assert set(map(str, steps(root)[:2])) == {"('claude:one', '1', ['a', 'c'])", "('claude:two', '2', ['b'])"}


@pytest.mark.slow
def test_a_killed_watcher_is_replaced_and_an_idle_one_exits(root, monkeypatch):
    agent = Agent(root, "claude")
    agent.prompt("first")
    agent.shell("echo 1 > a")
    os.kill(watcher_of(root), signal.SIGKILL)
    monkeypatch.setenv("TREEHOLD_HOOK_IDLE", "2")
    agent.shell("echo 2 > b")
    assert steps(root)[0][1:] == ("first", ["a", "b"])
    wait_until(lambda: watcher_of(root) is None)


def test_a_second_watcher_leaves_the_first_ones_process_id(root):
    Agent(root, "claude").prompt("first")
    first = watcher_of(root)
    cli(root, "hook", "--serve")
    assert watcher_of(root) == first


def test_it_says_when_a_turn_is_unprotected(root, monkeypatch):
    agent = Agent(root, "claude")
    agent.prompt("go")
    os.kill(watcher_of(root), signal.SIGSTOP)
    monkeypatch.setenv("TREEHOLD_HOOK_WAIT", "0.1")
    assert "unprotected" in agent.send("PreToolUse", tool_name="Bash", tool_input={})["systemMessage"]


@pytest.mark.parametrize("payload", [b"", b"[]", b"\xff"])
def test_it_never_vetoes(root, payload):
    assert json.loads(cli(root, "hook", "claude", input=payload).stdout).keys() == {"systemMessage"}


def test_a_turn_that_destroys_ignored_data_is_undone(root):
    make(root, {".gitignore": b"uploads/\n*.db\n", "uploads/deep/p.jpg": b"\0p", "app.db": b"\0rows"})
    make(root, {"reset.sh": b"rm -r uploads/*; : > app.db\n"})
    agent = Agent(root, "claude")
    agent.prompt("work")
    agent.shell("echo ok > work.txt")
    agent.send("Stop")
    before = contents(root)
    agent.prompt("reset")
    agent.shell("sh reset.sh")
    make(root, {"uploads/mine": b"typed"})
    agent.shell("true")
    agent.send("Stop")
    cli(root, "undo")
    assert contents(root) == before | {"uploads/mine": b"typed"}


def test_the_client_imports_nothing_slow():
    script = "import sys, treehold._agents.client; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {"click", "dataclasses", "msgspec", "sqlite3", "treehold._api"}.isdisjoint(loaded)


@pytest.mark.sampled
@pytest.mark.parametrize("is_replaced_meanwhile", [False, True])
def test_a_watcher_that_is_killed_during_a_tool_is_reported_when_the_tool_ends(root, is_replaced_meanwhile):
    make(root, {"a": b"a"})
    agent = Agent(root, "claude")
    agent.prompt("go")
    tool = {"tool_name": "Bash", "tool_input": {"command": "sh clean.sh"}, "tool_use_id": "1"}
    agent.send("PreToolUse", **tool)
    (root / "a").unlink()
    os.kill(watcher_of(root), signal.SIGKILL)
    if is_replaced_meanwhile:
        Agent(root, "claude", "other").prompt("hello")
    assert "the watcher ended while a tool was running" in agent.send("PostToolUse", **tool)["systemMessage"]
    make(root, {"typed": b"mine"})
    cli(root, "checkpoint")
    assert steps(root) == [("claude:one", "go", ["a"])]


def test_a_watcher_that_dies_of_an_event_is_reported(root, monkeypatch, capsys):
    Agent(root, "claude").prompt("go")
    monkeypatch.setattr(client, "_exchange", lambda connection, event: connection.__exit__(None, None, None))
    monkeypatch.setattr(client, "_dismiss_watcher", lambda store: None)
    payload = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": str(root), "tool_name": "Bash"}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(payload).encode())))
    client.run(None, "claude")
    assert "gave no answer" in json.loads(capsys.readouterr().out)["systemMessage"]


def test_a_long_prompt_is_kept_and_a_cut_is_marked(root):
    agent = Agent(root, "claude")
    long_prompt = "Please tidy this up. " * 50 + "Keep the tests."
    agent.turn(long_prompt, "echo 1 > a")
    assert long_prompt in cli(root, "show", "s2").stdout.decode()
    agent.turn("x" * 5000, "echo 2 > a")
    assert steps(root)[0][1] == "x" * 2000 + "..."
    assert f"s3 ({'x' * 200}...)" in cli(root, "undo").stdout.decode()
