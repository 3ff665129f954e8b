"""What an event stream yields."""

from collections.abc import Mapping
from dataclasses import dataclass

from treehold._results.changeset import ChangeSet
from treehold._results.history import Checkpoint
from treehold._results.skipped import Reason, Skipped
from treehold._store.tables.conversations import EventRow
from treehold._watch.debounce import BatchEnd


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


@dataclass(frozen=True)
class InstructionsDiscovered:
    conversation: str
    path: str
    content: str
    message: int
    order: int
    """Among the conversation's discoveries, from 1."""
    directory: str
    """The conversation's, at the time."""


@dataclass(frozen=True)
class ConversationEvent:
    """Any other entry of a conversation's log."""

    conversation: str
    kind: str
    """`moved`, `at`, `baseline`, `told`, `compacted`, `step`, `reverted`, or `reached` for a second name of a file."""
    message: int
    directory: str
    files: Mapping[str, str | None]
    """For `baseline` and `told`: every file in force, with its content if that was news."""
    step: str | None


Event = ChangeEvent | CheckpointEvent | IncompleteScan | InstructionsDiscovered


def as_discovery(row: EventRow) -> InstructionsDiscovered:
    [(path, content)] = row.files.items()
    return InstructionsDiscovered(
        row.conversation, path, content or "", row.message, row.order, row.directory
    )
