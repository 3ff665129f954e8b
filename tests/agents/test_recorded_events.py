"""Replaying what the real agents sent. Each file of `recorded/` has the payloads of one turn, in order."""

import json
from pathlib import Path

import pytest

from support.agents import Agent, steps

RECORDINGS = sorted(Path(__file__).with_name("recorded").glob("*.jsonl"))
SHELL_TOOLS = ("Bash", "run_shell_command")
EDIT_TOOLS = ("Edit", "Write", "replace", "write_file", "edit")


def act_as_the_tool(root, payload, number):
    """Change a file as the tool might, and return its name. Return None for any other tool."""
    given = payload["tool_input"]
    if payload["tool_name"] in SHELL_TOOLS:
        path = root / f"by-command-{number}"
    elif payload["tool_name"] in EDIT_TOOLS:
        path = Path(given.get("file_path") or given["path"])
    elif payload["tool_name"] == "apply_patch":
        path = root / given["command"].partition("File: ")[2].splitlines()[0]
    else:
        return None
    path.write_text(f"written by tool {number}\n")
    return path.name


@pytest.mark.sampled
@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_a_recorded_turn_is_one_step_with_all_that_its_tools_did(root, recording):
    name = recording.stem.partition("-")[0]
    payloads = [json.loads(line.replace("@ROOT@", str(root))) for line in recording.read_text().splitlines()]
    (root / "a.txt").write_text("one\n")
    agent = Agent(root, "claude" if "via-claude" in recording.stem else name)
    environment = {"COPILOT_PROJECT_DIR": str(root)} if name == "copilot" else {}
    (root / "typed before").write_text("mine")
    written = set()
    for number, payload in enumerate(payloads):
        assert agent.run_hook(payload, environment) == {}
        if payload["hook_event_name"] in ("PreToolUse", "BeforeTool"):
            written.add(act_as_the_tool(root, payload, number))
    (root / "typed after").write_text("mine")

    first = payloads[0]
    assert written - {None}
    assert steps(root) == [(f"{name}:{first['session_id']}", first["prompt"], sorted(written - {None}))]
