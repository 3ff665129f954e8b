"""What an adapter provides. The defaults are Claude Code's conventions, which most agents have adopted."""

import os
from collections.abc import Collection, Mapping

from treehold._agents import events
from treehold._agents.events import Event

Payload = dict[str, object]
"""The JSON that an agent gives to a hook, or takes from it."""

COMMON_EVENTS = {
    "UserPromptSubmit": events.PROMPT,
    "PreToolUse": events.BEFORE_TOOL,
    "PostToolUse": events.AFTER_TOOL,
    "Stop": events.STOP,
    "SessionEnd": events.END,
}
FAILURE_EVENT = {"PostToolUseFailure": events.AFTER_TOOL}
SUBAGENT_EVENTS = {"SubagentStart": events.SUBAGENT_START, "SubagentStop": events.SUBAGENT_STOP}

_COMMON_READ_ONLY_TOOLS = (
    "Read", "Glob", "Grep", "WebFetch", "WebSearch", "Task", "Agent", "TodoWrite", "AskUserQuestion", "ExitPlanMode",
)  # fmt: skip
_MAX_PROMPT_LENGTH = 2000
"""A prompt can hold a whole pasted file, and it becomes a label that every listing of steps reads."""
_NOTIFICATION_TAGS = ("<task-notification>", "<system_notification>")
_ENDED_STATUSES = ("completed", "failed", "killed", "cancelled", "stopped")


class Adapter:
    """Translates one agent's hook events, and says where and how its hooks are installed."""

    name: str
    title: str
    """Its name for people."""
    programs: Collection[str]
    """The commands that start it."""

    event_kinds: Mapping[str, str] = COMMON_EVENTS
    """Our kind for each of the agent's events."""
    read_only_tools: Collection[str] = ()
    """Besides the common ones, the tools that write no files, or start a subagent whose own tools have hooks."""
    edit_tools: Collection[str] = ()
    shell_tools: Collection[str] = ()
    turn_id_key = ""
    """The field whose value stays the same throughout a turn, and is never used for another."""
    commands_outlive_turn = False
    """Whether a command may still be running when the turn ends, with its end reported later."""
    warning_event = events.PROMPT
    """The kind of event, once in each turn, at which it shows a hook's warning."""

    project_settings: str
    """The file in a project that the hooks are installed in."""
    user_directory: str
    """Its directory of settings, relative to the home directory."""
    user_directory_variable = ""
    """The environment variable that moves that directory."""
    user_settings: str
    """The file in that directory that the hooks are installed in."""
    other_project_settings: Collection[str] = ()
    """Further files in a project that may define hooks."""
    finds_settings_above = True
    """Whether it finds a project's settings when it is started in a subdirectory."""
    settings_format = "groups"
    """`groups` or `list` for the two shapes of JSON settings, or the name of a plugin's template."""
    timeout_units_per_second = 1
    timeout_key = "timeout"
    extra_hook_fields: Mapping[str, str] = {}
    undo_command: tuple[str, str, str] | None = None
    """The template of its undo command, and where that goes in a project and in its own directory."""
    undo_invocation = "/treehold-undo"
    install_remark = ""
    worktree_events: Collection[str] = ()
    """The events by which it asks a hook for a directory in place of a git worktree, and then gives that up."""

    def translate(self, payload: Payload) -> Event | None:
        """Return the event that a payload tells of, or None if it is of no interest."""
        kind = self.event_kinds.get(text_of(payload, "hook_event_name"))
        tool_name = text_of(payload, "tool_name")
        if kind is None or tool_name in _COMMON_READ_ONLY_TOOLS or tool_name in self.read_only_tools:
            return None
        event = Event(
            kind=kind,
            agent=self.name,
            conversation=text_of(payload, "session_id") or "unknown",
            subagent=text_of(payload, "agent_id"),
            turn_id=text_of(payload, self.turn_id_key),
            cwd=text_of(payload, "cwd"),
        )
        if kind == events.PROMPT:
            event.prompt = " ".join(text_of(payload, "prompt").split())
            if len(event.prompt) > _MAX_PROMPT_LENGTH:
                event.prompt = event.prompt[:_MAX_PROMPT_LENGTH] + "..."
            if event.subagent:
                event.kind = events.SUBAGENT_START
            elif not event.prompt or event.prompt.startswith(_NOTIFICATION_TAGS):
                event.kind = events.NOTIFICATION
                event.task_id = event.prompt.partition("<task-id>")[2].partition("</task-id>")[0]
        elif kind in (events.BEFORE_TOOL, events.AFTER_TOOL):
            event.tool_kind = self._kind_of_tool(tool_name)
            event.tool_input = payload.get("tool_input")
            event.call_id = text_of(payload, "tool_use_id")
        elif kind == events.STOP and event.subagent:
            event.kind = events.SUBAGENT_STOP
        elif kind == events.STOP and "background_tasks" in payload:
            tasks = items_of(payload, "background_tasks")
            event.running_tasks = [
                text_of(task, "id") for task in tasks if text_of(task, "status") not in _ENDED_STATUSES
            ]
        self.complete(event, payload)
        return event

    def complete(self, event: Event, payload: Payload) -> None:
        """Add to an event what only this agent reports."""

    def real_sender(self, payload: Payload) -> str:
        """Return the name of the agent that ran this agent's hook. Some agents load the settings of others."""
        return self.name

    def outcome_in(self, entry: Payload, call_id: str) -> str | None:
        """Return how a call has ended, if a transcript's entry says so: `RAN`, `STOPPED`, `REFUSED` or `ENDED`."""
        return None

    def output(self, event_name: str, *, warning: str, context: str) -> list[Payload]:
        """Return the lines that the hook prints, to show the person a warning and to give the model some context."""
        output: Payload = {}
        if warning:
            output["systemMessage"] = warning
        if context:
            output["hookSpecificOutput"] = {"hookEventName": event_name, "additionalContext": context}
        return [output]

    def uses_main_worktree_settings(self, worktree: str) -> bool:
        """Return whether, in a linked worktree, it runs the hooks in the main worktree's `project_settings`."""
        return False

    def user_path(self, name: str = "") -> str:
        """Return the path of an entry in the agent's own directory of settings."""
        directory = os.environ.get(self.user_directory_variable) or f"~/{self.user_directory}"
        return os.path.normpath(os.path.join(os.path.expanduser(directory), name))

    def _kind_of_tool(self, name: str) -> str:
        if name in self.edit_tools:
            return events.EDIT_TOOL
        return events.SHELL_TOOL if name in self.shell_tools else events.OTHER_TOOL


def text_of(value: object, *keys: str) -> str:
    """Return the string that some keys lead to in nested JSON objects, or an empty one if they lead to none."""
    found = value_of(value, *keys)
    return found if isinstance(found, str) else ""


def value_of(value: object, *keys: str) -> object:
    """Return what some keys lead to in nested JSON objects, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items_of(value: object, *keys: str) -> list[object]:
    """Return the list that some keys lead to in nested JSON objects, or an empty one if they lead to none."""
    found = value_of(value, *keys)
    return found if isinstance(found, list) else []
