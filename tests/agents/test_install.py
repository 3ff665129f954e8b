"""Installing an agent's hooks and its undo command."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from treehold import store_for
from treehold._agents.adapters import NAMES

from support.agents import Agent, settings_path, steps
from support.processes import cli, cli_json
from support.trees import contents, make


def test_installing_keeps_what_is_there_can_be_repeated_and_removed(root):
    theirs = {"model": "é", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}}
    original = json.dumps(theirs, indent=4, ensure_ascii=False).encode() + b"\n"
    make(root, {settings_path("claude"): original})
    assert cli_json(root, "install", "claude")["changed"]
    assert not cli_json(root, "install", "claude")["changed"]
    settings = json.loads((root / settings_path("claude")).read_text())
    assert settings["model"] == "é"
    assert len(settings["hooks"]["Stop"]) == 2
    cli(root, "install", "claude", "--remove")
    assert (root / settings_path("claude")).read_bytes() == original


def test_a_person_s_own_hooks_stay_where_they_are(root):
    theirs = [{"hooks": [{"command": "make lint && treehold hook gemini"}]}, {"hooks": 5}]
    make(root, {settings_path("gemini"): b'{"hooks": {"enabled": true}}'})
    cli(root, "install", "gemini")
    path = root / settings_path("gemini")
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
    make(root, {settings_path("gemini"): text})
    assert b"left alone" in cli(root, "install", "gemini", status=1).stderr
    assert (root / settings_path("gemini")).read_bytes() == text


@pytest.mark.sampled
@pytest.mark.parametrize("name", NAMES)
def test_what_is_installed_names_nothing_of_this_machine_and_is_removed_whole(root, tmp_path, name):
    cli(root, "install", name)
    installed = b"".join(contents(root).values())
    assert b"treehold hook" in installed
    assert b"treehold undo" in installed
    for private in (tmp_path, sys.prefix, Path.home()):
        assert os.fsencode(private) not in installed
    assert not cli_json(root, "install", name)["changed"]
    cli(root, "install", name, "--remove")
    assert b"treehold" not in b"".join(contents(root).values())


def test_hooks_of_the_first_release_work_and_are_replaced(root):
    command = shlex.join([sys.executable, "-P", "-m", "treehold", "-C", str(root), "hook", "claude"])
    events = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")
    released = {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}] for event in events}}
    agent = Agent(root, "claude")
    agent.settings = released
    make(root, {settings_path("claude"): json.dumps(released).encode()})
    agent.turn("go", "echo 1 > a")
    assert steps(root) == [("claude:one", "go", ["a"])]
    assert b"of an older kind" in cli(root, "doctor").stdout
    cli(root, "install", "claude")
    assert sys.executable not in (root / settings_path("claude")).read_text()
    assert b"of an older kind" not in cli(root, "doctor").stdout


def test_the_hooks_and_the_launcher_of_release_0_2_work(root, tmp_path):
    released = Path(__file__).parents[1] / "released/hooks_0.2"
    agent = Agent(root, "claude")
    agent.settings = json.loads((released / "claude.json").read_text())
    launcher = (released / "launcher").read_text().replace("PYTHON", shlex.quote(sys.executable))
    (tmp_path / "data/bin/treehold").write_text(launcher)
    agent.turn("go", "echo 1 > a")
    assert steps(root) == [("claude:one", "go", ["a"])]


@pytest.mark.parametrize("name", ["claude", "gemini", "copilot"])
def test_a_teammate_without_treehold_is_warned_and_never_blocked(root, tmp_path, name):
    hooks = Agent(root, name).settings["hooks"]
    warnings = 0
    for (entry,) in hooks.values():
        command = entry.get("hooks", [entry])[0]["command"]
        environment = {
            "PATH": str(tmp_path / "nothing"),
            "HOME": str(tmp_path / "nobody"),
            "TREEHOLD_HOME": "/none",
        }
        done = subprocess.run(
            command, shell=True, env=environment, capture_output=True, input=b"{}", check=True
        )
        warnings += any("unprotected" in str(json.loads(line)) for line in done.stdout.splitlines())
    assert warnings == 1


def test_a_command_of_the_person_s_own_is_left_alone(root):
    path = ".claude/commands/treehold-undo.md"
    make(root, {path: b"Mine.\n"})
    assert b"No undo command was added" in cli(root, "install", "claude").stdout
    cli(root, "install", "claude", "--remove")
    assert (root / path).read_bytes() == b"Mine.\n"


def test_a_plugin_of_the_person_s_own_is_left_alone(root):
    make(root, {settings_path("pi"): b"// Mine.\n"})
    assert b"left alone" in cli(root, "install", "pi", status=1).stderr
    assert contents(root) == {settings_path("pi"): b"// Mine.\n"}


@pytest.mark.sampled
@pytest.mark.parametrize("name", NAMES)
def test_a_global_installation_leaves_the_project_alone_and_gives_the_home_no_store(root, name):
    path = Path(cli_json(root, "install", name, "--global")["path"])
    assert path.is_relative_to(Path.home())
    assert "treehold hook" in path.read_text()
    assert contents(root) == {}
    assert not store_for(Path.home()).exists()
    cli(root, "install", name, "--global", "--remove")
    assert b"treehold hook" not in b"".join(contents(Path.home()).values())


def test_global_settings_that_are_linked_into_dotfiles_stay_linked(root):
    make(Path.home(), {"dotfiles/claude.json": (b'{"model": "mine"}\n', 0o600)})
    (Path.home() / ".claude").mkdir()
    link = Path.home() / ".claude/settings.json"
    link.symlink_to("../dotfiles/claude.json")
    cli(root, "install", "claude", "--global")
    assert link.is_symlink()
    assert link.stat().st_mode & 0o777 == 0o600
    assert json.loads(link.read_text()).keys() == {"model", "hooks"}


def test_without_a_name_the_agents_that_are_present_are_found(root, tmp_path, monkeypatch):
    make(tmp_path, {"bin/codex": (b"#!/bin/sh\n", 0o755)})
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    assert b"no agent was found" in cli(root, "install", status=1).stderr
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (Path.home() / ".pi/agent").mkdir(parents=True)
    assert [result["agent"] for result in cli_json(root, "install")["agents"]] == ["codex", "pi"]


def test_settings_that_are_refused_do_not_keep_the_other_agents_from_their_hooks(root, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    for directory in (".claude", ".gemini", ".qwen"):
        (Path.home() / directory).mkdir()
    refused = {settings_path("claude"): "{}".encode("utf-16"), settings_path("gemini"): b"// Mine.\n{}"}
    make(root, refused)
    stderr = cli(root, "install", status=1).stderr.decode()
    assert "utf-16" in stderr
    assert all(path in stderr for path in refused)
    assert {path: contents(root)[path] for path in refused} == refused
    assert b"hook qwen" in contents(root)[settings_path("qwen")]


def test_a_byte_order_mark_and_line_endings_are_kept(root):
    original = b'\xef\xbb\xbf{\r\n\t"a": 1\r\n}\r\n'
    make(root, {settings_path("claude"): original})
    cli(root, "install", "claude")
    assert cli_json(root, "doctor")["ok"]
    cli(root, "install", "claude", "--remove")
    assert contents(root)[settings_path("claude")] == original
