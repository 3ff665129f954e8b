"""Cursor. This adapter is written from descriptions of its hooks, and has never been run against it."""

from types import MappingProxyType

from treehold._agents import events
from treehold._agents.adapters.base import Adapter, Payload, items_of, text_of
from treehold._agents.events import Event


class _Cursor(Adapter):
    name = "cursor"
    title = "Cursor"
    programs = ("cursor", "cursor-agent")
    event_kinds = MappingProxyType(
        {
            "beforeSubmitPrompt": events.PROMPT,
            "preToolUse": events.BEFORE_TOOL,
            "postToolUse": events.AFTER_TOOL,
            "postToolUseFailure": events.AFTER_TOOL,
            "stop": events.STOP,
            "sessionEnd": events.END,
        }
    )
    edit_tools = ("Write", "Delete", "StrReplace")
    shell_tools = ("Shell",)

    project_settings = ".cursor/hooks.json"
    user_directory = ".cursor"
    user_settings = "hooks.json"
    settings_format = "list"
    undo_command = ("skill.md", ".cursor/skills/treehold-undo/SKILL.md", "skills/treehold-undo/SKILL.md")
    install_remark = "Support for Cursor is written from its documentation, and has not been tested with it."

    def complete(self, event: Event, payload: Payload) -> None:
        event.conversation = text_of(payload, "conversation_id") or event.conversation
        # Most events have no `cwd`, and a user's hooks run in Cursor's own directory.
        roots = items_of(payload, "workspace_roots")
        if not event.cwd and roots:
            event.cwd = text_of(roots[0])

    def output(self, event_name: str, *, warning: str, context: str) -> list[Payload]:
        # It shows no message without blocking the tool, so the model is asked to pass a warning on.
        text = f"{context} Tell the user this: {warning}".strip() if warning else context
        return [{"additional_context": text} if text else {}]


ADAPTER = _Cursor()
