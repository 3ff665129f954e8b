"""The sandbox and the drivers do what the other tests rely on. No hook is installed here."""

import json
import subprocess
import sys

import pytest

import treehold

from .drivers import DRIVERS
from .model import LAST_WORDS
from .sandbox import TIMEOUT_SECONDS, Sandbox
from support.trees import contents, make


def test_a_sandbox_has_no_network_but_loopback(sandbox):
    routes = json.loads(sandbox.run(["ip", "-json", "route", "show", "table", "all"]).stdout)
    assert {route["dev"] for route in routes} == {"lo"}


def test_a_sandbox_inherits_no_variable(tmp_path, agents_directory, monkeypatch):
    monkeypatch.setenv("A_PRIVATE_KEY", "secret")
    with Sandbox(tmp_path, agents_directory) as sandbox:
        assert "A_PRIVATE_KEY" not in sandbox.run(["env"]).stdout


def test_a_sandbox_runs_the_treehold_that_the_test_imports(sandbox):
    done = sandbox.run([sys.executable, "-P", "-c", "import treehold; print(treehold.__file__)"])
    assert done.stdout.strip() == treehold.__file__


def test_closing_a_sandbox_ends_its_daemons(tmp_path, agents_directory):
    with Sandbox(tmp_path, agents_directory) as sandbox:
        launcher = sandbox.start(["setsid", "--fork", "sleep", "infinity"], stdout=subprocess.PIPE)
        assert launcher.wait() == 0
    # The pipe stays open for as long as the daemon lives.
    assert launcher.communicate(timeout=TIMEOUT_SECONDS) == ("", None)


@pytest.mark.parametrize("agent", DRIVERS, indirect=True)
def test_an_agent_makes_the_planned_calls_and_resumes_its_conversation(agent, sandbox):
    make(sandbox.project, {"a.txt": b"one\n", "b.txt": b"old\n"})
    agent.run("Change the first file", [agent.read("a.txt"), agent.edit("a.txt", "one", "two")])
    earlier_requests = len(sandbox.model.requests())
    agent.run("Replace the other", [agent.write("new.txt", "new\n"), agent.shell("rm b.txt")], resume=True)
    assert contents(sandbox.project) == {"a.txt": b"two\n", "new.txt": b"new\n"}
    assert sandbox.model.was_told("Change the first file", since=earlier_requests)


@pytest.mark.parametrize("agent", ["claude", "codex"], indirect=True)
def test_a_screen_takes_prompts_and_escape(agent, sandbox):
    started = sandbox.marker("started")
    screen = agent.open_screen()
    agent.send(screen, "Wait for ever", [agent.shell(f"{started.set_command}; tail -f /dev/null")])
    started.wait()
    screen.escape()
    screen.wait_for("nterrupted")  # The agents differ in the case of the first letter.
    agent.send(screen, "Do this instead", [agent.shell("echo new > new.txt")])
    screen.wait_for(LAST_WORDS)
    assert contents(sandbox.project) == {"new.txt": b"new\n"}


@pytest.mark.parametrize("agent", ["codex"], indirect=True)
def test_codex_runs_a_hook_only_once_it_is_trusted(agent, sandbox):
    has_run = sandbox.marker("has-run")
    group = {"hooks": [{"type": "command", "command": has_run.set_command}]}
    make(sandbox.project, {".codex/hooks.json": json.dumps({"hooks": {"Stop": [group]}}).encode()})
    agent.requires_hook_trust = True
    agent.run("Say something")
    assert not has_run.path.exists()
    agent.trust_hooks()
    agent.run("Say it again")
    assert has_run.path.exists()
