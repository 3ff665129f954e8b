"""What a bisect found."""

from dataclasses import dataclass
from typing import Any

from treehold._plain_data import PlainData, plain_fields
from treehold._results.changeset import ChangeSet
from treehold._results.history import Step


@dataclass(frozen=True)
class Bisection(PlainData):
    """The change before which a check passes, and after which it fails."""

    step: Step | None
    """The step that made it, if one did."""
    outside: bool
    """Whether it was made outside any step. If it has no step and this is false, history has no record of it."""
    after: str | None
    """The id of the last step in effect before it, among those that were searched."""
    changes: ChangeSet
    """The change itself, without any part that has been undone."""
    checks: int
    """How many states were checked."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as `bisect --json` prints it, with the step's id as `step`."""
        fields = plain_fields(self, without=("step", "changes"))
        return {
            "step": None if self.step is None else self.step.id,
            **fields,
            **self.changes.to_dict(diffs=False),
        }
