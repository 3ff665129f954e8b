"""Each conversation is a log of events. Nothing else is stored of it."""

from enum import StrEnum

import msgspec

from treehold._store.codec import pack, unpack
from treehold._store.database import Database


class EventKind(StrEnum):
    MOVED = "moved"
    AT = "at"
    DISCOVERED = "discovered"
    BASELINE = "baseline"
    TOLD = "told"
    COMPACTED = "compacted"
    STEP = "step"
    REVERTED = "reverted"


class EventRow(msgspec.Struct, omit_defaults=True):
    conversation: str
    kind: str
    message: int
    directory: str
    files: dict[str, str | None] = {}
    """The content of each file that it is about, in order. When told, None is one that had not changed."""
    text: str = ""
    """The baseline; or the path of a discovered file, with its links expanded."""
    step: int = 0
    order: int = 0
    is_inherited: bool = False
    number: int = 0


class ConversationTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: EventRow) -> None:
        sql = "INSERT INTO conversations (id, message, data) VALUES (?, ?, ?)"
        self._database.execute(sql, (pack(row.conversation), row.message, pack(row)))

    def of(self, conversation: str, after: int = 0) -> list[EventRow]:
        return self._select("WHERE id = ? AND number > ?", pack(conversation), after)

    def between(self, after: int, through: int) -> list[EventRow]:
        return self._select("WHERE number > ? AND number <= ?", after, through)

    def drop_after(self, conversation: str, message: int) -> None:
        self._database.execute(
            "DELETE FROM conversations WHERE id = ? AND message > ?", (pack(conversation), message)
        )

    def last_number(self) -> int:
        return self._database.last_number("conversations")

    def _select(self, condition: str, *parameters: object) -> list[EventRow]:
        rows = self._database.query(
            f"SELECT number, data FROM conversations {condition} ORDER BY number", parameters
        )
        return [msgspec.structs.replace(unpack(data, EventRow), number=number) for number, data in rows]
