"""Playing an agent's part quickly, by running the hooks that `treehold install` wrote. `agents/live` runs real ones."""

import contextlib
import json
import os
import signal
import subprocess

from treehold import Workspace, store_for
from treehold._agents.adapters import adapter_for
from treehold._agents.setup.settings_file import hooks_of_event, is_our_hook

from support.processes import cli
from support.trees import sh

_GEMINI_EVENTS = {
    "UserPromptSubmit": "BeforeAgent",
    "PreToolUse": "BeforeTool",
    "PostToolUse": "AfterTool",
    "Stop": "AfterAgent",
}
"""Gemini's name for each event. The tests use the names that the other agents do."""


def settings_path(name):
    return adapter_for(name).project_settings


class Agent:
    """One conversation of an agent whose hooks are installed in `root`. `fields` go into every event."""

    def __init__(self, root, name, session="one", **fields):
        cli(root, "install", name)
        self.root = root
        self.name = name
        self.fields = {"session_id": session, "cwd": str(root)} | fields
        self.settings = json.loads((root / settings_path(name)).read_text())

    def run_hook(self, payload, environment=None):
        """Run our hook for a payload, if its event has one. Check that it succeeds, and return its last JSON line."""
        hooks = hooks_of_event(self.settings, payload["hook_event_name"])
        answer = {}
        for hook in hooks:
            if is_our_hook(hook, self.name):
                done = subprocess.run(
                    hook["command"],
                    shell=True,
                    cwd="/",
                    input=json.dumps(payload),
                    capture_output=True,
                    text=True,
                    env=os.environ | (environment or {}),
                )
                assert (done.returncode, done.stderr) == (0, "")
                answer = json.loads((done.stdout or "{}").splitlines()[-1])
        return answer

    def send(self, event, **fields):
        """Send an event, and return the hook's answer."""
        if self.name == "gemini":
            event = _GEMINI_EVENTS.get(event, event)
        return self.run_hook({"hook_event_name": event} | self.fields | fields)

    def prompt(self, text, **fields):
        """Send a prompt, and return what the model is told with it."""
        answer = self.send("UserPromptSubmit", prompt=text, **fields)
        assert "systemMessage" not in answer
        return answer.get("hookSpecificOutput", {}).get("additionalContext", "")

    def begin(self, name, given, **fields):
        """Send the event before a tool. Return the function that sends the one after it, with any further fields."""
        fields |= {"tool_name": name, "tool_input": given}
        if self.name != "gemini":
            fields.setdefault("tool_use_id", os.urandom(4).hex())
        assert self.send("PreToolUse", **fields) == {}

        def end(**more):
            assert self.send("PostToolUse", **(fields | more)) == {}

        return end

    @contextlib.contextmanager
    def tool(self, name="Bash", **given):
        """Run the block between the two events of a tool that has this input."""
        end = self.begin(name, given)
        yield
        end(tool_response="done")

    def shell(self, command):
        """Run a shell command as a tool."""
        with self.tool(command=command):
            sh(self.fields["cwd"], command)

    def turn(self, prompt, command):
        """Run a whole turn of one command."""
        self.prompt(prompt)
        self.shell(command)
        self.send("Stop")


def watcher_of(root):
    """Return the process id of the hooks' watcher, or None if it is not listening."""
    store = store_for(root)
    return int((store / "locks/hooks").read_text()) if (store / "hooks.socket").exists() else None


def end_watchers(stores_directory):
    """Kill the watcher of each store."""
    for socket in stores_directory.glob("*/hooks.socket"):
        with contextlib.suppress(ProcessLookupError, ValueError):
            os.kill(int((socket.parent / "locks/hooks").read_text()), signal.SIGKILL)


def steps(root):
    """Return the author, label and paths of each step but the installations, newest first."""
    with Workspace.open(root) as ws:
        found = [step for step in ws.steps() if step.author != "treehold"]
        return [(step.author, step.label, sorted(step.changes.paths)) for step in reversed(found)]


def uncertain_paths(root):
    """Return the paths whose changes are marked as uncertain."""
    with Workspace.open(root) as ws:
        return {
            path
            for record in ws.history()
            if record.step and record.uncertain
            for path in record.changes.paths
        }
