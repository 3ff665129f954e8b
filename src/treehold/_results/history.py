"""Checkpoints, steps and records, as callers see them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from treehold._plain_data import PlainData, plain_fields
from treehold._results.changeset import ChangeSet
from treehold._results.hunk import Hunk
from treehold._results.skipped import Skipped
from treehold._store.tables.checkpoints import Origin, Summary
from treehold._store.tables.records import RecordKind
from treehold._store.tables.steps import StepKind


@dataclass(frozen=True)
class Checkpoint(PlainData):
    """A saved state of the whole tree. Its `str` is its id."""

    id: str
    """Its id, such as `c12`."""
    label: str | None
    """The name that it was given, if any."""
    origin: Origin
    """What made it."""
    summary: Summary
    """How much changed since its parent."""
    parent: str | None
    """The id of the checkpoint before it."""
    author: str | None
    """Who made it."""
    time: datetime
    """When it was made."""
    _omitted: Callable[[], tuple[Skipped, ...]] = field(repr=False, compare=False)
    source: str | None = None
    """For the checkpoint of a restore, the id of the checkpoint that it went back to."""

    @cached_property
    def omitted(self) -> tuple[Skipped, ...]:
        """The paths that it did not save, and why."""
        return self._omitted()

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class Step(PlainData):
    """One unit of history that can be undone: an edit, a recording, a commit or the like. Its `str` is its id."""

    id: str
    """Its id, such as `s7`. As a revision, `s7` is the state after it and `s7^` the state before."""
    kind: StepKind
    """What made it."""
    label: str | None
    """What it was for, such as a prompt or a command."""
    author: str | None
    """Who it is credited to."""
    parent: str | None
    """The id of the step that it is part of, if any."""
    time: datetime
    """When it began."""
    uncertain: bool = field(compare=False)
    """Whether the end of a recording was missed, so that it may hold later changes by others."""
    undone: bool = field(compare=False)
    """Whether all of it has been taken back."""
    recording: bool = field(compare=False)
    """Whether it is still being recorded."""
    _changes: Callable[[], ChangeSet] = field(repr=False, compare=False)
    _omitted: Callable[[], tuple[Skipped, ...]] = field(repr=False, compare=False)
    partly_undone: bool = field(default=False, compare=False)
    """Whether some of it has been taken back, and some is still in effect."""
    _hunks: Callable[[], tuple[Hunk, ...]] = field(default=tuple, repr=False, compare=False)
    _origin: Callable[[], tuple[str | None, int | None]] = field(
        default=lambda: (None, None), repr=False, compare=False
    )
    draft: str | None = None
    """The name of the draft that it was made in, if any."""
    commit: str | None = field(default=None, compare=False)
    """For a draft's step, the id of the commit that has brought it into the workspace, if one has."""

    @property
    def conversation(self) -> str | None:
        """The id of the `Conversation` that made it, or for a hooked agent's turn, the agent's own id for that."""
        return self._origin()[0]

    @property
    def message(self) -> int | None:
        """The number of the message of that `Conversation` during which it began."""
        return self._origin()[1]

    @cached_property
    def hunks(self) -> tuple[Hunk, ...]:
        """The hunks of its changes that are still in effect, when this is first asked for."""
        return self._hunks()

    @cached_property
    def changes(self) -> ChangeSet:
        """Its net changes, with those of the steps that are part of it."""
        return self._changes()

    @cached_property
    def omitted(self) -> tuple[Skipped, ...]:
        """What was not covered at its end. Changes inside these paths are not part of the step."""
        return self._omitted()

    def __str__(self) -> str:
        return self.id

    def to_dict(self) -> dict[str, Any]:
        """Return it as `log --json` prints it, with counts in place of its changes."""
        changes = self.changes.to_dict(diffs=False)
        return plain_fields(self) | {
            "conversation": self.conversation,
            "message": self.message,
            "summary": changes["statistics"],
            "kept_aside": changes["kept_aside"],
            "skipped": changes["skipped"],
        }


@dataclass(frozen=True)
class Record(PlainData):
    """One entry of history: the changes that one mutation made, or that one scan found."""

    sequence: int
    """Its number. Later records have higher ones."""
    step: str | None
    """The id of its step, or None for an outside change that no step was recording."""
    time: datetime
    """When it was recorded."""
    kind: RecordKind
    """What made the changes."""
    author: str | None
    """Who they are credited to."""
    changes: ChangeSet
    """The changes."""
    uncertain: bool
    """Whether it belongs to a recording whose end was missed."""
    overlapping: bool
    """Whether several steps were recording, in which case the newest was given this change."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain values, with its changes but not their diffs."""
        return plain_fields(self, without=("changes",)) | self.changes.to_dict(diffs=False)


Revision = str | Checkpoint | Step | None
"""A checkpoint, a label, a step such as `s7` or `s7^`, or None for the present."""
