"""The tools of the reference filesystem server: their names, arguments and hints."""

from typing import Any, NamedTuple

_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}
_TEXTS = {"type": "array", "items": _TEXT}
_EDITS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"oldText": _TEXT, "newText": _TEXT},
        "required": ["oldText", "newText"],
    },
}


class Tool(NamedTuple):
    about: str
    required: dict[str, Any]
    optional: dict[str, Any]
    hints: tuple[bool, bool] | None = None
    """If it writes: whether it is idempotent, and whether it is destructive."""

    def definition(self, name: str) -> dict[str, Any]:
        hints = {"readOnlyHint": self.hints is None, "openWorldHint": False}
        hints |= dict(zip(("idempotentHint", "destructiveHint"), self.hints or (), strict=False))
        content = {"type": "array"} if name == "read_media_file" else _TEXT
        return {
            "name": name,
            "description": self.about,
            "inputSchema": {
                "type": "object",
                "properties": self.required | self.optional,
                "required": list(self.required),
            },
            "outputSchema": {"type": "object", "properties": {"content": content}, "required": ["content"]},
            "annotations": hints,
        }


_PATH, _LINES, _EXCLUDING = {"path": _TEXT}, {"head": _NUMBER, "tail": _NUMBER}, {"excludePatterns": _TEXTS}
TOOLS = {
    "read_file": Tool("The older name of read_text_file.", _PATH, _LINES),
    "read_text_file": Tool("Read a text file, or only its first (head) or last (tail) lines.", _PATH, _LINES),
    "read_media_file": Tool("Read an image, a sound or another binary file.", _PATH, {}),
    "read_multiple_files": Tool(
        "Read several text files. One that fails does not stop the rest.", {"paths": _TEXTS}, {}
    ),
    "write_file": Tool("Create or overwrite a text file.", _PATH | {"content": _TEXT}, {}, (True, True)),
    "edit_file": Tool(
        "Replace text in a file, and return the diff. Each oldText must occur once.",
        _PATH | {"edits": _EDITS},
        {"dryRun": {"type": "boolean"}},
        (False, True),
    ),
    "create_directory": Tool("Make a directory, and those above it.", _PATH, {}, (True, False)),
    "list_directory": Tool("List a directory.", _PATH, {}),
    "list_directory_with_sizes": Tool(
        "List a directory, with sizes.", _PATH, {"sortBy": {"type": "string", "enum": ["name", "size"]}}
    ),
    "directory_tree": Tool("All that is beneath a directory, as JSON.", _PATH, _EXCLUDING),
    "move_file": Tool(
        "Move or rename. The destination must not exist.",
        {"source": _TEXT, "destination": _TEXT},
        {},
        (False, True),
    ),
    "search_files": Tool(
        "Find paths by a glob such as **/*.py, starting at path.", _PATH | {"pattern": _TEXT}, _EXCLUDING
    ),
    "get_file_info": Tool("The size, times, kind and permissions of a path.", _PATH, {}),
    "list_allowed_directories": Tool("The directories that these tools can reach.", {}, {}),
}
