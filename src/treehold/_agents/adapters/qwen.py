"""Qwen Code. It sends a prompt event with no text after each batch of tools, which starts no turn."""

import re

from treehold._agents import events
from treehold._agents.adapters.base import (
    COMMON_EVENTS,
    FAILURE_EVENT,
    SUBAGENT_EVENTS,
    Adapter,
    Payload,
    text_of,
)
from treehold._agents.events import Event


class _Qwen(Adapter):
    name = "qwen"
    title = "Qwen Code"
    programs = ("qwen",)
    event_kinds = COMMON_EVENTS | FAILURE_EVENT | SUBAGENT_EVENTS
    read_only_tools = (
        "read_file", "read_many_files", "list_directory", "glob", "grep_search", "web_fetch", "web_search",
        "todo_write", "ask_user_question", "exit_plan_mode", "agent", "list_agents", "get_goal", "update_goal",
        "tool_search", "skill",
    )  # fmt: skip
    edit_tools = ("write_file", "edit", "notebook_edit")
    shell_tools = ("run_shell_command",)
    warning_event = events.STOP

    project_settings = ".qwen/settings.json"
    finds_settings_above = False
    user_directory = ".qwen"
    user_directory_variable = "QWEN_HOME"
    user_settings = "settings.json"
    undo_command = ("qwen-command.md", ".qwen/commands/treehold-undo.md", "commands/treehold-undo.md")

    def complete(self, event: Event, payload: Payload) -> None:
        result = text_of(payload, "tool_response", "llmContent")
        match = re.match(r"Background shell started\.\nid: (\S+)\npid: ([0-9]+)", result)
        if match and event.tool_kind == events.SHELL_TOOL:
            event.task_id = match[1]
            event.task_pid = int(match[2])
            event.is_meant_for_background = True


ADAPTER = _Qwen()
