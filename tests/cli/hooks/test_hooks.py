"""Installing an agent's hooks, and the steps that its events make."""

import contextlib
import json
import os
import signal
import subprocess
import time

import pytest

from treehold import Workspace, store_for
from treehold._cli.hooks.tool_paths import named_files

from support.processes import cli, cli_json
from support.trees import contents, make, sh

SETTINGS = {
    "claude": ".claude/settings.local.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
GEMINI_EVENTS = {
    "UserPromptSubmit": "BeforeAgent",
    "PreToolUse": "BeforeTool",
    "PostToolUse": "AfterTool",
    "Stop": "AfterAgent",
    "SessionEnd": "SessionEnd",
}
"""Gemini's name for each event. The tests use the names that the other agents do."""


class Agent:
    """Runs the hooks that its settings name, as the real one does."""

    def __init__(self, root, name, session="one"):
        cli(root, "install", name)
        self.root = root
        self.name = name
        self.session = session
        self.hooks = json.loads((root / SETTINGS[name]).read_text())["hooks"]

    def send(self, event, **fields):
        """Run the hook for an event, check that it succeeds, and return its JSON answer."""
        if self.name == "gemini":
            event = GEMINI_EVENTS[event]
        payload = {"hook_event_name": event, "session_id": self.session, "cwd": str(self.root)} | fields
        command = self.hooks[event][-1]["hooks"][0]["command"]
        done = subprocess.run(
            command, shell=True, cwd="/", input=json.dumps(payload), capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout or "{}")

    def prompt(self, text):
        """Begin a turn."""
        assert self.send("UserPromptSubmit", prompt=text) == {}

    @contextlib.contextmanager
    def tool(self, name="Bash", **given):
        """Run the block between the two events of a tool that has this input."""
        fields = {"tool_name": name, "tool_input": given}
        if self.name != "gemini":
            fields["tool_use_id"] = os.urandom(4).hex()
        assert self.send("PreToolUse", **fields) == {}
        yield
        assert self.send("PostToolUse", **fields, tool_response="done") == {}

    def shell(self, command):
        """Run a shell command as a tool."""
        with self.tool(command=command):
            sh(self.root, command)


def watcher_of(root):
    """Return the process id of the hooks' watcher, or None if it is not listening."""
    store = store_for(root)
    return int((store / "locks/hooks").read_text()) if (store / "hooks.socket").exists() else None


@pytest.fixture(autouse=True)
def _end_the_watcher(root, _scratch_home):
    yield
    if pid := watcher_of(root):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def steps(root):
    """Return the author, label and paths of each step, newest first."""
    with Workspace.open(root) as ws:
        return [(step.author, step.label, sorted(step.changes.paths)) for step in ws.steps()][::-1]


@pytest.mark.parametrize("name", SETTINGS)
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
        """Run the block between the two events of a tool that has this input."""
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
    assert named_files(given, str(root), str(root)) == [root / "sub/a b.log"]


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


def test_a_killed_watcher_is_replaced_and_an_idle_one_exits(root, monkeypatch):
    agent = Agent(root, "claude")
    agent.prompt("first")
    agent.shell("echo 1 > a")
    os.kill(watcher_of(root), signal.SIGKILL)
    monkeypatch.setenv("TREEHOLD_HOOK_IDLE", "2")
    time.sleep(0.2)
    agent.shell("echo 2 > b")
    assert steps(root)[0][1:] == ("first", ["a", "b"])
    deadline = time.monotonic() + 60
    while watcher_of(root):
        assert time.monotonic() < deadline
        time.sleep(0.1)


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


def test_installing_keeps_what_is_there_can_be_repeated_and_removed(root):
    theirs = {"model": "é", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}}
    original = json.dumps(theirs, indent=4, ensure_ascii=False).encode() + b"\n"
    make(root, {SETTINGS["claude"]: original})
    assert cli_json(root, "install", "claude")["changed"]
    assert not cli_json(root, "install", "claude")["changed"]
    settings = json.loads((root / SETTINGS["claude"]).read_text())
    assert settings["model"] == "é"
    assert len(settings["hooks"]["Stop"]) == 2
    cli(root, "install", "claude", "--remove")
    assert (root / SETTINGS["claude"]).read_bytes() == original


def test_a_person_s_own_hooks_stay_where_they_are(root):
    theirs = [{"hooks": [{"command": "make lint && treehold hook gemini"}]}, {"hooks": 5}]
    make(root, {SETTINGS["gemini"]: b'{"hooks": {"enabled": true}}'})
    cli(root, "install", "gemini")
    path = root / SETTINGS["gemini"]
    settings = json.loads(path.read_text())
    settings["hooks"]["AfterAgent"] += theirs
    path.write_text(json.dumps(settings))
    assert not cli_json(root, "install", "gemini")["changed"]
    cli(root, "install", "gemini", "--remove")
    assert json.loads(path.read_text()) == {"hooks": {"enabled": True, "AfterAgent": theirs}}


@pytest.mark.parametrize(
    "text", [b'{ // mine\n"a": 1}', b'{"a": 1, "a": 2}', b'{"a": 1e999}', b'{"hooks": {"BeforeTool": "x"}}']
)
def test_settings_that_cannot_be_kept_whole_are_left_alone(root, text):
    make(root, {SETTINGS["gemini"]: text})
    assert b"left alone" in cli(root, "install", "gemini", status=1).stderr
    assert (root / SETTINGS["gemini"]).read_bytes() == text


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
