"""The error tree, and the one place where system errors are translated into it."""

import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class TreeholdError(Exception):
    """Every error that treehold raises. `code` is stable; the wording is not."""

    code = "io_error"
    edit: int | None = None
    """In a batch of several edits: the index of the one that failed."""
    transaction: str | None = None
    """From a commit: the name that the draft is kept under."""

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


class InvalidArgumentError(TreeholdError, ValueError):
    code = "invalid_arguments"


class InvalidPathError(TreeholdError, ValueError):
    code = "invalid_path"


class EncodingError(TreeholdError, ValueError):
    code = "illegal_byte_sequence"


class NoMatchError(TreeholdError, ValueError):
    code = "no_match"


class AmbiguousMatchError(TreeholdError, ValueError):
    code = "ambiguous_match"


class RevisionNotFoundError(TreeholdError, LookupError):
    code = "checkpoint_not_found"


class UnavailableError(TreeholdError):
    """The root is missing or replaced, the store is closed, or a revision did not save the path."""

    code = "unavailable"


class MountUnavailableError(UnavailableError, OSError):
    """From a call on one mount among several."""


class UnsupportedError(TreeholdError):
    code = "unsupported"


class CorruptStoreError(TreeholdError):
    code = "storage_corrupted"


class LimitError(TreeholdError):
    code = "limit_exceeded"


class QuotaError(LimitError):
    pass


class ConfigError(TreeholdError):
    code = "invalid_arguments"

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, path="treehold.toml", hint=hint)


class HeadMovedError(TreeholdError):
    """Going back would cross a move of git's HEAD, and `force` was not given."""

    code = "head_moved"


class TransactionBusyError(TreeholdError):
    """A transaction is read-only while it commits."""

    code = "transaction_busy"


class TransactionEndedError(TreeholdError):
    code = "transaction_ended"


class FileError(TreeholdError, OSError):
    number = errno.EIO

    def __init__(self, message: str, *, path: str | None = None, hint: str | None = None) -> None:
        super().__init__(message, path=path, hint=hint)
        self.errno, self.strerror, self.filename = self.number, message, path


class NotFoundError(FileError, FileNotFoundError):
    code, number = "not_found", errno.ENOENT


class NotDirectoryError(FileError, NotADirectoryError):
    code, number = "not_a_directory", errno.ENOTDIR


class IsDirectoryError(FileError, IsADirectoryError):
    code, number = "is_a_directory", errno.EISDIR


class ExistsError(FileError, FileExistsError):
    code, number = "already_exists", errno.EEXIST


class DeniedError(FileError, PermissionError):
    code, number = "permission_denied", errno.EACCES


class NotPermittedError(FileError, PermissionError):
    code, number = "operation_not_permitted", errno.EPERM


class NotEmptyError(FileError):
    code, number = "directory_not_empty", errno.ENOTEMPTY


class SymlinkLoopError(FileError):
    code, number = "symlink_loop", errno.ELOOP


class DiskFullError(FileError):
    number = errno.ENOSPC


class ConflictKind(StrEnum):
    BOTH_MODIFIED = "both_modified"
    BOTH_CREATED = "both_created"
    MODIFIED_AND_DELETED = "modified_and_deleted"
    STRUCTURAL = "structural"
    PARENT_CHANGED = "parent_changed"
    STALE = "stale"
    IN_USE = "in_use"


@dataclass(frozen=True)
class Conflict:
    path: str
    kind: ConflictKind
    parent_diff: str | None = field(default=None, repr=False, compare=False)
    draft_diff: str | None = field(default=None, repr=False, compare=False)
    """In a transaction: each side's change to a text file."""
    merged: str | None = field(default=None, repr=False, compare=False)
    """Both changes together, with markers around each clash."""


class ConflictError(TreeholdError):
    """Somebody else's change is in the way. Nothing was written."""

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


class RaceError(ConflictError):
    """Another program changed a path between our plan and our write. Planning again may well succeed."""


class NotAbsentError(ConflictError, FileExistsError):
    code = "already_exists"


class RollbackError(TreeholdError):
    """A batch failed (`cause`) and so did taking it back (`rollback_cause`)."""

    code = "rollback_failed"
    cause: BaseException | None = None
    rollback_cause: BaseException | None = None


_BY_ERRNO: dict[int | None, type[TreeholdError]] = {
    **{kind.number: kind for kind in FileError.__subclasses__()},
    errno.EDQUOT: DiskFullError,
    errno.EROFS: DeniedError,
    errno.EILSEQ: EncodingError,
    errno.ENAMETOOLONG: InvalidPathError,
    errno.ENOTSUP: UnsupportedError,
}


def translate(error: OSError, path: str | None) -> TreeholdError:
    """The treehold error for a system error, naming `path` and no host path."""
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
    """Translate system errors inside, and have every error about a path name it as `path`.

    Code that does not know the path gives its errors the path "". `keep_named` changes only those.
    """

    def __init__(self, path: str | None, *, keep_named: bool = False) -> None:
        self._path = path
        self._keep_named = keep_named

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, TreeholdError):
            if self._path is not None and error.path is not None and not (self._keep_named and error.path):
                error.path = self._path
        elif isinstance(error, OSError):
            raise translate(error, self._path) from error


def corrupt_store_error(what: str, hint: str = "") -> CorruptStoreError:
    return CorruptStoreError(
        f"the store is damaged: {what}.", hint="The files in the tree are not affected." + hint
    )
