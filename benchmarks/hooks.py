"""Scenario: the hooks around an agent's tool call."""

import json
import os
import shlex
import signal

from benchmarks.checkpoints import warm_up
from benchmarks.measure import Samples, append, versus
from treehold import Workspace
from treehold._agents.adapters import adapter_for
from treehold._agents.setup.commands import hook_command, write_launcher


def _hook(bench, event, samples):
    payload = {"hook_event_name": event, "session_id": "s", "cwd": str(bench.root), "prompt": "edit"}
    payload |= {"tool_name": "Bash", "tool_use_id": "t", "tool_input": {}} if "Tool" in event else {}
    (given := bench.scratch / "payload").write_text(json.dumps(payload))
    command = hook_command(adapter_for("claude"), warns=False)
    samples.process(["sh", "-c", f"exec < {shlex.quote(str(given))}; {command}"], bench.scratch)


def hooks(bench):
    """Each is the installed command, shell included. One file changes before the tool, and again while it runs."""
    write_launcher()
    path, before, after, git = warm_up(bench), Samples(), Samples(), Samples()
    for event in ("UserPromptSubmit", "PreToolUse", "PostToolUse"):
        _hook(bench, event, Samples())
    try:
        for _ in range(bench.repeats):
            append(path)
            _hook(bench, "PreToolUse", before)
            append(path)
            _hook(bench, "PostToolUse", after)
            bench.git_checkpoint(git)
        _hook(bench, "Stop", Samples())
    finally:
        os.kill(int((bench.store / "locks/hooks").read_text()), signal.SIGTERM)
    with Workspace.open(bench.root, index=False) as ws:
        assert len(ws.steps(limit=1)[0].changes) == 1
    return versus(after, git, "shadow git") | {
        "before_ms": before.figures()["median_ms"],
        "before_ratio": round(before.median / git.median, 4),
    }


SCENARIOS = [hooks]
