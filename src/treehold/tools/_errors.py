"""Errors in the form that a model gets.

They name no path that the model did not give, and reveal nothing about the host or the rules. So most of
the library's messages are replaced with a fixed one for their code.
"""

from collections.abc import Mapping

from treehold import ConflictError, TreeholdError
from treehold.tools._definitions import Json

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
    "not_a_directory": "It, or a name on the way to it, is not a directory.",
    "is_a_directory": "It is a directory.",
    "already_exists": "It already exists.",
    "permission_denied": "This is not permitted.",
    "operation_not_permitted": "This cannot be done to it.",
    "invalid_path": "The path is not valid, or leads outside the workspace.",
    "limit_exceeded": "A limit on size or time would be exceeded. Nothing was written.",
    "conflict": "Somebody else's change is in the way. Nothing was written.",
    "symlink_loop": "The path goes through too many symlinks.",
    "directory_not_empty": "The directory is not empty. Pass recursive to remove all in it.",
    "unsupported": "This is not supported here.",
    "unavailable": "It is not available: the revision did not save it, or the workspace or the draft has gone.",
    "storage_corrupted": "The saved history is damaged. The files are not affected.",
    "rollback_failed": "The write failed, and so did its rollback. The next call tries again.",
    "io_error": "The operation failed.",
}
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


def describe_error(error: Exception, spellings: Mapping[str, str]) -> Json:
    """Return an error's `code` and `message`, and its `path` if that is among the call's `spellings`."""
    if not isinstance(error, TreeholdError):
        return {"code": "io_error", "message": _FIXED_MESSAGES["io_error"]}

    code = "conflict" if isinstance(error, ConflictError) else _REPLACED_CODES.get(error.code, error.code)
    if isinstance(error, ToolError) or code in _CODES_WITH_SAFE_MESSAGES:
        message = "\n".join(part for part in (error.message, error.hint) if part)
    else:
        if code not in _FIXED_MESSAGES:
            code = "io_error"
        message = _FIXED_MESSAGES[code] + _advice(error)
    if error.edit is not None:
        message = f"edit {error.edit + 1}: {message}"

    path = spellings.get(error.path or "")
    if path is None:
        return {"code": code, "message": message}
    return {"code": code, "path": path, "message": message}


def _advice(error: TreeholdError) -> str:
    """Return the sentences to append to a fixed message, if there are any that help."""
    if error.code == "not_found" and (error.hint or "").startswith("Did you mean"):
        return " There is a name that differs only in case or in look-alike characters: list the directory."
    if error.message == "it was not approved.":
        return f" The person said: {error.hint}" if error.hint else " The person declined."
    if isinstance(error, ConflictError) and error.transaction is not None:
        return " Rebase the draft to see the conflicts."
    if isinstance(error, ConflictError) and error.path is not None:
        return " It has changed since you read it, or you have not read it. Read it, and try again."
    return ""
