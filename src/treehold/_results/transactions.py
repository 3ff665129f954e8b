"""The values that a transaction's methods take and return."""

from dataclasses import dataclass
from enum import StrEnum

from treehold._errors import Conflict
from treehold._objects.entry import Kind
from treehold._plain_data import PlainData


class Strategy(StrEnum):
    """How a commit treats the changes that the workspace has had since the draft's base."""

    MERGE = "merge"
    """Merge a text file that both sides changed line by line, as git does."""
    FILES = "files"
    """Merge no lines: a file whose content both sides changed differently is a conflict."""
    STRICT = "strict"
    """Treat every change in the workspace as a conflict, even at a path that the draft did not change."""


class Side(StrEnum):
    """A side of a conflict, which `Transaction.resolve` can take whole or prefer."""

    DRAFT = "draft"
    """The transaction's version."""
    PARENT = "parent"
    """The workspace's version."""


class PathState(StrEnum):
    """What a transaction has done to a path."""

    DRAFT = "draft"
    """The draft has added or changed it."""
    DELETED = "deleted"
    """The draft has removed it."""
    CONFLICT = "conflict"
    """A commit or a rebase found it in conflict with the workspace, and it still is."""


@dataclass(frozen=True)
class PathStatus(PlainData):
    """A path that a transaction has changed."""

    path: str
    """The path, relative to the root."""
    kind: Kind
    """What it is in the draft, or what it was if the draft has removed it."""
    state: PathState
    """Whether it is changed, deleted or in conflict."""
    conflict: Conflict | None = None
    """The conflict, if `state` is `PathState.CONFLICT`."""


@dataclass(frozen=True)
class DroppedChange(PlainData):
    """A change that was in no conflict, and that a resolution has left out."""

    path: str
    """The path that was resolved or, if that is a directory, one beneath it."""
    side: Side
    """Who had made it."""
    line_number: int | None
    """Where it was in that side's file, from 1. It is None for a change of mode, or of a whole entry."""
    diff: str | None
    """The change, from its `@@` line on. It is None if the file is not text or is kept aside, or the rules hide it."""


@dataclass(frozen=True)
class Resolution(PlainData):
    """The result of `Transaction.resolve`."""

    path: str
    """Where the file now is in the draft."""
    dropped: tuple[DroppedChange, ...] = ()
    """The changes at that path that would have merged cleanly, and that the draft now lacks."""
