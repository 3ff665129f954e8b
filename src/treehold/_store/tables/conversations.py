"""The `conversations` table: a log of events, from which the state of each conversation is rebuilt."""

from enum import StrEnum

import msgspec

from treehold._store.codec import pack, unpack
from treehold._store.database import Database


class EventKind(StrEnum):
    """What happened in a conversation. `_instructions` adds some kinds of its own."""

    MOVED = "moved"
    """Its working directory was set."""
    AT = "at"
    """A message began."""
    DISCOVERED = "discovered"
    """An instruction file was found in a directory that it reached."""
    BASELINE = "baseline"
    """The instructions that it starts from were rendered."""
    TOLD = "told"
    """The model was told of changes to the instructions."""
    COMPACTED = "compacted"
    """The model's context was compacted, so it needs a new baseline."""
    STEP = "step"
    """It made a step."""
    REVERTED = "reverted"
    """It went back to an earlier message."""


class EventRow(msgspec.Struct, omit_defaults=True):
    """One event of a conversation, as it is stored."""

    conversation: str
    """The id of the conversation."""
    kind: str
    """Usually an `EventKind`. It is a plain string, so that unknown kinds can be decoded."""
    message: int
    """The number of the message during which it happened."""
    directory: str
    """The conversation's working directory."""
    files: dict[str, str | None] = {}
    """The content of each file that it is about, in order. For `TOLD`, None means that it had not changed."""
    text: str = ""
    """For `BASELINE`, the rendered text. For `DISCOVERED`, the file's path with its links expanded."""
    step: int = 0
    """For `STEP`, the step's number."""
    order: int = 0
    """For `DISCOVERED`, the position among the discoveries. For `AT` and `REVERTED`, the last record before."""
    is_inherited: bool = False
    """Whether it was copied from the conversation that this one was forked from."""
    number: int = 0
    """Its position among the events of all conversations. It is set when the event is read."""


class ConversationTable:
    """The events of all the conversations in a store."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: EventRow) -> None:
        """Append an event."""
        sql = "INSERT INTO conversations (id, message, data) VALUES (?, ?, ?)"
        self._database.execute(sql, (pack(row.conversation), row.message, pack(row)))

    def events_of(self, conversation: str, after: int = 0) -> list[EventRow]:
        """Return one conversation's events whose numbers are above `after`, oldest first."""
        return self._select("WHERE id = ? AND number > ?", pack(conversation), after)

    def between(self, after: int, through: int) -> list[EventRow]:
        """Return the events of all conversations with `after < number <= through`, oldest first."""
        return self._select("WHERE number > ? AND number <= ?", after, through)

    def event_of_step(self, step: int) -> EventRow | None:
        """Return the event that says which conversation made a step, if one did and has not been reverted past it."""
        events = self._select("WHERE json_extract(data, '$.step') = ?", step)
        return next((event for event in events if not event.is_inherited), None)

    def drop_after(self, conversation: str, message: int) -> None:
        """Delete a conversation's events that belong to later messages than this one."""
        sql = "DELETE FROM conversations WHERE id = ? AND message > ?"
        self._database.execute(sql, (pack(conversation), message))

    def last_number(self) -> int:
        """Return the last number that was given out, even if that event has been deleted, or 0."""
        return self._database.last_number("conversations")

    def _select(self, condition: str, *parameters: object) -> list[EventRow]:
        sql = f"SELECT number, data FROM conversations {condition} ORDER BY number"
        rows = self._database.query(sql, parameters)
        return [msgspec.structs.replace(unpack(data, EventRow), number=number) for number, data in rows]
