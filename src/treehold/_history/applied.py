"""The result of a mutation."""

from dataclasses import dataclass, field

from treehold._edit.edit import Failure
from treehold._results.changeset import ChangeSet
from treehold._results.history import Checkpoint, Step
from treehold._results.skipped import Note


@dataclass(frozen=True, repr=False)
class Applied(ChangeSet):
    step: Step | None = field(default=None, compare=False)
    """None if nothing was written."""
    checkpoint: Checkpoint | None = None
    failures: tuple[Failure, ...] = ()
    reverted: tuple[Step, ...] = ()
    """The steps that an undo or a redo took back."""
    notes: tuple[Note, ...] = ()
