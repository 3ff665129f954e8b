"""The result of a mutation."""

from dataclasses import dataclass, field
from typing import Any

from treehold._edit.edit import Failure
from treehold._plain_data import plain
from treehold._results.changeset import ChangeSet
from treehold._results.history import Checkpoint, Step
from treehold._results.skipped import Note


@dataclass(frozen=True, repr=False)
class Applied(ChangeSet):
    """The changes that a mutation made, or that a dry run would make."""

    step: Step | None = field(default=None, compare=False)
    """The step that it added. It is None if nothing was written, and in a draft, where `draft_step` is set."""
    checkpoint: Checkpoint | None = None
    """The checkpoint that a restore or a commit made."""
    failures: tuple[Failure, ...] = ()
    """The edits that failed, if `on_error` let the others stand."""
    reverted: tuple[Step, ...] = ()
    """The steps that an undo or a redo took back."""
    notes: tuple[Note, ...] = ()
    """Things to know about the edits, such as a match that was not exact."""
    stopped_at: Step | None = None
    """The step that an undo could not finish. A plain `undo()` comes back to it. `skipped` and `notes` say why."""
    _idle_edits: tuple[int, ...] = field(default=(), compare=False)
    _is_dry_run: bool = field(default=False, compare=False)
    draft_step: Step | None = field(default=None, compare=False)
    """The step that it added to a draft's history, if it changed a draft."""

    def to_dict(self, *, diffs: bool = False) -> dict[str, Any]:
        """Return it as a command that changes files prints it. Steps and checkpoints are given by their ids."""
        return {
            "step": None if self.step is None else self.step.id,
            "draft_step": None if self.draft_step is None else self.draft_step.id,
            "checkpoint": None if self.checkpoint is None else self.checkpoint.id,
            "reverted": [step.id for step in self.reverted],
            "notes": plain(self.notes),
            "stopped_at": None if self.stopped_at is None else self.stopped_at.id,
            "failures": plain(self.failures),
            "dry_run": self._is_dry_run,
            **super().to_dict(diffs=diffs),
        }


def idle_edits_of(applied: Applied) -> tuple[int, ...]:
    """Return the indexes of the edits that found nothing to change. They are not part of the public API."""
    return applied._idle_edits
