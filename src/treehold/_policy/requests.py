"""The operations that rules govern, and a request to carry one out."""

from dataclasses import dataclass
from enum import StrEnum

from treehold._plain_data import PlainData


class Operation(StrEnum):
    """Something that a rule can allow, deny or ask about.

    In a rule, `"read"` stands for the first five, and `"write"` for the rest.
    """

    STAT = "stat"
    """See that a path exists, in a listing, a diff, the history or an event."""
    LIST = "list"
    """List a directory."""
    READ_FILE = "read_file"
    """Read a file's content."""
    READ_LINK = "read_link"
    """Read a symlink's target."""
    SEARCH = "search"
    """Search a file's content. A search needs `READ_FILE` too."""
    WRITE_FILE = "write_file"
    """Create a file, or change its content."""
    MKDIR = "mkdir"
    """Create a directory. The parents that an edit creates need no permission."""
    REMOVE = "remove"
    """Delete a file, a symlink or a directory."""
    MOVE = "move"
    """Move or rename a path."""
    COPY = "copy"
    """Copy a path."""
    SYMLINK = "symlink"
    """Create a symlink."""
    HARDLINK = "hardlink"
    """Give a file a second name."""
    CHMOD = "chmod"
    """Change permission bits."""


READ_OPERATIONS = frozenset(
    {Operation.STAT, Operation.LIST, Operation.READ_FILE, Operation.READ_LINK, Operation.SEARCH}
)


@dataclass(frozen=True)
class Request(PlainData):
    """One operation on one or two paths, as it is put to the rules."""

    operation: Operation
    """What would be done."""
    paths: tuple[str, ...]
    """The path that it would be done to. For a copy, a move or a hard link: the source, then the new path."""
    author: str | None = None
    """Who would do it."""
