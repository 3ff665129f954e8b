"""The table of tools, and its form for each provider.

Every byte of a definition is paid for in every request to the model, so descriptions are kept short.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from treehold import InvalidArgumentError

Json = dict[str, Any]


class Field(NamedTuple):
    """One argument of a tool or of an edit."""

    type: str
    """A JSON type, or `strings` for a list of strings, or `edits` for a list of edits."""
    description: str = ""
    choices: Sequence[str] = ()
    is_required: bool = False


class Tool(NamedTuple):
    """One tool, apart from its name."""

    description: str
    fields: Mapping[str, Field]
    only_reads: bool = True
    is_destructive: bool = False
    """Whether it can overwrite or delete something."""


_STRING = Field("string")
_INTEGER = Field("integer")
_BOOLEAN = Field("boolean")
_STRINGS = Field("strings")
_REQUIRED_STRING = Field("string", is_required=True)
_REVISION = Field("string", "A revision")
_ENCODING = Field("string", "Default: detected")
_PAGING = {"cursor": _STRING, "max_bytes": _INTEGER}
_DIFF_BUDGETS = {"max_bytes": _INTEGER, "max_file_bytes": Field("integer", "Per diff; 0 for none")}

OPERATIONS = {
    "write_text": "path text encoding?",
    "write_bytes": "path data",
    "write_json": "path text encoding?",
    "append_text": "path text encoding?",
    "append_bytes": "path data",
    "replace": "path old new all? exact? encoding?",
    "insert": "path line text encoding?",
    "edit_cell": "path cell text? action? cell_type?",
    "replace_across": "pattern replacement path? include? exclude? regex? ignore_case? encoding?",
    "patch": "text path? encoding?",
    "mkdir": "path",
    "remove": "path recursive?",
    "copy": "path destination overwrite?",
    "move": "path destination overwrite?",
    "symlink": "path target",
    "hardlink": "path target",
    "chmod": "path mode",
}
"""The fields that each kind of edit takes, as errors show them to the model. `?` marks an optional one."""

EDIT_FIELDS = {
    "op": Field("string", choices=list(OPERATIONS), is_required=True),
    "path": _STRING,
    "text": _STRING,
    "old": _STRING,
    "new": _STRING,
    "pattern": _STRING,
    "replacement": _STRING,
    "destination": _STRING,
    "target": _STRING,
    "data": Field("string", "Base64"),
    "mode": Field("string", "Octal"),
    "line": Field("integer", "Insert after it; 0 is the top"),
    "cell": Field("integer", "From 1. To insert: the cell before, or 0"),
    "action": Field("string", choices=["replace", "insert", "delete"]),
    "cell_type": Field("string", choices=["code", "markdown", "raw"]),
    "include": _STRINGS,
    "exclude": _STRINGS,
    "all": _BOOLEAN,
    "exact": _BOOLEAN,
    "regex": _BOOLEAN,
    "ignore_case": _BOOLEAN,
    "recursive": _BOOLEAN,
    "overwrite": _BOOLEAN,
    "encoding": _ENCODING,
}
"""The fields of all kinds of edit in one object, because not every provider takes a union of schemas."""

TOOLS = {
    "workspace_read": Tool(
        "Read a file as numbered lines, a notebook as cells, or an image. "
        "Give a line range or a byte offset for a part.",
        {
            "path": _REQUIRED_STRING,
            "start_line": _INTEGER,
            "end_line": _INTEGER,
            "offset": Field("integer", "In bytes, not lines"),
            "raw": Field("boolean", "A notebook's JSON; long lines whole"),
            "max_bytes": _INTEGER,
            "at": _REVISION,
            "encoding": _ENCODING,
        },
    ),
    "workspace_list": Tool(
        "List a directory.",
        {"path": _STRING, "recursive": _BOOLEAN, "at": _REVISION, **_PAGING},
    ),
    "workspace_glob": Tool(
        "Find paths by a glob such as **/*.py, starting at path.",
        {
            "pattern": _REQUIRED_STRING,
            "path": _STRING,
            "exclude": _STRINGS,
            "ignored": _BOOLEAN,
            "limit": _INTEGER,
            "at": _REVISION,
            **_PAGING,
        },
    ),
    "workspace_search": Tool(
        "Search files under path for literal text, or with regex for a pattern in ripgrep's syntax. "
        "include and exclude are globs such as **/*.py.",
        {
            "pattern": _REQUIRED_STRING,
            "path": _STRING,
            "include": _STRINGS,
            "exclude": _STRINGS,
            "regex": _BOOLEAN,
            "ignore_case": _BOOLEAN,
            "multiline": _BOOLEAN,
            "ignored": _BOOLEAN,
            "context": _INTEGER,
            "limit": _INTEGER,
            "output": Field("string", choices=["matches", "files", "counts"]),
            "at": _REVISION,
            **_PAGING,
        },
    ),
    "workspace_apply": Tool(
        "Make edits in order, all or none, as one step that can be undone. Encodings and line endings are kept. "
        "replace: old must occur once, unless all. replace_across: pattern to replacement in every file under path; "
        "a regex is in ripgrep's syntax, but its groups are \\1, not $1. edit_cell: change a notebook's cell to text. "
        "patch: a diff in text. copy, move: path to destination. Read a file before overwriting it.",
        {"edits": Field("edits", is_required=True), "label": _STRING, "dry_run": _BOOLEAN, **_DIFF_BUDGETS},
        only_reads=False,
        is_destructive=True,
    ),
    "workspace_diff": Tool(
        "Show what a step changed, or the changes between revisions (c12, a label, s7, s7^). new defaults to now.",
        {
            "old": _STRING,
            "new": _STRING,
            "step": _STRING,
            "paths": _STRINGS,
            "patch": _BOOLEAN,
            "max_text_bytes": _INTEGER,
            **_PAGING,
            **_DIFF_BUDGETS,
        },
    ),
    "workspace_checkpoint": Tool("Save the whole tree as a revision.", {"label": _STRING}, only_reads=False),
    "workspace_history": Tool("List steps and checkpoints, newest first.", {"limit": _INTEGER, **_PAGING}),
    "workspace_undo": Tool(
        "Undo one of your steps, by default the latest; or restore a revision.",
        {"step": _STRING, "restore": _REVISION, "paths": _STRINGS, "dry_run": _BOOLEAN, **_DIFF_BUDGETS},
        only_reads=False,
        is_destructive=True,
    ),
    "workspace_draft": Tool(
        "Work in a private draft, which all other tools then use. rebase brings in outside changes and lists "
        "conflicts. resolve ends one: give path, and prefer (a side for only the conflicting lines), "
        "take (a whole side) or text (the whole file).",
        {
            "action": Field(
                "string", choices=["begin", "rebase", "resolve", "commit", "discard"], is_required=True
            ),
            "name": _STRING,
            "path": _STRING,
            "text": _STRING,
            "take": Field("string", choices=["draft", "parent"]),
            "prefer": Field("string", choices=["draft", "parent"]),
            **_PAGING,
        },
        only_reads=False,
        is_destructive=True,
    ),
    "workspace_sync": Tool(
        "Record and list changes that were made outside these tools. "
        "One call examines at most {cap} entries, and the next resumes where it stopped.",
        {"path": _STRING, "max_bytes": _INTEGER},
        only_reads=False,
    ),
}

_SCHEMA_KEYS = {
    None: "parameters",
    "mcp": "inputSchema",
    "anthropic": "input_schema",
    "openai": "parameters",
    "openai-chat": "parameters",
    "gemini": "parameters",
}
"""The key under which each provider expects the schema of a tool's arguments."""


def definitions_for(tools: Mapping[str, Tool], provider: str | None) -> list[Json]:
    """Return the definitions of some tools, in a provider's form."""
    if not isinstance(provider, str | None) or provider not in _SCHEMA_KEYS:
        raise InvalidArgumentError(
            f"provider must be one of {', '.join(map(str, _SCHEMA_KEYS))}, not {provider!r}."
        )
    return [_definition(name, tool, provider) for name, tool in tools.items()]


def _definition(name: str, tool: Tool, provider: str | None) -> Json:
    if provider == "openai-chat":
        # Chat Completions takes what the Responses API does, one level further down.
        function = _definition(name, tool, "openai")
        return {"type": function.pop("type"), "function": function}
    definition: Json = {
        "name": name,
        "description": tool.description,
        _SCHEMA_KEYS[provider]: _object_schema(tool.fields, provider),
    }
    if provider == "openai":
        definition |= {"type": "function", "strict": True}
    elif provider == "mcp":
        definition["annotations"] = {
            "readOnlyHint": tool.only_reads,
            "destructiveHint": tool.is_destructive,
            "openWorldHint": False,
        }
    return definition


def _object_schema(fields: Mapping[str, Field], provider: str | None) -> Json:
    schema: Json = {
        "type": "object",
        "properties": {name: _field_schema(field, provider) for name, field in fields.items()},
    }
    # OpenAI's strict mode wants every field to be required. The optional ones are nullable instead.
    required = [name for name, field in fields.items() if field.is_required or provider == "openai"]
    if required:
        schema["required"] = required
    if provider != "gemini":
        schema["additionalProperties"] = False
    return schema


def _field_schema(field: Field, provider: str | None) -> Json:
    schema: Json
    if field.type == "edits":
        schema = {"type": "array", "items": _object_schema(EDIT_FIELDS, provider)}
    elif field.type == "strings":
        schema = {"type": "array", "items": {"type": "string"}}
    else:
        schema = {"type": field.type}
    if field.choices:
        schema["enum"] = list(field.choices)
    if provider == "openai" and not field.is_required:
        schema["type"] = [schema["type"], "null"]
        if field.choices:
            schema["enum"].append(None)
    if field.description:
        schema["description"] = field.description
    return schema
