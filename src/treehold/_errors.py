"""The error classes, and the one place where system errors are translated into them."""

import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from treehold._plain_data import PlainData, plain


class TreeholdError(Exception):
    """The base of every error that treehold raises.

    Where a built-in error means the same, such as `FileNotFoundError`, the class derives from that too.

    Attributes:
        message: What went wrong. The wording may change between releases.
        path: The path that it is about, as the caller spelled it.
        hint: What to do next.
    """

    code = "io_error"
    """A stable name for the kind of error."""
    edit: int | None = None
    """In a batch of several edits, the index of the one that failed."""
    transaction: str | None = None
    """After a failed commit, the name that the draft is kept under."""

    def __init__(self, message: str, *, path: str | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.hint = hint

    def __str__(self) -> str:
        cause = self.message if self.path is None else f"{self.path}: {self.message}"
        if self.edit is not None:
            cause = f"edit {self.edit + 1}: {cause}"
        return cause if self.hint is None else f"{cause}\n{self.hint}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message,), self.__dict__

    def to_dict(self) -> dict[str, Any]:
        """Return it as a command that fails prints it with `--json`."""
        return {"error": {"code": self.code, "path": self.path, "message": self.message, "hint": self.hint}}


class InvalidArgumentError(TreeholdError, ValueError):
    """An argument has a wrong type or value, or a patch, pattern or cursor is malformed."""

    code = "invalid_arguments"


class InvalidPathError(TreeholdError, ValueError):
    """A path is malformed, or leads outside the workspace."""

    code = "invalid_path"


class EncodingError(TreeholdError, ValueError):
    """A file is binary where text is needed, or its encoding cannot hold a character."""

    code = "illegal_byte_sequence"


class NoMatchError(TreeholdError, ValueError):
    """The text to replace, or the context of a hunk, is not in the file."""

    code = "no_match"


class AmbiguousMatchError(TreeholdError, ValueError):
    """The text to replace, or the context of a hunk, fits in more than one place."""

    code = "ambiguous_match"


class RevisionNotFoundError(TreeholdError, LookupError):
    """There is no such checkpoint, label or step."""

    code = "checkpoint_not_found"


class UnavailableError(TreeholdError):
    """The root is missing or replaced, the store is closed, or a revision did not save the path."""

    code = "unavailable"


class MountUnavailableError(UnavailableError, OSError):
    """The path is in a mount that is missing or replaced, while other mounts still work."""


class UnsupportedError(TreeholdError):
    """The platform, the backend, the store's format or the workspace's options do not support this."""

    code = "unsupported"


class CorruptStoreError(TreeholdError):
    """Something in the store is missing or damaged. The files in the tree are not affected."""

    code = "storage_corrupted"


class LimitError(TreeholdError):
    """The input is past a stated limit on size or time."""

    code = "limit_exceeded"


class QuotaError(LimitError):
    """The change would exceed one of the workspace's `Limits`. Nothing was written."""


class ConfigError(TreeholdError):
    """`treehold.toml` cannot be read, or holds a wrong key or value."""

    code = "invalid_arguments"

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, path="treehold.toml", hint=hint)


class HeadMovedError(TreeholdError):
    """An undo or a restore would cross a move of git's HEAD, and `force` was not given."""

    code = "head_moved"


class TransactionBusyError(TreeholdError):
    """The transaction is being committed, so it cannot be changed."""

    code = "transaction_busy"


class TransactionEndedError(TreeholdError):
    """The transaction has been committed or discarded."""

    code = "transaction_ended"


class FileError(TreeholdError, OSError):
    """An operation on a file failed. It is an `OSError`, with the usual `errno`."""

    _errno = errno.EIO

    def __init__(self, message: str, *, path: str | None = None, hint: str | None = None) -> None:
        super().__init__(message, path=path, hint=hint)
        self.errno = self._errno
        self.strerror = message
        self.filename = path


class NotFoundError(FileError, FileNotFoundError):
    """There is no such file, directory, draft or store."""

    code = "not_found"
    _errno = errno.ENOENT


class NotDirectoryError(FileError, NotADirectoryError):
    """A directory was needed, and something else is there."""

    code = "not_a_directory"
    _errno = errno.ENOTDIR


class IsDirectoryError(FileError, IsADirectoryError):
    """A file was needed, and a directory is there."""

    code = "is_a_directory"
    _errno = errno.EISDIR


class ExistsError(FileError, FileExistsError):
    """The path or the name is taken already."""

    code = "already_exists"
    _errno = errno.EEXIST


class DeniedError(FileError, PermissionError):
    """The rules, a person, a read-only mount or the file's own permissions refuse this."""

    code = "permission_denied"
    _errno = errno.EACCES
    _asked_paths: tuple[str, ...] = ()
    """The paths that an approval handler was asked about. Its refusal may quote them."""


class NotPermittedError(FileError, PermissionError):
    """treehold never does this: it would write to `.git`, say, or remove what cannot be saved."""

    code = "operation_not_permitted"
    _errno = errno.EPERM


class NotEmptyError(FileError):
    """The directory is not empty."""

    code = "directory_not_empty"
    _errno = errno.ENOTEMPTY


class SymlinkLoopError(FileError):
    """The path goes through too many symlinks."""

    code = "symlink_loop"
    _errno = errno.ELOOP


class DiskFullError(FileError):
    """The disk that holds the tree or the store has too little free space."""

    _errno = errno.ENOSPC


class ConflictKind(StrEnum):
    """How two changes to a path conflict."""

    BOTH_MODIFIED = "both_modified"
    """Both sides changed it, and the changes cannot be merged."""
    BOTH_CREATED = "both_created"
    """Both sides created it, differently."""
    MODIFIED_AND_DELETED = "modified_and_deleted"
    """One side changed it, and the other deleted it."""
    STRUCTURAL = "structural"
    """One side removed or replaced a directory in which the other has changes."""
    PARENT_CHANGED = "parent_changed"
    """It changed in the workspace, which a strict commit does not allow."""
    STALE = "stale"
    """It changed after it was read."""
    IN_USE = "in_use"
    """Another program has it open for writing."""
    MARKERS = "markers"
    """The draft's file still has the conflict markers that a rebase wrote."""


@dataclass(frozen=True)
class ConflictHunk(PlainData):
    """A run of lines that a draft and its parent changed in different ways."""

    line_number: int
    """Where it begins in the draft's file, from 1."""
    draft: str
    """The draft's lines."""
    parent: str
    """The workspace's lines."""


@dataclass(frozen=True)
class Conflict(PlainData):
    """A path at which two changes conflict."""

    path: str
    """The path."""
    kind: ConflictKind
    """How they conflict."""
    parent_diff: str | None = field(default=None, repr=False, compare=False)
    """In a transaction, the workspace's change to a text file."""
    draft_diff: str | None = field(default=None, repr=False, compare=False)
    """In a transaction, the draft's change to a text file."""
    merged: str | None = field(default=None, repr=False, compare=False)
    """In a transaction, the text with both changes, and with markers around each conflicting part."""
    hunks: tuple[ConflictHunk, ...] = field(default=(), repr=False, compare=False)
    """In a transaction, each conflicting part of a text file."""


class ConflictError(TreeholdError):
    """Somebody else's change is in the way. Nothing was written.

    Attributes:
        conflicts: Each path that is in conflict.
    """

    code = "conflict"

    def __init__(
        self,
        message: str,
        conflicts: Iterable[Conflict] = (),
        *,
        path: str | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(message, path=path, hint=hint)
        self.conflicts = tuple(conflicts)

    def to_dict(self) -> dict[str, Any]:
        """Return it as a command that fails prints it with `--json`, with the conflicts."""
        fields = super().to_dict()
        fields["error"]["conflicts"] = plain(self.conflicts)
        return fields


class RaceError(ConflictError):
    """Another program changed a path while treehold was writing it, and did so again at each retry."""


class NotAbsentError(ConflictError, FileExistsError):
    """The path exists, and the edit had `expect=ABSENT`."""

    code = "already_exists"


class RollbackError(TreeholdError):
    """A write failed, and so did rolling it back. The next operation finishes the rollback."""

    code = "rollback_failed"
    cause: BaseException | None = None
    """Why the write failed, or None if a crash cut it off."""
    rollback_cause: BaseException | None = None
    """Why the rollback failed."""


_BY_ERRNO: dict[int | None, type[TreeholdError]] = {
    **{kind._errno: kind for kind in FileError.__subclasses__()},
    errno.EDQUOT: DiskFullError,
    errno.EROFS: DeniedError,
    errno.EILSEQ: EncodingError,
    errno.ENAMETOOLONG: InvalidPathError,
    errno.ENOTSUP: UnsupportedError,
}


def translate(error: OSError, path: str | None) -> TreeholdError:
    """Return the treehold error for a system error. It names `path`, and no path of the host."""
    if isinstance(error, TreeholdError):
        return error
    kind = _BY_ERRNO.get(error.errno, FileError)
    message = os.strerror(error.errno).lower() if error.errno else str(error)
    hint = "Free some space and try again." if kind is DiskFullError else None
    translated = kind(f"{message}.", path=path, hint=hint)
    if isinstance(translated, OSError) and error.errno:
        translated.errno = error.errno
    return translated


class errors_at:
    """A context manager that translates system errors, and makes every error about a path name `path`.

    Code that does not know which path it is working on gives its errors the path "". With `keep_named`, only
    those errors are changed. This is a class because it is entered for every file, and a generator is slower.
    """

    def __init__(self, path: str | None, *, keep_named: bool = False) -> None:
        self._path = path
        self._keep_named = keep_named

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, TreeholdError):
            is_kept = error.path is None or (self._keep_named and error.path != "")
            if self._path is not None and not is_kept:
                error.path = self._path
        elif isinstance(error, OSError):
            raise translate(error, self._path) from error


def refusal_error(paths: tuple[str, ...], reason: str | None) -> DeniedError:
    """Return the error for an approval handler's refusal of a question about some paths."""
    error = DeniedError("it was not approved.", path=paths[0], hint=reason)
    error._asked_paths = paths
    return error


def refused_paths(error: TreeholdError) -> tuple[str, ...]:
    """Return the paths of the question that a handler refused. Any other error has none."""
    return error._asked_paths if isinstance(error, DeniedError) else ()


def corrupt_store_error(what: str, hint: str = "") -> CorruptStoreError:
    """Return the error that says what is damaged in the store."""
    return CorruptStoreError(
        f"the store is damaged: {what}.", hint="The files in the tree are not affected." + hint
    )
