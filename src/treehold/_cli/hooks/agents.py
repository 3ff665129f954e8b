"""What differs between the supported agents: their events, their settings files and their tools.

The hook's client imports this on every tool call, so it imports nothing itself, not even `enum`.
"""

# Our own names for events. The client sends these to the watcher.
PROMPT = "prompt"
"""The person has sent a prompt, which begins a turn."""
BEFORE_TOOL = "before"
"""A tool is about to run."""
AFTER_TOOL = "after"
"""A tool has finished or failed."""
STOP = "stop"
"""The agent has finished its turn."""
INTERRUPT = "interrupt"
"""The person has stopped the turn."""
END = "end"
"""The conversation has ended."""

SOCKET_NAME = "hooks.socket"
"""The name of the watcher's socket in the store's directory."""

_CLAUDE_AND_CODEX_EVENTS = {
    "UserPromptSubmit": PROMPT,
    "PreToolUse": BEFORE_TOOL,
    "PostToolUse": AFTER_TOOL,
    "Stop": STOP,
}
EVENTS = {
    "claude": _CLAUDE_AND_CODEX_EVENTS | {"PostToolUseFailure": AFTER_TOOL, "SessionEnd": END},
    "codex": _CLAUDE_AND_CODEX_EVENTS | {"Interrupt": INTERRUPT, "SessionEnd": END},
    "gemini": {
        "BeforeAgent": PROMPT,
        "BeforeTool": BEFORE_TOOL,
        "AfterTool": AFTER_TOOL,
        "AfterAgent": STOP,
        "SessionEnd": END,
    },
}
"""For each agent, our name for each of its events."""

SETTINGS_PATHS = {
    "claude": ".claude/settings.local.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
"""For each agent, the file in a project that its hooks are installed in."""

TIMEOUT_UNITS_PER_SECOND = {"claude": 1, "codex": 1, "gemini": 1000}

READ_ONLY_TOOLS = {
    # Claude Code. `Task` and `Agent` start a subagent, whose own tools have hooks of their own.
    "Read",
    "Glob",
    "Grep",
    "WebFetch",
    "WebSearch",
    "Task",
    "Agent",
    "TodoWrite",
    "AskUserQuestion",
    "ExitPlanMode",
    # Gemini CLI
    "read_file",
    "read_many_files",
    "list_directory",
    "glob",
    "grep_search",
    "web_fetch",
    "google_web_search",
    "ask_user",
    "write_todos",
    # Codex
    "update_plan",
    "request_user_input",
    "view_image",
}
"""The tools that write no files. What changes while one runs is the person's doing, so it is not recorded."""
