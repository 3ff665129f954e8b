"""What an event stream yields."""

from dataclasses import dataclass

from treehold._change.changeset import ChangeSet
from treehold._change.skipped import Reason, Skipped
from treehold._observe.debounce import BatchEnd
from treehold._workspace.results import Checkpoint


@dataclass(frozen=True)
class ChangeEvent:
    changes: ChangeSet
    author: str | None
    steps: tuple[str, ...]
    """Those that the changes are part of."""
    closed: BatchEnd


@dataclass(frozen=True)
class CheckpointEvent:
    checkpoint: Checkpoint


@dataclass(frozen=True)
class IncompleteScan:
    """The events may not tell all that has happened beneath `path`, or not as it happened."""

    path: str
    reason: Reason
    incomplete: tuple[Skipped, ...] = ()
    """What an after-action pass left."""


Event = ChangeEvent | CheckpointEvent | IncompleteScan
