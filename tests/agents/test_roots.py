"""Protection follows the agent into worktrees and clones, and never takes a root that is too wide."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from treehold import store_for

from support.agents import Agent, steps, watcher_of
from support.processes import cli
from support.trees import commit_all, contents, make, sh


@pytest.fixture
def agent(root):
    make(root, {"a": b"a\n", "d/b": b"b\n"})
    commit_all(root)
    return Agent(root, "claude")


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("git worktree add -q", "../other"),
        ("git worktree add -q", ".claude/worktrees/w"),
        ("git clone -q .", "../other"),
    ],
)
def test_a_worktree_or_a_clone_has_its_own_history(root, agent, command, place):
    sh(root, f"{command} {place}")
    other = (root / place).resolve()
    agent.prompt("work there")
    agent.fields["cwd"] = str(other / "d")
    agent.shell("rm ../a")
    agent.send("Stop")
    assert steps(other) == [("claude:one", "work there", ["a"])]
    assert steps(root) == []
    cli(other, "undo")
    assert (other / "a").exists()


def test_a_command_that_goes_to_a_worktree_is_recorded_there_and_ends_where_it_began(root, agent):
    sh(root, "git worktree add -q ../other")
    other = root.parent / "other"
    agent.prompt("go")
    command = "rm a; cd ../other && rm d/b"
    end = agent.begin("Bash", {"command": command})
    sh(root, command)
    end(cwd=str(other))
    make(root, {"typed": b"mine"})
    cli(root, "checkpoint")
    assert [steps(place) for place in (root, other)] == [
        [("claude:one", "go", ["a"])],
        [("claude:one", "go", ["d/b"])],
    ]


def test_an_edit_in_another_repository_is_recorded_there_but_a_look_makes_no_store(root, agent):
    sh(root, "git clone -q . ../other")
    other = root.parent / "other"
    agent.shell("cd ../other && ls")
    assert not store_for(other).exists()
    with agent.tool("Edit", file_path=str(other / "a")):
        (other / "a").write_text("edited")
    cli(other, "undo")
    assert (other / "a").read_text() == "a\n"


def test_a_turn_that_enters_a_nested_repository_is_still_one_undo_outside_it(root, agent):
    sh(root, "git clone -q . nested")
    agent.prompt("go")
    agent.shell("rm a")
    agent.fields["cwd"] = str(root / "nested")
    agent.shell("rm a ../d/b")
    cli(root, "undo")
    assert {"a", "d/b", "nested/a"} <= contents(root).keys()


def test_an_agent_that_wanders_off_is_still_recorded_in_its_project(root, tmp_path, agent):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    agent.prompt("go")
    agent.fields["cwd"] = str(elsewhere)
    agent.shell(f"rm {root}/a")
    assert steps(root) == [("claude:one", "go", ["a"])]
    assert not store_for(elsewhere).exists()


def test_a_worktree_that_is_made_again_is_protected_again(root, agent):
    other = root.parent / "other"
    agent.fields["cwd"] = str(other)
    for name in ("first", "second"):
        sh(root, f"git worktree add -q -b {name} ../other")
        agent.turn(name, "rm a")
        assert steps(other)[0] == ("claude:one", name, ["a"])
        shutil.rmtree(other)
        sh(root, "git worktree prune")


def test_the_home_directory_is_never_a_root_even_as_a_repository(agent):
    home = Path.home()
    make(home, {"notes/a": b"a\n"})
    commit_all(home)
    assert "unprotected" in agent.send("UserPromptSubmit", prompt="go", cwd=str(home))["systemMessage"]
    agent.fields |= {"session_id": "two", "cwd": str(home / "notes")}
    agent.turn("go", "rm a")
    assert steps(home / "notes") == [("claude:two", "go", ["a"])]
    assert not store_for(home).exists()


@pytest.mark.parametrize("is_in_a_tool", [False, True])
def test_a_watcher_of_the_first_release_is_replaced(root, agent, is_in_a_tool):
    # That watcher answers a request that it cannot read with a string, and exits once its socket is deleted.
    script = """
import fcntl, os, socket
lock = open("locks/hooks", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
listener = socket.socket(socket.AF_UNIX)
listener.bind("hooks.socket")
listener.listen()
listener.settimeout(0.1)
print(os.getpid(), file=lock, flush=True)
print(flush=True)
while os.path.exists("hooks.socket"):
    try:
        connection, _ = listener.accept()
    except TimeoutError:
        continue
    connection.recv(1 << 16)
    connection.sendall(b'"the watcher failed (KeyError)."')
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=store_for(root), stdout=subprocess.PIPE) as old:
        old.stdout.readline()
        if is_in_a_tool:
            agent.send("PostToolUse", tool_name="Bash")
            assert watcher_of(root) is None
        agent.turn("go", "rm a")
    assert watcher_of(root) != old.pid
    assert steps(root) == [("claude:one", "go", ["a"])]


def test_an_agent_that_shows_warnings_only_at_the_end_of_a_turn_gets_them_then(root):
    agent = Agent(root, "qwen", cwd=str(Path.home()))
    agent.send("UserPromptSubmit", prompt="go")
    assert "too wide" in agent.send("Stop")["systemMessage"]
    agent.prompt("go", cwd=str(root))
    assert agent.send("Stop") == {}
