"""Errors as a model is told of them: no path that it did not give, and nothing of the host or the policy."""

from collections.abc import Mapping

from treehold._errors import ConflictError, TreeholdError
from treehold.tools._definitions import Json

_OWN_WORDS = (
    "no_match",
    "ambiguous_match",
    "invalid_arguments",
    "illegal_byte_sequence",
    "checkpoint_not_found",
    "unknown_tool",
)
_WORDS = {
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
    "rollback_failed": "The write failed, and so did taking it back. The next call tries again.",
    "io_error": "The operation failed.",
}
_CODES = {"head_moved": "conflict", "transaction_busy": "unavailable", "transaction_ended": "unavailable"}


class ToolError(TreeholdError):
    """Its words are meant for the model."""

    def __init__(self, code: str, message: str, path: str | None = None) -> None:
        super().__init__(message, path=path)
        self.code = code


def describe(error: Exception, given: Mapping[str, str]) -> Json:
    """`given` has the caller's spelling of each path that it named, by the ways in which an error may name it."""
    if not isinstance(error, TreeholdError):
        return {"code": "io_error", "message": _WORDS["io_error"]}
    code = "conflict" if isinstance(error, ConflictError) else _CODES.get(error.code, error.code)
    if isinstance(error, ToolError) or code in _OWN_WORDS:
        message = "\n".join(filter(None, (error.message, error.hint)))
    else:
        message = _WORDS[code if code in _WORDS else (code := "io_error")] + _advice(error)
    path = given.get(error.path or "")
    message = message if error.edit is None else f"edit {error.edit + 1}: {message}"
    return {"code": code} | ({} if path is None else {"path": path}) | {"message": message}


def _advice(error: TreeholdError) -> str:
    if error.code == "not_found" and (error.hint or "").startswith("Did you mean"):
        return " There is a name that differs only in case or in look-alike characters: list the directory."
    if error.message == "it was not approved.":
        return f" The person said: {error.hint}" if error.hint else " The person declined."
    if isinstance(error, ConflictError) and error.transaction is not None:
        return " Rebase the draft to see the conflicts."
    if isinstance(error, ConflictError) and error.path is not None:
        return " It has changed since you read it, or you have not read it. Read it, and try again."
    return ""
