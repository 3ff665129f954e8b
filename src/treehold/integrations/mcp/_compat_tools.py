"""The definitions of the reference filesystem server's tools: their names, arguments and hints."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_STRING = {"type": "string"}
_NUMBER = {"type": "number"}
_STRINGS = {"type": "array", "items": _STRING}
_EDITS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"oldText": _STRING, "newText": _STRING},
        "required": ["oldText", "newText"],
    },
}

_PATH = {"path": _STRING}
_HEAD_AND_TAIL = {"head": _NUMBER, "tail": _NUMBER}
_EXCLUDE_PATTERNS = {"excludePatterns": _STRINGS}


@dataclass(frozen=True)
class Tool:
    """One tool, apart from its name. `required` and `optional` hold the JSON schemas of its arguments."""

    description: str
    required: Mapping[str, Any] = field(default_factory=dict)
    optional: Mapping[str, Any] = field(default_factory=dict)
    only_reads: bool = True
    is_idempotent: bool = False
    is_destructive: bool = False
    returns_blocks: bool = False
    """Whether it returns a list of content blocks, and not text."""

    def input_schema(self) -> dict[str, Any]:
        """Return the JSON schema of all its arguments together."""
        return {
            "type": "object",
            "properties": {**self.required, **self.optional},
            "required": list(self.required),
        }

    def definition(self, name: str) -> dict[str, Any]:
        """Return its MCP definition."""
        hints = {"readOnlyHint": self.only_reads, "openWorldHint": False}
        if not self.only_reads:
            hints |= {"idempotentHint": self.is_idempotent, "destructiveHint": self.is_destructive}
        content = {"type": "array"} if self.returns_blocks else _STRING
        return {
            "name": name,
            "description": self.description,
            "inputSchema": self.input_schema(),
            "outputSchema": {"type": "object", "properties": {"content": content}, "required": ["content"]},
            "annotations": hints,
        }


TOOLS = {
    "read_file": Tool("The older name of read_text_file.", required=_PATH, optional=_HEAD_AND_TAIL),
    "read_text_file": Tool(
        "Read a text file, or only its first (head) or last (tail) lines.",
        required=_PATH,
        optional=_HEAD_AND_TAIL,
    ),
    "read_media_file": Tool(
        "Read an image, a sound or another binary file.", required=_PATH, returns_blocks=True
    ),
    "read_multiple_files": Tool(
        "Read several text files. One that fails does not stop the rest.", required={"paths": _STRINGS}
    ),
    "write_file": Tool(
        "Create or overwrite a text file.",
        required=_PATH | {"content": _STRING},
        only_reads=False,
        is_idempotent=True,
        is_destructive=True,
    ),
    "edit_file": Tool(
        "Replace text in a file, and return the diff. Each oldText must occur once.",
        required=_PATH | {"edits": _EDITS},
        optional={"dryRun": {"type": "boolean"}},
        only_reads=False,
        is_destructive=True,
    ),
    "create_directory": Tool(
        "Make a directory, and those above it.", required=_PATH, only_reads=False, is_idempotent=True
    ),
    "list_directory": Tool("List a directory.", required=_PATH),
    "list_directory_with_sizes": Tool(
        "List a directory, with sizes.",
        required=_PATH,
        optional={"sortBy": {"type": "string", "enum": ["name", "size"]}},
    ),
    "directory_tree": Tool(
        "All that is beneath a directory, as JSON.", required=_PATH, optional=_EXCLUDE_PATTERNS
    ),
    "move_file": Tool(
        "Move or rename. The destination must not exist.",
        required={"source": _STRING, "destination": _STRING},
        only_reads=False,
        is_destructive=True,
    ),
    "search_files": Tool(
        "Find paths by a glob such as **/*.py, starting at path.",
        required=_PATH | {"pattern": _STRING},
        optional=_EXCLUDE_PATTERNS,
    ),
    "get_file_info": Tool("The size, times, kind and permissions of a path.", required=_PATH),
    "list_allowed_directories": Tool("The directories that these tools can reach."),
}
