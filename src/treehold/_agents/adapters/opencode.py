"""opencode. It has plugins and no hook commands, so our plugin runs `treehold hook` with Claude Code's events."""

import os

from treehold._agents import events
from treehold._agents.adapters.base import COMMON_EVENTS, Adapter


class _Opencode(Adapter):
    name = "opencode"
    title = "opencode"
    programs = ("opencode",)
    event_kinds = COMMON_EVENTS | {"Interrupt": events.INTERRUPT}
    read_only_tools = (
        "read",
        "glob",
        "grep",
        "list",
        "webfetch",
        "websearch",
        "todowrite",
        "question",
        "skill",
        "task",
    )
    edit_tools = ("write", "edit", "apply_patch")
    shell_tools = ("bash",)

    project_settings = ".opencode/plugins/treehold.js"
    user_directory = ".config/opencode"
    user_settings = "plugins/treehold.js"
    settings_format = "opencode-plugin.js"
    undo_command = ("opencode-command.md", ".opencode/commands/treehold-undo.md", "commands/treehold-undo.md")

    def user_path(self, name: str = "") -> str:
        base = os.environ.get("XDG_CONFIG_HOME")
        return os.path.normpath(os.path.join(base, "opencode", name)) if base else super().user_path(name)


ADAPTER = _Opencode()
