"""Codex. `setup/codex_trust.py` tells whether it will run the hooks."""

import os

from treehold._agents import events
from treehold._agents.adapters.base import COMMON_EVENTS, SUBAGENT_EVENTS, Adapter, Payload, text_of
from treehold._agents.events import Event

_STILL_RUNNING = ("Process running with session ID", "aborted by user")
"""The model is told one of these if Codex has only stopped waiting for a command."""


class _Codex(Adapter):
    name = "codex"
    title = "Codex"
    programs = ("codex",)
    event_kinds = COMMON_EVENTS | SUBAGENT_EVENTS | {"Interrupt": events.INTERRUPT}
    read_only_tools = (
        "update_plan", "request_user_input", "view_image", "tool_search", "web_search", "spawn_agent", "wait_agent",
        "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource",
    )  # fmt: skip
    edit_tools = ("apply_patch",)
    shell_tools = ("Bash",)
    turn_id_key = "turn_id"
    commands_outlive_turn = True

    project_settings = ".codex/hooks.json"
    user_directory = ".codex"
    user_directory_variable = "CODEX_HOME"
    user_settings = "hooks.json"
    undo_command = ("skill.md", ".codex/skills/treehold-undo/SKILL.md", "skills/treehold-undo/SKILL.md")
    undo_invocation = "$treehold-undo"
    install_remark = (
        "Codex runs them once you have trusted them, under /hooks. Until then nothing is recorded."
    )

    def complete(self, event: Event, payload: Payload) -> None:
        event.transcript = text_of(payload, "transcript_path")

    def uses_main_worktree_settings(self, worktree: str) -> bool:
        return os.path.isdir(os.path.join(worktree, ".codex"))

    def outcome_in(self, entry: Payload, call_id: str) -> str | None:
        kind = text_of(entry, "payload", "type")
        if kind == "item_completed" and text_of(entry, "payload", "item", "id") == call_id:
            # What was declined may have been a second attempt, after one in the sandbox that did part of the work.
            is_declined = text_of(entry, "payload", "item", "status") == "declined"
            return events.ENDED if is_declined else events.RAN
        if kind.endswith("_call_output") and text_of(entry, "payload", "call_id") == call_id:
            output = text_of(entry, "payload", "output")
            if output and not any(sign in output for sign in _STILL_RUNNING):
                return events.ENDED
        return None


ADAPTER = _Codex()
