"""What a remote needs from the place that keeps its files."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from treehold._errors import CorruptStoreError

Version = tuple[str | None, str | None]
"""Identifies one content of a file, for a conditional write. Only the backend that gave it understands it."""


class ListedFile(NamedTuple):
    """A file of a remote."""

    path: str
    size: int
    modified: float
    """When it was written, in seconds since the epoch, by the clock of whatever keeps it."""


class MissingFileError(CorruptStoreError):
    """A file that something refers to is not there. Garbage collection may have just replaced it."""


class Backend(Protocol):
    """Files that are written whole and atomically. A read or a listing sees every write that has returned.

    It is thread-safe, and raises only treehold's errors.
    """

    url: str

    def read(self, path: str, limit: int) -> tuple[bytes, Version] | None:
        """Return a file's content and version, or None if it is missing. One larger than `limit` is damaged."""

    def read_range(self, path: str, start: int, length: int) -> bytes | None:
        """Return up to `length` bytes of a file, or None if it is missing."""

    def write(self, path: str, data: bytes) -> None:
        """Write a file durably."""

    def write_if(self, path: str, data: bytes, version: Version | None) -> bool:
        """Write a file durably if it still has this version, or with None if it is missing.

        False does not prove that nothing was written: a retry may have been refused because of its first attempt.
        """

    def modified(self, path: str) -> float | None:
        """Return a time no later than the one that `list` gives for a file, or None if it is missing."""

    def list(self, directory: str) -> Iterator[ListedFile]:
        """Yield the files at any depth beneath a directory."""

    def delete(self, path: str) -> None:
        """Delete a file, if it is there."""

    def check_conditional_writes(self) -> None:
        """Raise `UnsupportedError` if `write_if` would write whatever the version."""


_DAMAGE_HINT = "Nothing on this machine is affected. `treehold remote verify URL` lists all the damage."


def damage_error(what: str) -> CorruptStoreError:
    """Return the error that says what is damaged on a remote."""
    return CorruptStoreError(f"the remote is damaged: {what}.", hint=_DAMAGE_HINT)


def missing_file_error(path: str) -> MissingFileError:
    """Return the error for a file that a remote should have."""
    return MissingFileError(f"the remote is damaged: {path} is missing.", hint=_DAMAGE_HINT)
