"""Gemini CLI. It gives no id for a tool call, and a subagent's tools look like the agent's own."""

import os
import re
from types import MappingProxyType

from treehold._agents import events
from treehold._agents.adapters.base import Adapter, Payload, text_of, value_of
from treehold._agents.events import Event


class _Gemini(Adapter):
    name = "gemini"
    title = "Gemini CLI"
    programs = ("gemini",)
    event_kinds = MappingProxyType(
        {
            "BeforeAgent": events.PROMPT,
            "BeforeTool": events.BEFORE_TOOL,
            "AfterTool": events.AFTER_TOOL,
            "AfterAgent": events.STOP,
            "SessionEnd": events.END,
        }
    )
    read_only_tools = (
        "read_file", "read_many_files", "list_directory", "glob", "grep_search", "web_fetch", "google_web_search",
        "ask_user", "write_todos", "update_topic", "invoke_agent", "enter_plan_mode", "exit_plan_mode",
        "activate_skill", "list_background_processes", "read_background_output",
    )  # fmt: skip
    edit_tools = ("write_file", "replace")
    shell_tools = ("run_shell_command",)

    project_settings = ".gemini/settings.json"
    finds_settings_above = False
    user_directory = ".gemini"
    user_settings = "settings.json"
    timeout_units_per_second = 1000
    # Without a name, its messages would quote the command.
    extra_hook_fields = MappingProxyType({"name": "treehold"})
    undo_command = (
        "gemini-command.toml",
        ".gemini/commands/treehold-undo.toml",
        "commands/treehold-undo.toml",
    )

    def complete(self, event: Event, payload: Payload) -> None:
        if event.kind != events.AFTER_TOOL or event.tool_kind != events.SHELL_TOOL:
            return
        result = text_of(payload, "tool_response", "llmContent").removeprefix("<untrusted_context>").lstrip()
        match = re.match(r"Command [a-z ]+ background\W+PID: ([0-9]+)", result)
        if match:
            event.task_id = match[1]
            event.task_pid = int(match[1])
            event.is_meant_for_background = value_of(payload, "tool_input", "is_background") is True

    def uses_main_worktree_settings(self, worktree: str) -> bool:
        return os.path.dirname(worktree).endswith("/.gemini/worktrees")  # Its `--worktree` makes these.

    def user_path(self, name: str = "") -> str:
        home = os.environ.get("GEMINI_CLI_HOME")
        if not home:
            return super().user_path(name)
        return os.path.normpath(os.path.join(home, self.user_directory, name))


ADAPTER = _Gemini()
