"""What an export made."""

from typing import Any

import msgspec


class ExportedCommit(msgspec.Struct, frozen=True):
    """One commit that an export made."""

    id: str
    """Its hash."""
    step: str | None
    """The id of its step. None if it holds changes that belong to no step, or is a squash."""
    subject: str
    """The first line of its message."""


class Export(msgspec.Struct, frozen=True):
    """A git branch that was made from steps."""

    branch: str
    """Its name."""
    base: str | None
    """The hash of the commit that it starts from. None if the repository had no commit then."""
    commits: tuple[ExportedCommit, ...]
    """The new commits, oldest first."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data, in the shape that `--json` prints."""
        commits = [msgspec.structs.asdict(commit) for commit in self.commits]
        return {"branch": self.branch, "base": self.base, "commits": commits}
