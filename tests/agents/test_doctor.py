"""`treehold doctor`, and what `status`, `log` and `undo` say about work that was not recorded."""

import json
import os
import signal
import sqlite3

import pytest

from treehold import store_for

from support.agents import Agent, settings_path, watcher_of
from support.processes import cli, cli_json
from support.trees import commit_all, contents, git, make


def problems(root):
    """Return the problems by their subjects, after checking that each has a fix."""
    done = cli(root, "doctor", "--json", status=None)
    found = {
        check["subject"]: check for check in json.loads(done.stdout)["checks"] if check["level"] == "problem"
    }
    assert done.returncode == (1 if found else 0)
    assert all(check["fix"] for check in found.values())
    return found


def test_a_directory_without_hooks_has_a_problem_and_gets_no_store(root):
    assert "treehold install" in problems(root)["agents"]["fix"]
    assert not store_for(root).exists()


def test_a_recorded_agent_is_no_problem(root):
    make(root, {".gitignore": b"node_modules/\n", "node_modules/x": b"x"})
    Agent(root, "claude").turn("go", "echo 1 > a")
    assert problems(root) == {}
    report = cli(root, "doctor").stdout.decode()
    assert "last event" in report
    assert "not protected (rebuildable): node_modules" in report
    assert "Agents: claude (last event" in cli(root, "status").stdout.decode()


def test_hooks_that_codex_has_not_trusted_are_a_problem(root):
    cli(root, "install", "codex")
    assert "/hooks" in problems(root)["codex"]["fix"]
    assert "codex is NOT recorded" in cli_json(root, "status")["agents"]


def test_a_hook_command_that_does_not_run_is_a_problem(root):
    cli(root, "install", "claude")
    launcher = store_for(root).parent.parent / "bin/treehold"
    launcher.write_text("#!/bin/sh\nexec /gone/python\n")
    assert "/gone/python" in problems(root)["claude"]["text"]
    cli(root, "install", "claude")
    assert problems(root) == {}


def test_a_program_that_the_settings_name_is_never_run(root):
    hook = {"hooks": [{"type": "command", "command": f"{root}/python -P -m treehold hook claude"}]}
    events = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")
    make(root, {settings_path("claude"): json.dumps({"hooks": dict.fromkeys(events, (hook,))}).encode()})
    assert "is not there" in problems(root)["claude"]["text"]
    make(root, {"python": (f"#!/bin/sh\ntouch {root}/ran\n".encode(), 0o755)})
    problems(root)
    assert not (root / "ran").exists()


def test_hooks_that_are_turned_off_are_a_problem(root):
    make(root, {".claude/settings.json": b'{"disableAllHooks": true}'})
    cli(root, "install", "claude")
    assert "turns all its hooks off" in problems(root)["claude"]["text"]


@pytest.mark.slow
def test_a_stuck_watcher_is_a_problem(root):
    Agent(root, "claude").prompt("go")
    os.kill(watcher_of(root), signal.SIGSTOP)
    assert str(watcher_of(root)) in problems(root)["watcher"]["fix"]


def test_a_damaged_store_and_a_broken_configuration_are_problems(root):
    make(root, {"a": b"a"})
    cli(root, "install", "claude")
    cli(root, "checkpoint")
    with sqlite3.connect(store_for(root) / "store.db") as database:
        database.execute("DELETE FROM objects")
    database.close()
    make(root, {"treehold.toml": b"not toml"})
    assert problems(root).keys() == {"store", "treehold.toml"}


def test_undo_without_a_recorded_turn_points_to_doctor_and_keeps_the_hooks(root):
    assert b"treehold doctor" in cli(root, "undo", status=1).stderr
    cli(root, "install", "codex")
    make(root, {"a": b"by an agent whose hooks did not run"})
    before = contents(root)
    stderr = cli(root, "undo", status=1).stderr
    assert b"No turn of an agent has been recorded" in stderr
    assert b"treehold doctor" in stderr
    assert contents(root) == before


def test_undo_and_log_mention_newer_changes_outside_any_step(root):
    make(root, {"older": b"1"})
    cli(root, "checkpoint")
    make(root, {"older": b"2"})
    cli(root, "run", "--", "sh", "-c", "echo 1 > a")
    make(root, {"newer": b"1", "passing": b"1"})
    cli(root, "checkpoint")
    (root / "passing").unlink()
    make(root, {"newest": b"1"})
    assert b"Kept what changed after s1, outside any step: newer, newest\n" in cli(root, "undo").stdout
    assert b"outside any step: older" in cli(root, "log").stdout


def test_undo_of_a_step_by_its_id_mentions_newer_changes_too(root):
    cli(root, "run", "--", "sh", "-c", "echo 1 > a")
    make(root, {"newer": b"1"})
    assert b"outside any step: newer\n" in cli(root, "undo", "s1").stdout


@pytest.mark.parametrize(
    ("name", "place", "subjects"),
    [
        ("claude", "../other", set()),
        ("gemini", ".gemini/worktrees/w", set()),
        ("gemini", "../other", {"agents"}),
    ],
)
def test_a_worktree_has_the_hooks_that_its_agent_takes_from_the_main_one(root, name, place, subjects):
    make(root, {"a": b"a"})
    commit_all(root)
    cli(root, "install", name)
    git(root, "worktree", "add", place)
    assert problems(root / place).keys() == subjects


def test_a_directory_that_no_hook_would_record_is_a_problem(root):
    cli(root, "install", "claude", "--global")
    root.chmod(0o1777)
    assert problems(root).keys() == {"root"}


def test_an_agent_that_would_miss_its_hooks_in_a_subdirectory_is_named_there(root):
    make(root, {"d/a": b"a"})
    cli(root, "install", "gemini")
    assert b"subdirectory" not in cli(root, "doctor").stdout.replace(bytes(root), b"")
    assert (
        b"gemini: it is not recorded if it is started in this subdirectory"
        in cli(root / "d", "doctor").stdout
    )
