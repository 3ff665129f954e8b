"""What each agent calls things."""

PROMPT, BEFORE, AFTER, STOP, INTERRUPT, END = "prompt", "before", "after", "stop", "interrupt", "end"
SOCKET = "hooks.socket"
_COMMON = {"UserPromptSubmit": PROMPT, "PreToolUse": BEFORE, "PostToolUse": AFTER, "Stop": STOP}
_GEMINI = {"BeforeAgent": PROMPT, "BeforeTool": BEFORE, "AfterTool": AFTER, "AfterAgent": STOP}
EVENTS = {
    "claude": _COMMON | {"PostToolUseFailure": AFTER, "SessionEnd": END},
    "codex": _COMMON | {"Interrupt": INTERRUPT, "SessionEnd": END},
    "gemini": _GEMINI | {"SessionEnd": END},
}
SETTINGS = {
    "claude": ".claude/settings.local.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
SECOND = {"claude": 1, "codex": 1, "gemini": 1000}
"""In the unit of its timeouts."""

# What changes while one of these runs is the person's doing. A subagent's own tools have hooks of their own.
HARMLESS = {
    *(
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
    ),
    *(
        "read_file",
        "read_many_files",
        "list_directory",
        "glob",
        "grep_search",
        "web_fetch",
        "google_web_search",
    ),
    *("ask_user", "write_todos", "update_plan", "request_user_input", "view_image"),
}
