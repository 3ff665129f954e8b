"""What each agent calls things."""

PROMPT, BEFORE, AFTER, STOP = "prompt", "before", "after", "stop"
SOCKET = "hooks.socket"
_CODEX = {"UserPromptSubmit": PROMPT, "PreToolUse": BEFORE, "PostToolUse": AFTER, "Stop": STOP}
EVENTS = {
    "claude": _CODEX | {"PostToolUseFailure": AFTER},
    "codex": _CODEX,
    "gemini": {"BeforeAgent": PROMPT, "BeforeTool": BEFORE, "AfterTool": AFTER, "AfterAgent": STOP},
}
SETTINGS = {
    "claude": ".claude/settings.local.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
TIMEOUTS = {"claude": 120, "codex": 120, "gemini": 120_000}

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
