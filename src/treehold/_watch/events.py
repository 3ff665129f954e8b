"""What an event stream yields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from treehold._plain_data import PlainData, plain_fields
from treehold._results.changeset import ChangeSet
from treehold._results.history import Checkpoint
from treehold._results.skipped import Reason, Skipped
from treehold._store.tables.conversations import EventRow
from treehold._watch.debounce import BatchEnd


@dataclass(frozen=True)
class ChangeEvent(PlainData):
    """Files have changed, through treehold or outside it.

    A batch of changes makes one event for as long as its author stays the same.
    """

    changes: ChangeSet
    """The net changes that pass the stream's filter, with their diffs."""
    author: str | None
    """Who made the changes. None if no author was named, or if they were outside changes that no step recorded."""
    steps: tuple[str, ...]
    """The ids of the steps that the changes are part of, oldest first."""
    closed: BatchEnd
    """Why the batch ended."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as `watch --json` prints it."""
        return {"event": "change", **plain_fields(self, without=("changes",)), **self.changes.to_dict()}


@dataclass(frozen=True)
class CheckpointEvent(PlainData):
    """A checkpoint has been made. A stream's filters do not apply to these events."""

    checkpoint: Checkpoint
    """The new checkpoint."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as `watch --json` prints it."""
        return {"event": "checkpoint", **self.checkpoint.to_dict()}


@dataclass(frozen=True)
class IncompleteScan(PlainData):
    """The events may not tell all that has happened beneath a path, or not as it happened."""

    path: str
    """The directory or file that is affected."""
    reason: Reason
    """What went wrong: `overflow`, `not_reached`, `unavailable`, `compacted`, `no_room` or `unreadable`."""
    incomplete: tuple[Skipped, ...] = ()
    """For `not_reached`: where the after-action pass stopped, and the directories that it left unfinished."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as `watch --json` prints it."""
        return {"event": "incomplete", **plain_fields(self)}


@dataclass(frozen=True)
class InstructionsDiscovered(PlainData):
    """A conversation has come upon an instruction file, such as an `AGENTS.md`, that governs a path it touched."""

    conversation: str
    """The conversation's id."""
    path: str
    """The instruction file."""
    content: str
    """The file's text when it was discovered."""
    message: int
    """The number of the message that the conversation was at."""
    order: int
    """Its position among the conversation's discoveries, counting from 1."""
    directory: str
    """The conversation's working directory at the time."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as `watch --json` prints it."""
        return {"event": "instructions", **plain_fields(self)}


@dataclass(frozen=True)
class ConversationEvent(PlainData):
    """An entry of a conversation's log, other than a discovery.

    `Conversation.events(every=True)` returns these. Event streams do not yield them.
    """

    conversation: str
    """The conversation's id."""
    kind: str
    """`moved`, `at`, `baseline`, `told`, `compacted`, `step`, `reverted`, or `reached` for a second name of a file."""
    message: int
    """The number of the message that the conversation was at."""
    directory: str
    """The conversation's working directory at the time."""
    files: Mapping[str, str | None]
    """For `baseline` and `told`: every instruction file in force, with its content, or None if that was not new."""
    step: str | None
    """For `step`: the id of the step that the conversation made."""


Event = ChangeEvent | CheckpointEvent | IncompleteScan | InstructionsDiscovered
"""Anything that an event stream yields."""


def as_discovery(row: EventRow) -> InstructionsDiscovered:
    """Return the public form of a stored discovery, which is about exactly one file."""
    [(path, content)] = row.files.items()
    return InstructionsDiscovered(
        conversation=row.conversation,
        path=path,
        content=content or "",
        message=row.message,
        order=row.order,
        directory=row.directory,
    )
