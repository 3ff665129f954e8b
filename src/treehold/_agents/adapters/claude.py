"""Claude Code."""

import os

from treehold._agents import events
from treehold._agents.adapters.base import (
    COMMON_EVENTS,
    FAILURE_EVENT,
    SUBAGENT_EVENTS,
    Adapter,
    Payload,
    items_of,
    text_of,
    value_of,
)
from treehold._agents.events import Event


class _Claude(Adapter):
    name = "claude"
    title = "Claude Code"
    programs = ("claude",)
    event_kinds = COMMON_EVENTS | FAILURE_EVENT | SUBAGENT_EVENTS | {"StopFailure": events.STOP}
    read_only_tools = ("ToolSearch", "ListAgents", "TaskOutput", "EnterPlanMode", "ScheduleWakeup")
    edit_tools = ("Write", "Edit", "MultiEdit", "NotebookEdit")
    shell_tools = ("Bash",)
    turn_id_key = "prompt_id"
    worktree_events = ("WorktreeCreate", "WorktreeRemove")

    project_settings = ".claude/settings.local.json"
    other_project_settings = (".claude/settings.json",)
    user_directory = ".claude"
    user_directory_variable = "CLAUDE_CONFIG_DIR"
    user_settings = "settings.json"
    undo_command = ("claude-command.md", ".claude/commands/treehold-undo.md", "commands/treehold-undo.md")

    def complete(self, event: Event, payload: Payload) -> None:
        event.transcript = text_of(payload, "transcript_path")
        if event.transcript and event.subagent:
            event.transcript = (
                f"{event.transcript.removesuffix('.jsonl')}/subagents/agent-{event.subagent}.jsonl"
            )
        if event.kind == events.AFTER_TOOL:
            # A command is also moved to the background when it passes its timeout, or the person sends a message.
            event.task_id = text_of(payload, "tool_response", "backgroundTaskId")
            event.is_meant_for_background = value_of(payload, "tool_input", "run_in_background") is True

    def real_sender(self, payload: Payload) -> str:
        if "cursor_version" in payload:
            return "cursor"
        # The variable alone proves nothing, as it is inherited when one agent runs another.
        if "timestamp" in payload and "COPILOT_PROJECT_DIR" in os.environ:
            return "copilot"
        return self.name

    def uses_main_worktree_settings(self, worktree: str) -> bool:
        return True

    def outcome_in(self, entry: Payload, call_id: str) -> str | None:
        blocks = items_of(entry, "message", "content")
        has_failed = any(
            text_of(block, "tool_use_id") == call_id and value_of(block, "is_error") for block in blocks
        )
        if entry.get("type") != "user" or not has_failed:
            return None
        if entry.get("toolCallEnded") == "stopped_during_run":
            return events.STOPPED
        return events.REFUSED if entry.get("toolDenialBeforeRun") is True else events.ENDED


ADAPTER = _Claude()
