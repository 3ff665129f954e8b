"""Turns with subagents, interruptions, other hooks and other conversations, under the real agents."""

import json
import threading

from .model import LAST_WORDS, Call
from .project import FILES, agents, prepare, turn_labels, turns, working_tree
from .sandbox import wait_until
from support.trees import make


def held(sandbox, before="true", after="true"):
    """Return a command that waits halfway, the marker that it sets there, and the marker that lets it go on."""
    waiting = sandbox.marker("waiting")
    go_on = sandbox.marker("go-on")
    return f"{before}; {waiting.set_command}; {go_on.wait_command}; {after}", waiting, go_on


def wait_for_recording_to_end(sandbox):
    wait_until(lambda: not sandbox.treehold_json("status")["recording"], lambda: "A step is still recording.")


@agents("claude", "codex", "gemini", "qwen", "copilot", "opencode")
def test_a_subagent_s_work_is_part_of_the_turn(agent, sandbox):
    before = prepare(agent)
    done = sandbox.marker("done")
    subagent = agent.subagent("Remove the second file", [agent.shell(f"rm b.txt; {done.set_command}")])
    agent.run("Delegate it", [agent.shell("echo new > a.txt"), subagent, agent.shell(done.wait_command)])
    assert turn_labels(agent) == ["Delegate it"]
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before


@agents("claude")
def test_a_subagent_that_outlives_the_turn_is_part_of_it(agent, sandbox):
    before = prepare(agent)
    command, waiting, go_on = held(sandbox, after="rm b.txt")
    screen = agent.open_screen()
    subagent = agent.subagent("Remove the second file", [agent.shell(command)], background=True)
    agent.send(screen, "Delegate it", [agent.shell("echo new > a.txt"), subagent])
    waiting.wait()
    screen.wait_for(LAST_WORDS)
    go_on.set()
    wait_for_recording_to_end(sandbox)
    assert not (sandbox.project / "b.txt").exists()
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before


@agents("claude", "codex", "gemini")
def test_a_message_during_a_command_does_not_lose_the_command(agent, sandbox):
    prepare(agent)
    screen = agent.open_screen()
    agent.send(screen, "Do good work", [agent.shell("touch good.txt")])
    screen.wait_for(LAST_WORDS)
    before = working_tree(sandbox.project)
    command, waiting, go_on = held(sandbox, after="rm b.txt")
    agent.send(screen, "Remove it slowly", [agent.shell(command)])
    waiting.wait()
    agent.send(screen, "And be careful")
    if agent.name == "claude":  # It moves the command to the background, and ends the turn.
        screen.wait_for(LAST_WORDS, 2)
    go_on.set()
    wait_for_recording_to_end(sandbox)
    assert not (sandbox.project / "b.txt").exists()
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before


@agents("claude", "codex", "gemini")
def test_a_command_that_is_stopped_with_escape_is_undone_and_the_turn_before_is_not(agent, sandbox):
    prepare(agent)
    screen = agent.open_screen()
    agent.send(screen, "Do good work", [agent.shell("touch good.txt")])
    screen.wait_for(LAST_WORDS)
    before = working_tree(sandbox.project)
    # Codex never reports the end of a command that is stopped in its first moments, and gives no sign when they pass.
    command, waiting, go_on = held(sandbox, before="rm b.txt; sleep 2")
    agent.send(screen, "Do damage", [agent.shell(command)])
    waiting.wait()
    screen.escape()
    screen.wait_for("cancelled" if agent.name == "gemini" else "nterrupted")
    go_on.set()  # Codex leaves the command running.
    wait_for_recording_to_end(sandbox)
    agent.send(screen, "No, stop")
    screen.wait_for(LAST_WORDS, 2)
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before


@agents("claude")
def test_what_is_typed_after_escape_at_an_approval_is_kept(agent, sandbox):
    before = prepare(agent)
    screen = agent.open_screen()
    agent.send(screen, "Ask first", [agent.shell("rm b.txt"), agent.write("ask.txt", "new\n")])
    screen.wait_for("Do you want to create")
    screen.escape()
    screen.wait_for("Rejected write")
    make(sandbox.project, {"a.txt": b"typed\n"})
    typed = working_tree(sandbox.project)["a.txt"]
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before | {"a.txt": typed}


@agents("gemini")
def test_what_is_typed_after_an_approval_that_was_refused_with_no_event_is_kept(agent, sandbox):
    before = prepare(agent)
    screen = agent.open_screen()
    agent.send(screen, "Ask first", [agent.write("a.txt", "new\n")])
    screen.wait_for("Allow once")
    screen.escape()
    screen.wait_for("cancelled")
    make(sandbox.project, {"a.txt": b"typed\n"})
    typed = working_tree(sandbox.project)["a.txt"]
    assert "uncertain" in sandbox.treehold("undo", status=1).stderr
    assert working_tree(sandbox.project) == before | {"a.txt": typed}


@agents("codex")
def test_a_patch_through_the_shell_and_a_command_that_is_left_running_are_one_undo(agent, sandbox):
    before = prepare(agent)
    patch = "*** Begin Patch\n*** Update File: a.txt\n@@\n-one\n+uno\n*** End Patch"
    done = sandbox.marker("done")
    command, _, go_on = held(sandbox, after=f"rm b.txt; {done.set_command}")
    calls = [
        agent.shell(f"apply_patch <<'EOF'\n{patch}\nEOF"),
        agent.shell(command, background=True),
        agent.shell(f"{go_on.set_command}; {done.wait_command}"),
    ]
    agent.run("Patch it", calls)
    assert (sandbox.project / "a.txt").read_text() == "uno\n"
    assert not (sandbox.project / "b.txt").exists()
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before


@agents("claude", "gemini", "qwen", "copilot")
def test_a_background_command_s_changes_are_in_the_turn_as_uncertain(agent, sandbox):
    before = prepare(agent)
    command, waiting, go_on = held(sandbox, after="rm b.txt")
    screen = agent.open_screen()
    agent.send(screen, "Start it", [agent.shell(command, background=True)])
    waiting.wait()
    screen.wait_for(LAST_WORDS)
    go_on.set()
    wait_for_recording_to_end(sandbox)
    (turn,) = turns(agent)
    assert turn["uncertain"]
    assert "b.txt" in sandbox.treehold("undo", status=1).stderr
    sandbox.treehold("undo", turn["id"])
    assert working_tree(sandbox.project) == before


@agents("claude")
def test_what_a_formatter_hook_does_is_part_of_the_turn(agent, sandbox):
    formatter = {"type": "command", "command": "sleep 3; sed -i s/edited/formatted/ a.txt"}
    settings = {"hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [formatter]}]}}
    before = prepare(agent, FILES | {".claude/settings.json": json.dumps(settings).encode()})
    agent.run("Edit it", [agent.read("a.txt"), agent.edit("a.txt", "one", "edited")])
    assert (sandbox.project / "a.txt").read_text() == "formatted\n"
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before


@agents("claude")
def test_edits_through_the_mcp_server_are_part_of_the_turn(agent, sandbox):
    before = prepare(agent)
    servers = {"mcpServers": {"treehold": {"command": "treehold", "args": ["mcp"], "alwaysLoad": True}}}

    def write(path):
        edit = {"op": "write_text", "path": path, "text": "new\n"}
        return Call("mcp__treehold__workspace_apply", {"edits": [edit]})

    options = [f"--mcp-config={json.dumps(servers)}", "--allowedTools=mcp__treehold"]
    agent.run("Use both", [write("first.txt"), agent.shell("rm b.txt"), write("second.txt")], options=options)
    assert (sandbox.project / "second.txt").exists()
    sandbox.treehold("undo")
    assert working_tree(sandbox.project) == before


@agents("claude")
def test_an_edit_is_not_credited_to_another_conversation_s_command(agent, sandbox):
    prepare(agent)
    command, waiting, go_on = held(sandbox)
    screen = agent.open_screen()
    agent.send(screen, "Write a file", [agent.write("new.txt", "new\n")])
    screen.wait_for("Do you want to create")
    sleeper = threading.Thread(target=agent.run, args=("Wait a while", [agent.shell(command)]))
    sleeper.start()
    waiting.wait()
    screen.press("Enter")
    screen.wait_for(LAST_WORDS)
    go_on.set()
    sleeper.join()
    changed = {
        turn["label"]: [
            change["path"] for change in sandbox.treehold_json("diff", "--step", turn["id"])["changes"]
        ]
        for turn in turns(agent)
    }
    assert changed == {"Write a file": ["new.txt"], "Wait a while": []}
