"""Which changes belong to a turn, by the evidence that its agent gives."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from treehold import Workspace

from support.agents import Agent, steps, uncertain_paths
from support.processes import cli, cli_json, wait_until
from support.trees import commit_all, contents, git, make, sh

FILES = {"a": b"a\n", "b": b"b\n", "d/c": b"c\n"}


@pytest.fixture(autouse=True)
def _files(root):
    make(root, FILES)


def is_recording(root):
    with Workspace.open(root) as ws:
        return any(step.recording for step in ws.steps())


def paths_by_label(root):
    return {label: paths for _, label, paths in steps(root)}


def test_an_edit_tool_has_only_the_file_that_it_names(root):
    agent = Agent(root, "claude")
    agent.prompt("edit")
    with agent.tool("Write", file_path=str(root / "new/deep/x"), content="a"):
        make(root, {"new/deep/x": b"x", "new/mine": b"typed", "a": b"typed"})
    agent.send("Stop")
    cli(root, "undo", status=None)
    assert {path: contents(root).get(path) for path in ("new/deep/x", "new/mine", "a")} == {
        "new/deep/x": None,
        "new/mine": b"typed",
        "a": b"typed",
    }


def test_an_edit_through_a_link_has_the_file_that_it_leads_to(root):
    (root / "link").symlink_to("d/c")
    agent = Agent(root, "claude")
    with agent.tool("Edit", file_path="link"):
        (root / "link").write_text("new")
    assert steps(root)[0][2] == ["d/c"]


def test_an_edit_tool_leaves_the_person_s_changes_to_ignored_data_and_git_alone(root):
    make(root, {".gitignore": b"data/\n", "data/db": b"1"})
    commit_all(root)
    agent = Agent(root, "claude")
    with agent.tool("Edit", file_path="a"):
        sh(root, "echo 2 > data/db; echo mine > b; echo edited > a")
        git(root, "commit", "-qm", "mine", "b")
    agent.send("Stop")
    assert cli_json(root, "undo")["skipped"] == []
    assert [contents(root)[path] for path in ("a", "b", "data/db")] == [b"a\n", b"mine\n", b"2\n"]


def test_a_patch_that_never_ends_does_not_take_a_later_command_s_change(root):
    agent = Agent(root, "codex")
    agent.begin("apply_patch", {"command": "*** Begin Patch\n*** Update File: a\n*** End Patch"})
    agent.shell("echo new > a")
    agent.send("Stop")
    cli(root, "undo")
    assert contents(root)["a"] == b"a\n"


def test_an_edit_during_another_conversation_s_command_is_the_editor_s(root):
    editor = Agent(root, "claude", "editor")
    sleeper = Agent(root, "claude", "sleeper")
    editor.prompt("edit")
    sleeper.prompt("sleep")
    end_edit = editor.begin("Write", {"file_path": "a"})
    end_sleep = sleeper.begin("Bash", {"command": "sleep 5"})
    make(root, {"a": b"edited", "other": b"made"})
    end_edit()
    end_sleep()
    assert paths_by_label(root) == {"edit": ["a"], "sleep": ["other"]}


def test_of_two_commands_the_one_that_names_a_file_has_it_and_the_later_has_the_rest(root):
    make(root, {".gitignore": b"data/\n", "data/db": b"1"})
    first = Agent(root, "claude", "first")
    second = Agent(root, "codex", "second")
    first.prompt("first")
    second.prompt("second")
    command = "rm -r a d; mkdir made; echo 1 > made/x"
    end_first = first.begin("Bash", {"command": command})
    end_second = second.begin("Bash", {"command": "make"})
    sh(root, command + "; echo built > b; echo 2 > data/db")
    end_first()
    end_second()
    assert paths_by_label(root) == {"first": ["a", "d", "d/c", "made", "made/x"], "second": ["b"]}
    with Workspace.open(root) as ws:
        overlapping = {path for record in ws.history() if record.overlapping for path in record.changes.paths}
    assert overlapping == {"b"}
    cli(root, "undo", "--by", "codex:second")
    assert [contents(root).get(path) for path in ("a", "b", "data/db")] == [None, b"b\n", b"1"]


def test_a_subagent_works_for_the_turn_that_started_it(root):
    agent = Agent(root, "claude")
    agent.prompt("delegate")
    agent.send("SubagentStart", agent_id="helper")
    agent.send("Stop", background_tasks=[{"id": "helper", "type": "subagent", "status": "running"}])
    agent.turn("meanwhile", "echo new > a")
    end = agent.begin("Bash", {"command": "sh clean.sh"}, agent_id="helper")
    agent.send("Stop", background_tasks=[{"id": "helper", "type": "subagent", "status": "running"}])
    (root / "b").unlink()
    end()
    assert paths_by_label(root) == {"delegate": ["b"], "meanwhile": ["a"]}
    assert uncertain_paths(root) == set()


@pytest.mark.parametrize(
    "fields", [{"prompt": " "}, {"prompt": "<task-notification>x"}, {"prompt": "help", "agent_id": "helper"}]
)
def test_some_prompts_start_no_turn(root, fields):
    agent = Agent(root, "claude")
    agent.turn("work", "rm a")
    agent.send("UserPromptSubmit", **fields)
    agent.shell("rm b")
    assert paths_by_label(root) == {"work": ["a", "b"]}


def test_a_new_prompt_does_not_end_a_command(root):
    agent = Agent(root, "claude")
    agent.prompt("first")
    end = agent.begin("Bash", {"command": "sh clean.sh"})
    agent.prompt("also this")
    (root / "b").unlink()
    end()
    agent.send("Stop")
    cli(root, "undo")
    assert contents(root)["b"] == b"b\n"


def test_a_turn_that_comes_with_no_prompt_is_a_step_of_its_own(root):
    agent = Agent(root, "claude", prompt_id="1")
    agent.turn("work", "rm a")
    agent.fields["prompt_id"] = "2"
    agent.shell("rm b")
    assert [paths for _, _, paths in steps(root)] == [["b"], ["a"]]


@pytest.mark.parametrize(("is_asked_for", "uncertain"), [(True, {"b"}), (False, set())])
def test_a_background_command_is_uncertain_unless_it_was_only_moved_there(root, is_asked_for, uncertain):
    agent = Agent(root, "claude")
    agent.prompt("work")
    end = agent.begin("Bash", {"command": "sh clean.sh", "run_in_background": is_asked_for})
    end(tool_response={"backgroundTaskId": "t1"})
    agent.send("Stop", background_tasks=[{"id": "t1", "type": "shell", "status": "running"}])
    (root / "b").unlink()
    agent.prompt("<task-notification>\n<task-id>t1</task-id>")
    (root / "a").write_text("typed")
    assert not is_recording(root)
    assert paths_by_label(root) == {"work": ["b"]}
    assert uncertain_paths(root) == uncertain


def test_a_server_in_the_background_does_not_make_undo_pick_its_old_turn(root):
    agent = Agent(root, "claude")
    agent.prompt("serve")
    agent.shell("echo served > a")
    agent.begin("Bash", {"command": "serve", "run_in_background": True})(
        tool_response={"backgroundTaskId": "t1"}
    )
    agent.turn("later", "rm b")
    (root / "d/c").write_text("typed")
    cli(root, "undo")
    assert [contents(root)[path] for path in ("a", "b", "d/c")] == [b"served\n", b"b\n", b"typed"]


def test_a_task_that_only_has_a_process_id_ends_with_that_process(root):
    agent = Agent(root, "gemini")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as task:
        end = agent.begin("run_shell_command", {"command": "cat", "is_background": True})
        end(tool_response={"llmContent": f"Command moved to background (PID: {task.pid})."})
        agent.send("Stop")
        assert is_recording(root)
    wait_until(lambda: not is_recording(root))


def test_a_command_that_codex_leaves_running_is_uncertain_until_its_end_is_reported(root):
    agent = Agent(root, "codex")
    end = agent.begin("Bash", {"command": "sh clean.sh"})
    agent.send("Stop")
    (root / "b").unlink()
    cli(root, "checkpoint")
    assert uncertain_paths(root) == {"b"}
    agent.prompt("poll it")
    end()
    assert uncertain_paths(root) == set()


@pytest.mark.parametrize(
    ("marks", "paths", "uncertain"),
    [
        ({"toolCallEnded": "stopped_during_run"}, ["b"], set()),
        ({"toolDenialBeforeRun": True}, [], set()),
        ({}, ["b"], {"b"}),
    ],
)
def test_the_transcript_tells_how_a_command_without_an_event_ended(root, tmp_path, marks, paths, uncertain):
    transcript = tmp_path / "transcript.jsonl"
    transcript.write_text("not JSON\n")
    agent = Agent(root, "claude", transcript_path=str(transcript))
    agent.begin("Bash", {"command": "sh clean.sh"}, tool_use_id="call")
    (root / "b").unlink()
    result = {"type": "tool_result", "tool_use_id": "call", "is_error": True}
    with transcript.open("a") as file:
        print(json.dumps({"type": "user", "message": {"content": [result]}} | marks), file=file)
    agent.prompt("no, stop")
    (root / "a").write_text("typed")
    agent.send("Stop")
    assert steps(root)[0][2] == paths
    assert uncertain_paths(root) == uncertain


def test_a_command_whose_end_is_never_reported_stops_undo(root):
    agent = Agent(root, "claude")
    agent.turn("good", "echo good > a")
    agent.prompt("bad")
    agent.begin("Bash", {"command": "sh clean.sh"})
    (root / "b").unlink()
    agent.prompt("no, stop")
    agent.send("Stop")
    assert b"uncertain" in cli(root, "undo", status=1).stderr
    assert contents(root)["a"] == b"good\n"


def test_recording_ends_when_the_agent_dies(root):
    command = Agent(root, "claude").settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    script = """
import subprocess, sys
for event in sys.argv[2:]:
    subprocess.run(sys.argv[1], shell=True, input=event.encode())
"""
    common = {"session_id": "one", "cwd": str(root), "prompt": "go", "tool_name": "Bash"}
    payloads = [json.dumps(common | {"hook_event_name": name}) for name in ("UserPromptSubmit", "PreToolUse")]
    subprocess.run([sys.executable, "-c", script, command, *payloads], check=True, capture_output=True)
    assert len(steps(root)) == 1
    wait_until(lambda: not is_recording(root))


@pytest.mark.parametrize("has_formatter", [True, False])
def test_a_change_just_after_a_tool_is_the_turn_s_only_if_another_hook_may_have_made_it(root, has_formatter):
    hooks = {
        "PostToolUse" if has_formatter else "Stop": [{"hooks": [{"type": "command", "command": "format"}]}]
    }
    make(root, {".claude/settings.json": json.dumps({"hooks": hooks}).encode()})
    agent = Agent(root, "claude")
    with agent.tool("Edit", file_path="a"):
        (root / "a").write_text("edited\n")
    make(root, {"a": b"formatted\n", "b": b"typed\n"})
    agent.send("Stop")
    with Workspace.open(root) as ws:
        ws.checkpoint()
        step = ws.steps()[-1]
        assert list(step.changes.paths) == ["a"]
        assert ("+formatted" in step.changes.patch()) == has_formatter
        assert not step.recording


def test_edits_through_treehold_during_an_unknown_tool_are_part_of_the_turn(root):
    agent = Agent(root, "claude")
    before = contents(root)
    agent.shell("rm b")
    with Workspace.open(root, author="mcp:1234") as server:
        with agent.tool("mcp__treehold__workspace_apply"):
            server.write_text("a", "edited")
        with agent.tool(command="sleep 5"):
            assert server.write_text("own", "edited").step.parent is None
        server.undo()
    agent.send("Stop")
    cli(root, "undo")
    assert contents(root) == before


def test_a_sandbox_s_placeholders_are_nobody_s_changes(root):
    agent = Agent(root, "codex")
    agent.shell("mkdir .agents .aws .git; echo new > a")
    agent.shell("rmdir .agents .git")
    agent.shell("mkdir .agents; echo real > .agents/skill")
    with Workspace.open(root) as ws:
        changes = ws.steps()[-1].changes
        assert sorted(changes.paths) == [".agents", ".agents/skill", "a"]
        assert changes.skipped == ()


def test_hooks_that_run_twice_record_once(root):
    agent = Agent(root, "codex")
    for groups in agent.settings["hooks"].values():
        groups *= 2
    agent.turn("work", "rm a")
    assert not is_recording(root)
    assert steps(root) == [("codex:one", "work", ["a"])]


def test_cursor_is_recognised_when_it_runs_claude_s_hooks(root):
    command = Agent(root, "claude").settings["hooks"]["Stop"][0]["hooks"][0]["command"]
    common = {"conversation_id": "one", "cursor_version": "3.9", "workspace_roots": [str(root)], "cwd": ""}
    tool = {"tool_name": "Shell", "tool_input": {"command": "rm a"}, "tool_use_id": "1"}

    def send(event, **fields):
        payload = json.dumps(common | {"hook_event_name": event} | fields)
        subprocess.run(
            command, shell=True, cwd="/", input=os.fsencode(payload), check=True, capture_output=True
        )

    send("beforeSubmitPrompt", prompt="work")
    send("preToolUse", **tool)
    (root / "a").unlink()
    send("postToolUse", **tool)
    assert steps(root) == [("cursor:one", "work", ["a"])]


def test_the_next_prompt_tells_the_model_once_what_was_undone(root):
    agent = Agent(root, "claude")
    other = Agent(root, "claude", "other")
    other.prompt("hello")
    agent.turn("work", "rm a; echo new > 'odd\nname'")
    cli(root, "undo")
    notice = agent.prompt("go on")
    assert '"a", "odd\\nname" (deleted)' in notice
    assert agent.prompt("and on") == ""
    assert other.prompt("hello again") == notice
    assert Agent(root, "claude", "new").prompt("hello") == ""


@pytest.mark.parametrize(
    ("tool", "given"), [("run_shell_command", {"command": "make"}), ("write_file", {"file_path": "a"})]
)
def test_what_is_typed_after_a_tool_was_refused_with_no_sign_is_kept(root, tool, given):
    agent = Agent(root, "gemini")
    agent.prompt("work")
    agent.shell("rm b")
    agent.begin(tool, given)
    (root / "a").write_text("typed")
    cli(root, "undo")
    assert [contents(root)[path] for path in ("a", "b")] == [b"typed", b"b\n"]


def test_what_a_command_did_before_it_went_to_the_background_is_certain(root):
    agent = Agent(root, "claude")
    end = agent.begin("Bash", {"command": "serve", "run_in_background": True})
    (root / "b").unlink()
    end(tool_response={"backgroundTaskId": "t1"})
    (root / "a").write_text("typed")
    cli(root, "checkpoint")
    assert uncertain_paths(root) == {"a"}


def test_a_refused_command_does_not_hide_the_work_of_one_that_was_running(root, tmp_path):
    transcript = tmp_path / "transcript.jsonl"
    transcript.touch()
    agent = Agent(root, "claude", transcript_path=str(transcript))
    agent.turn("good", "echo good > a")
    agent.prompt("delegate")
    end = agent.begin("Bash", {"command": "sh clean.sh"}, agent_id="helper")
    agent.begin("Bash", {"command": "make"}, tool_use_id="call")
    (root / "b").unlink()
    result = {"type": "tool_result", "tool_use_id": "call", "is_error": True}
    entry = {"type": "user", "message": {"content": [result]}, "toolDenialBeforeRun": True}
    transcript.write_text(json.dumps(entry) + "\n")
    end()
    assert paths_by_label(root) == {"good": ["a"], "delegate": ["b"]}
    assert uncertain_paths(root) == {"b"}


def test_a_subagent_that_is_resumed_works_for_the_turn_that_resumed_it(root):
    agent = Agent(root, "claude")
    for prompt, path in [("first", "a"), ("second", "b")]:
        agent.prompt(prompt)
        agent.send("SubagentStart", agent_id="helper")
        end = agent.begin("Bash", {"command": "sh clean.sh"}, agent_id="helper")
        (root / path).unlink()
        end()
        agent.send("SubagentStop", agent_id="helper")
        agent.send("Stop")
    assert paths_by_label(root) == {"first": ["a"], "second": ["b"]}


def test_a_formatter_is_found_in_settings_that_have_comments(root):
    settings = b'// Mine.\n{"hooks": {"AfterTool": [{"hooks": [{"type": "command", "command": "format"}]}]}}'
    make(Path.home(), {".gemini/settings.json": settings})
    agent = Agent(root, "gemini")
    with agent.tool("write_file", file_path="a"):
        (root / "a").write_text("edited\n")
    (root / "a").write_text("formatted\n")
    agent.send("Stop")
    cli(root, "undo")
    assert contents(root)["a"] == b"a\n"
