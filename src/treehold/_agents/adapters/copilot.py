"""GitHub Copilot CLI. Given Claude Code's names for its events, it uses that agent's names for its tools too."""

import re

from treehold._agents import events
from treehold._agents.adapters.base import COMMON_EVENTS, FAILURE_EVENT, Adapter, Payload, text_of
from treehold._agents.events import Event


class _Copilot(Adapter):
    name = "copilot"
    title = "Copilot CLI"
    programs = ("copilot",)
    event_kinds = COMMON_EVENTS | FAILURE_EVENT
    read_only_tools = (
        "glob", "grep", "web_fetch", "ask_user", "report_intent", "list_bash", "skill", "read_agent", "list_agents",
        "write_agent", "fetch_copilot_cli_documentation",
    )  # fmt: skip
    edit_tools = ("Write", "Edit")
    shell_tools = ("Bash",)

    project_settings = ".github/hooks/treehold.json"
    user_directory = ".copilot"
    user_directory_variable = "COPILOT_HOME"
    user_settings = "hooks/treehold.json"
    settings_format = "list"
    timeout_key = "timeoutSec"
    undo_command = ("skill.md", ".github/skills/treehold-undo/SKILL.md", "skills/treehold-undo/SKILL.md")

    def complete(self, event: Event, payload: Payload) -> None:
        # A subagent has a session of its own.
        event.conversation = text_of(payload, "parent_agent_id") or event.conversation
        # With `-p`, this comes at the end of the turn, while its subagents may still be working.
        if event.kind == events.END and payload.get("reason") == "complete":
            event.kind = events.STOP
        elif event.kind == events.NOTIFICATION:
            event.task_id = _shell_id(text_of(payload, "prompt"))
        elif event.kind == events.AFTER_TOOL and event.tool_kind == events.SHELL_TOOL:
            status = text_of(payload, "tool_result", "text_result_for_llm").rpartition("\n")[2]
            if status.startswith("<command") and ("background" in status or "still running" in status):
                event.task_id = _shell_id(status)
                event.is_meant_for_background = text_of(payload, "tool_input", "mode") == "async"

    def output(self, event_name: str, *, warning: str, context: str) -> list[Payload]:
        progress: list[Payload] = [{"type": "progress", "message": warning}] if warning else []
        return [*progress, {"additionalContext": context} if context else {}]


def _shell_id(text: str) -> str:
    match = re.search(r"shellId: ([\w-]+)", text)
    return match[1] if match else ""


ADAPTER = _Copilot()
