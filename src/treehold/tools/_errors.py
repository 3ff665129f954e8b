"""Errors in the form that a model gets.

They reveal nothing about the host, the rules or the targets of symlinks. So most of the library's messages
are replaced with a fixed one for their code.
"""

import itertools
import json
import re
from collections.abc import Callable, Mapping, Sequence

from treehold import ConflictError, ConflictKind, HeadMovedError, TreeholdError
from treehold._errors import refused_paths
from treehold.tools._definitions import Json
from treehold.tools._fitting import printable

_NameOf = Callable[[str], str | None]
"""Returns what an error calls a path, or None if it must not name it."""

_CODES_WITH_SAFE_MESSAGES = (
    "no_match",
    "ambiguous_match",
    "invalid_arguments",
    "illegal_byte_sequence",
    "checkpoint_not_found",
    "unknown_tool",
)
"""The codes whose own message and hint are passed on."""
_FIXED_MESSAGES = {
    "not_found": "No such file or directory.",
    "not_a_directory": "It, or a name on the way to it, is not a directory. Check the path.",
    "is_a_directory": "It is a directory. Give the path of a file in it.",
    "already_exists": "It already exists. Choose another path, or remove it first.",
    "permission_denied": "This is not permitted.",
    "operation_not_permitted": "This cannot be done to it. If it is needed, ask the user.",
    "invalid_path": "The path is not valid, or leads outside the workspace. Write it relative to the root.",
    "limit_exceeded": "A limit on size or time would be exceeded. Nothing was written. Try less at once.",
    "conflict": "Somebody else's change is in the way. Nothing was written.",
    "symlink_loop": "The path goes through too many symlinks. Give the file's own path.",
    "directory_not_empty": "The directory is not empty. Pass recursive to remove all in it.",
    "unsupported": "This is not supported here.",
    "unavailable": "It is not available: the revision did not save it, or the workspace or the draft has gone.",
    "storage_corrupted": "The saved history is damaged. The files are not affected. Tell the user.",
    "rollback_failed": "The write failed, and so did its rollback. The next call tries again.",
    "io_error": "The operation failed. If it fails again, tell the user.",
}
_MAX_PATHS_NAMED = 10
_HIDDEN_PATH = "[a path]"
_REPLACED_CODES = {
    "head_moved": "conflict",
    "transaction_busy": "unavailable",
    "transaction_ended": "unavailable",
}


class ToolError(TreeholdError):
    """An error whose message was written for the model, and is passed on as it is."""

    def __init__(self, code: str, message: str, path: str | None = None) -> None:
        super().__init__(message, path=path)
        self.code = code


def describe_error(
    error: Exception, spellings: Mapping[str, str], may_name: Callable[[str], bool] = lambda _: False
) -> Json:
    """Return an error's `code` and `message`, and its `path` if the model may be told of that.

    Args:
        error: What a call raised.
        spellings: How the model spelled each path that it gave.
        may_name: Returns whether the error may name a path that is not in `spellings`.
    """
    if not isinstance(error, TreeholdError):
        return {"code": "io_error", "message": _FIXED_MESSAGES["io_error"]}

    def name_of(path: str) -> str | None:
        return spellings.get(path) or (path if may_name(path) else None)

    code = "conflict" if isinstance(error, ConflictError) else _REPLACED_CODES.get(error.code, error.code)
    if isinstance(error, ToolError) or code in _CODES_WITH_SAFE_MESSAGES:
        message = "\n".join(part for part in (error.message, error.hint) if part)
    elif isinstance(error, HeadMovedError):
        message = (
            "git's HEAD has moved since then. Nothing was written. Edit the files instead, or ask the user."
        )
    else:
        if code not in _FIXED_MESSAGES:
            code = "io_error"
        message = _FIXED_MESSAGES[code] + _advice(error, name_of)
    if error.edit is not None:
        message = f"edit {error.edit + 1}: {message}"

    path = name_of(error.path) if error.path else None
    if path is None:
        return {"code": code, "message": message}
    return {"code": code, "path": path, "message": message}


def _advice(error: TreeholdError, name_of: _NameOf) -> str:
    """Return the sentences to append to a fixed message, if there are any that help."""
    if error.code == "not_found" and (error.hint or "").startswith("Did you mean"):
        return " There is a name that differs only in case or in look-alike characters: list the directory."
    if error.code == "not_found":
        return " List the directory, or look for the name with a glob."
    if asked := refused_paths(error):
        if not error.hint:
            return " The person declined."
        return f" The person said: {_without_hidden_paths(error.hint, asked, name_of)}"
    if not isinstance(error, ConflictError):
        return ""
    conflicts = _conflicting_paths(error, name_of)
    if error.transaction is not None:
        return f"{conflicts} Rebase the draft to see the conflicts."
    if any(conflict.kind is ConflictKind.IN_USE for conflict in error.conflicts):
        return f"{conflicts} Another program is writing to it. Try again once that has finished."
    if error.path is not None:
        return (
            f"{conflicts} It has changed since you read it, or you have not read it. Read it, and try again."
        )
    return f"{conflicts} Read and edit those yourself, and give paths to undo the rest." if conflicts else ""


def _conflicting_paths(error: ConflictError, name_of: _NameOf) -> str:
    """Return a sentence that lists the paths of a conflict, or nothing if none of them may be named."""
    names = (name_of(conflict.path) for conflict in error.conflicts)
    shown = [printable(name) for name in itertools.islice(filter(None, names), _MAX_PATHS_NAMED)]
    if not shown:
        return ""
    others = len(error.conflicts) - len(shown)
    return f" In conflict: {', '.join(shown)}{f' and {others} more' if others else ''}."


def _without_hidden_paths(reason: str, asked: Sequence[str], name_of: _NameOf) -> str:
    """Return a handler's reason for a refusal, without the paths of its question that the model may not be told of.

    A handler is shown where a symlink leads. It may quote such a path whole, escaped, or one name at a time.
    """
    hidden = [path for path in asked if name_of(path) is None]
    known_names = {name for path in set(asked).difference(hidden) for name in path.split("/")}
    words = {*hidden, *(name for path in hidden for name in path.split("/") if name not in known_names)}
    forms = {
        form for word in words for form in (word, repr(word)[1:-1], ascii(word)[1:-1], json.dumps(word)[1:-1])
    }
    quoted = sorted((form for form in forms if form in reason and form != "."), key=len, reverse=True)
    if not quoted:
        return reason
    return re.sub(rf"(?<!\w)(?:{'|'.join(map(re.escape, quoted))})(?!\w)", _HIDDEN_PATH, reason)
