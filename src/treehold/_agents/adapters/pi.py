"""pi. It has extensions and no hook commands, so our extension runs `treehold hook` with Claude Code's events."""

from treehold._agents.adapters.base import Adapter


class _Pi(Adapter):
    name = "pi"
    title = "pi"
    programs = ()  # An unrelated program has the same name, so only its directory shows that it is present.
    read_only_tools = ("read", "grep", "find", "ls")
    edit_tools = ("write", "edit")
    shell_tools = ("bash", "powershell")

    project_settings = ".pi/extensions/treehold.js"
    user_directory = ".pi/agent"
    user_directory_variable = "PI_CODING_AGENT_DIR"
    user_settings = "extensions/treehold.js"
    settings_format = "pi-extension.js"
    install_remark = "pi loads a project's extensions once you have trusted the project."


ADAPTER = _Pi()
