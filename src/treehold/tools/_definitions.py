"""The one table of tools, and its form for each provider. Every byte of it is paid for in every request."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from treehold._errors import InvalidArgumentError

Json = dict[str, Any]


class Field(NamedTuple):
    type: str
    """A JSON type; or `strings`, or `edits`."""
    about: str = ""
    choices: Sequence[str] = ()
    is_required: bool = False


class Tool(NamedTuple):
    about: str
    fields: Mapping[str, Field]
    only_reads: bool = True


_TEXT, _NUMBER, _FLAG, _LIST = map(Field, ("string", "integer", "boolean", "strings"))
_NEEDED = Field("string", is_required=True)
_AT = Field("string", "A revision")
_PAGED = {"cursor": _TEXT, "max_bytes": _NUMBER}
_SIZED = {"max_bytes": _NUMBER, "max_file_bytes": Field("integer", "Per diff; 0 for none")}

OPERATIONS = {
    "write_text": "path text",
    "write_bytes": "path data",
    "write_json": "path text",
    "append_text": "path text",
    "append_bytes": "path data",
    "replace": "path old new all? exact?",
    "insert": "path line text",
    "replace_across": "pattern replacement path? include? exclude? regex? ignore_case?",
    "patch": "text path?",
    "mkdir": "path",
    "remove": "path recursive?",
    "copy": "path destination overwrite?",
    "move": "path destination overwrite?",
    "symlink": "path target",
    "hardlink": "path target",
    "chmod": "path mode",
}
EDIT = {
    "op": Field("string", "", list(OPERATIONS), True),
    **dict.fromkeys(["path", "text", "old", "new", "pattern", "replacement", "destination", "target"], _TEXT),
    "data": Field("string", "Base64"),
    "mode": Field("string", "Octal"),
    "line": Field("integer", "Insert after it; 0 is the top"),
    **dict.fromkeys(["include", "exclude"], _LIST),
    **dict.fromkeys(["all", "exact", "regex", "ignore_case", "recursive", "overwrite"], _FLAG),
}
TOOLS = {
    "workspace_read": Tool(
        "Read a file as numbered lines, or an image. Give a line range or a byte offset for a part.",
        {
            "path": _NEEDED,
            **dict.fromkeys(["start_line", "end_line", "offset", "max_bytes"], _NUMBER),
            "at": _AT,
        },
    ),
    "workspace_list": Tool("List a directory.", {"path": _TEXT, "recursive": _FLAG, "at": _AT, **_PAGED}),
    "workspace_glob": Tool(
        "Find paths by a glob such as **/*.py, starting at path.",
        {
            "pattern": _NEEDED,
            "path": _TEXT,
            "exclude": _LIST,
            "ignored": _FLAG,
            "limit": _NUMBER,
            "at": _AT,
            **_PAGED,
        },
    ),
    "workspace_search": Tool(
        "Search files under path for literal text or a regex. include and exclude are globs such as **/*.py.",
        {
            "pattern": _NEEDED,
            "path": _TEXT,
            **dict.fromkeys(["include", "exclude"], _LIST),
            **dict.fromkeys(["regex", "ignore_case", "multiline", "ignored"], _FLAG),
            **dict.fromkeys(["context", "limit"], _NUMBER),
            "output": Field("string", "", ["matches", "files", "counts"]),
            "at": _AT,
            **_PAGED,
        },
    ),
    "workspace_apply": Tool(
        "Make edits in order, all or none, as one step that can be undone. Encodings and line endings are kept. "
        "replace: old must occur once, unless all. replace_across: pattern to replacement in every file under path. "
        "patch: a diff in text. copy, move: path to destination. Read a file before overwriting it.",
        {"edits": Field("edits", is_required=True), "label": _TEXT, "dry_run": _FLAG, **_SIZED},
        False,
    ),
    "workspace_diff": Tool(
        "Show what a step changed, or the changes between revisions (c12, a label, s7, s7^). new defaults to now.",
        {
            **dict.fromkeys(["old", "new", "step"], _TEXT),
            "paths": _LIST,
            "patch": _FLAG,
            "max_text_bytes": _NUMBER,
            **_PAGED,
            **_SIZED,
        },
    ),
    "workspace_checkpoint": Tool("Save the whole tree as a revision.", {"label": _TEXT}, False),
    "workspace_history": Tool("List steps and checkpoints, newest first.", {"limit": _NUMBER, **_PAGED}),
    "workspace_undo": Tool(
        "Undo one of your steps, by default the latest; or restore a revision.",
        {"step": _TEXT, "restore": _AT, "paths": _LIST, "dry_run": _FLAG, **_SIZED},
        False,
    ),
    "workspace_draft": Tool(
        "Work in a private draft, which all other tools then use. rebase brings in outside changes and lists "
        "conflicts. resolve ends one: give path, and take or text.",
        {
            "action": Field("string", "", ["begin", "rebase", "resolve", "commit", "discard"], True),
            **dict.fromkeys(["name", "path", "text"], _TEXT),
            "take": Field("string", "", ["draft", "parent"]),
            **_PAGED,
        },
        False,
    ),
    "workspace_sync": Tool(
        "Record and list changes that were made outside these tools.",
        {"path": _TEXT, "max_bytes": _NUMBER},
        False,
    ),
}
_PROVIDERS = (None, "mcp", "anthropic", "openai", "gemini")


def export(tools: Mapping[str, Tool], provider: str | None) -> list[Json]:
    if provider not in _PROVIDERS:
        raise InvalidArgumentError(
            f"provider must be one of {', '.join(map(str, _PROVIDERS))}, not {provider!r}."
        )
    key = {"mcp": "inputSchema", "anthropic": "input_schema"}.get(provider or "", "parameters")
    exported = []
    for name, tool in tools.items():
        definition: Json = {"name": name, "description": tool.about, key: _object(tool.fields, provider)}
        if provider == "openai":
            definition |= {"type": "function", "strict": True}
        elif provider == "mcp":
            destroys = not tool.only_reads and name not in ("workspace_checkpoint", "workspace_sync")
            definition["annotations"] = {
                "readOnlyHint": tool.only_reads,
                "destructiveHint": destroys,
                "openWorldHint": False,
            }
        exported.append(definition)
    return exported


def _object(fields: Mapping[str, Field], provider: str | None) -> Json:
    """OpenAI's strict mode wants every field required, and so the optional ones nullable."""
    is_strict = provider == "openai"
    schema: Json = {
        "type": "object",
        "properties": {name: _field(each, provider) for name, each in fields.items()},
    }
    if required := [name for name, each in fields.items() if each.is_required or is_strict]:
        schema["required"] = required
    return schema if provider == "gemini" else schema | {"additionalProperties": False}


def _field(field: Field, provider: str | None) -> Json:
    schema: Json = {"type": field.type}
    if field.type in ("strings", "edits"):
        schema = {
            "type": "array",
            "items": _object(EDIT, provider) if field.type == "edits" else {"type": "string"},
        }
    is_nullable = provider == "openai" and not field.is_required
    if field.choices:
        schema["enum"] = [*field.choices, *[None] * is_nullable]
    if is_nullable:
        schema["type"] = [schema["type"], "null"]
    return schema | ({"description": field.about} if field.about else {})
