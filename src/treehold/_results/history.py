"""Checkpoints, steps and records, as callers see them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from treehold._results.changeset import ChangeSet
from treehold._results.skipped import Skipped
from treehold._store.tables.checkpoints import Origin, Summary
from treehold._store.tables.records import RecordKind
from treehold._store.tables.steps import StepKind


@dataclass(frozen=True)
class Checkpoint:
    id: str
    label: str | None
    origin: Origin
    summary: Summary
    """Against its parent."""
    parent: str | None
    author: str | None
    time: datetime
    _omitted: Callable[[], tuple[Skipped, ...]] = field(repr=False, compare=False)

    @cached_property
    def omitted(self) -> tuple[Skipped, ...]:
        return self._omitted()

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class Step:
    id: str
    kind: StepKind
    label: str | None
    author: str | None
    parent: str | None
    time: datetime
    uncertain: bool = field(compare=False)
    """Nobody saw the end of one of its intervals, so it may hold later changes by others."""
    undone: bool = field(compare=False)
    recording: bool = field(compare=False)
    _changes: Callable[[], ChangeSet] = field(repr=False, compare=False)
    _omitted: Callable[[], tuple[Skipped, ...]] = field(repr=False, compare=False)

    @cached_property
    def changes(self) -> ChangeSet:
        """Its own and its children's, from first to last."""
        return self._changes()

    @cached_property
    def omitted(self) -> tuple[Skipped, ...]:
        """What was not covered at its end. Changes inside these are not part of the step."""
        return self._omitted()

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class Record:
    sequence: int
    step: str | None
    time: datetime
    kind: RecordKind
    author: str | None
    changes: ChangeSet
    uncertain: bool
    overlapping: bool
    """Several steps were recording, and the newest was given this change."""


Revision = str | Checkpoint | Step | None
