"""The operations that rules govern."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


class Operation(StrEnum):
    STAT = "stat"
    LIST = "list"
    READ_FILE = "read_file"
    READ_LINK = "read_link"
    SEARCH = "search"
    WRITE_FILE = "write_file"
    MKDIR = "mkdir"
    REMOVE = "remove"
    MOVE = "move"
    COPY = "copy"
    SYMLINK = "symlink"
    HARDLINK = "hardlink"
    CHMOD = "chmod"


READ_OPERATIONS = frozenset(list(Operation)[:5])


@dataclass(frozen=True)
class Request:
    operation: Operation
    paths: tuple[str, ...]
    """For a copy, a move or a hard link: the source, then the new path."""
    author: str | None = None
