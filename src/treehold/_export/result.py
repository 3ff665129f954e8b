"""What an export made."""

from dataclasses import dataclass

from treehold._plain_data import PlainData


@dataclass(frozen=True)
class ExportedCommit(PlainData):
    """One commit that an export made."""

    id: str
    """Its hash."""
    step: str | None
    """The id of its step. None if it holds changes that belong to no step, or is a squash."""
    subject: str
    """The first line of its message."""


@dataclass(frozen=True)
class Export(PlainData):
    """A git branch that was made from steps."""

    branch: str
    """Its name."""
    base: str | None
    """The hash of the commit that it starts from. None if the repository had no commit then."""
    commits: tuple[ExportedCommit, ...]
    """The new commits, oldest first."""
