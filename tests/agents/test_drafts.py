"""Turns inside a draft's checkout, and the hooks that make drafts in place of worktrees."""

import json
import subprocess
from pathlib import Path

import pytest

from treehold import Workspace

from support.agents import Agent, settings_path, steps
from support.processes import cli, cli_json
from support.trees import commit_all, make


@pytest.fixture(autouse=True)
def _files(root):
    make(root, {"a.txt": b"one\n", "b.txt": b"two\n"})
    commit_all(root)


def agent_in_a_draft(root, name="work"):
    agent = Agent(root, "claude", session=name)
    cli(root, "draft", "new", name)
    directory = Path(cli_json(root, "draft path", name)["directory"])
    agent.fields["cwd"] = str(directory)
    return agent, directory


def draft_steps(root, name="work"):
    with Workspace.open(root) as ws:
        return [(step.author, step.label, step.changes.paths) for step in ws.resume(name).steps()]


def send_worktree_event(root, event, **fields):
    (group,) = json.loads((root / settings_path("claude")).read_text())["hooks"][event]
    payload = json.dumps({"hook_event_name": event, "cwd": str(root), **fields})
    command = group["hooks"][0]["command"]
    return subprocess.run(command, shell=True, cwd=root, input=payload, capture_output=True, text=True)


def test_turns_at_once_in_the_parent_and_in_two_drafts_stay_apart(root):
    first, one = agent_in_a_draft(root, "first")
    second, two = agent_in_a_draft(root, "second")
    parent = Agent(root, "claude", session="parent")
    for agent in (first, second, parent):
        agent.prompt("Work")
    with first.tool(command="x"), second.tool(command="y"), parent.tool(command="z"):
        (one / "a.txt").unlink()
        (two / "b.txt").unlink()
        (root / "new.txt").touch()
    assert draft_steps(root, "first") == [("claude:first", "Work", ["a.txt"])]
    assert draft_steps(root, "second") == [("claude:second", "Work", ["b.txt"])]
    assert steps(root) == [("claude:parent", "Work", ["new.txt"])]


def test_the_model_is_told_of_an_undo_in_its_draft(root):
    agent, directory = agent_in_a_draft(root)
    agent.turn("Remove it", "rm b.txt")
    cli(directory, "undo")
    assert (directory / "b.txt").read_text() == "two\n"
    assert '"b.txt"' in agent.prompt("Go on")
    assert cli_json(directory, "status")["skipped"] == []


def test_an_edit_across_the_border_is_recorded_where_it_lands(root):
    agent, directory = agent_in_a_draft(root)
    agent.prompt("Reach out")
    with agent.tool("Write", file_path=str(root / "a.txt")):
        (root / "a.txt").write_text("from the draft\n")
    parent = Agent(root, "claude", session="parent")
    parent.turn("Reach in", f"cd {directory} && rm b.txt")
    assert ("claude:work", "Reach out", ["a.txt"]) in steps(root)
    assert ("claude:parent", "Reach in", ["b.txt"]) in draft_steps(root)


def test_an_agent_that_goes_on_after_its_draft_has_ended_is_warned(root):
    agent, directory = agent_in_a_draft(root)
    agent.prompt("Finish")
    with agent.tool(command="treehold draft commit"):
        (directory / "b.txt").unlink()
        cli(directory, "draft", "commit")
    (commit, *_) = cli_json(root, "log")["steps"]
    assert [step["label"] for step in commit["draft_steps"]] == ["Finish"]
    assert "committed or discarded" in agent.send("UserPromptSubmit", prompt="More")["systemMessage"]
    agent.fields["cwd"] = str(root)
    agent.turn("Back home", "rm a.txt")
    assert steps(root)[0] == ("claude:work", "Back home", ["a.txt"])


def test_a_checkout_that_lacks_an_agents_hooks_says_so(root):
    cli(root, "draft", "new", "early")
    cli(root, "install", "claude")
    cli(root, "draft", "new", "late")
    early, late = (cli(root, "draft", "path", name) for name in ("early", "late"))
    assert b"Claude Code will not be recorded" in early.stderr
    assert late.stderr == b""
    verdicts = [cli_json(done.stdout.strip(), "doctor", status=None)["ok"] for done in (early, late)]
    assert verdicts == [False, True]


def test_removing_a_worktree_discards_only_a_draft_that_holds_nothing(root):
    cli(root, "install", "claude", "--worktrees")
    paths = {name: send_worktree_event(root, "WorktreeCreate", name=name).stdout.strip() for name in "ab"}
    Path(paths["b"], "new.txt").write_text("work\n")
    for path in paths.values():
        assert send_worktree_event(root, "WorktreeRemove", worktree_path=path).returncode == 0
    assert [draft["name"] for draft in cli_json(root, "draft list")["drafts"]] == ["b"]
    assert send_worktree_event(root, "WorktreeCreate", name="b").stdout.strip() == paths["b"]
    assert send_worktree_event(root, "WorktreeCreate").returncode == 1


def test_the_worktree_hooks_are_opt_in_and_come_out_alone(root):
    settings = root / settings_path("claude")
    cli(root, "install", "claude")
    plain = settings.read_text()
    assert "Worktree" not in plain
    cli(root, "install", "claude", "--worktrees")
    cli(root, "install", "claude")
    assert "WorktreeCreate" in settings.read_text()
    cli(root, "install", "claude", "--worktrees", "--remove")
    assert settings.read_text() == plain
    cli(root, "install", "claude", "--worktrees")
    cli(root, "install", "claude", "--remove")
    assert json.loads(settings.read_text()) == {}


def test_another_worktree_hook_or_another_agent_is_refused(root):
    theirs = json.dumps({"hooks": {"WorktreeCreate": [{"hooks": [{"type": "command", "command": "mine"}]}]}})
    make(root, {settings_path("claude"): theirs.encode()})
    assert b"WorktreeCreate hook already" in cli(root, "install", "claude", "--worktrees", status=1).stderr
    assert (root / settings_path("claude")).read_text() == theirs
    assert b"Only Claude Code" in cli(root, "install", "codex", "--worktrees", status=2).stderr
