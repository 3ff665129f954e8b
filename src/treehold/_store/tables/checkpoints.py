"""The `checkpoints` table: numbered pointers to whole trees."""

import time
from dataclasses import dataclass
from enum import StrEnum

import msgspec

from treehold._git.repository import Heads
from treehold._objects.entry import Entry
from treehold._plain_data import PlainData
from treehold._store.codec import pack, unpack
from treehold._store.database import NO_LIMIT, Database


class Origin(StrEnum):
    """What made a checkpoint."""

    MANUAL = "manual"
    """A call of `checkpoint`."""
    RESTORE = "restore"
    """A restore. The checkpoint has the tree as the restore left it."""
    TRANSACTION = "transaction"
    """The commit of a transaction. The checkpoint has the tree as the commit left it."""


@dataclass(frozen=True)
class Summary(PlainData):
    """How many entries changed from one tree to another."""

    added: int = 0
    """The number of files and links that were added."""
    modified: int = 0
    """The number of files and links that were modified."""
    deleted: int = 0
    """The number of files and links that were deleted."""
    moved: int = 0
    """The number of files and links that were moved."""
    directories: int = 0
    """The number of directories that were added, deleted, moved or given another mode."""


class CheckpointRow(msgspec.Struct):
    """One checkpoint, as it is stored."""

    tree: Entry
    label: str | None
    origin: Origin
    summary: Summary
    """The changes since its parent."""
    heads: Heads
    """Where the HEAD of each git repository in the tree was."""
    parent: int | None
    """The number of the checkpoint before it."""
    sequence: int
    """The sequence number of the last record before it."""
    author: str | None = None
    source: int | None = None
    """For a restore, the number of the checkpoint that it went back to."""
    time: float = msgspec.field(default_factory=time.time)
    number: int = 0
    """Given by `CheckpointTable.add`. No number is given out twice."""


class CheckpointTable:
    """The checkpoints of a store."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: CheckpointRow) -> CheckpointRow:
        """Insert a new checkpoint, set its `number`, and return it."""
        sql = "INSERT INTO checkpoints (label, data) VALUES (?, ?)"
        row.number = self._database.execute(sql, (pack(row.label), pack(row)))
        return row

    def save(self, row: CheckpointRow) -> None:
        """Store the changes to an existing checkpoint. Its label must not have changed."""
        self._database.execute("UPDATE checkpoints SET data = ? WHERE number = ?", (pack(row), row.number))

    def drop(self, numbers: list[int]) -> None:
        """Delete checkpoints, but not their objects."""
        sql = "DELETE FROM checkpoints WHERE number = ?"
        self._database.execute_many(sql, [(number,) for number in numbers])

    def count(self) -> int:
        """Return how many checkpoints there are."""
        return self._database.query_number("SELECT count(*) FROM checkpoints")

    def last_number(self) -> int:
        """Return the last number that was given out, even if that checkpoint has been dropped, or 0."""
        return self._database.last_number("checkpoints")

    def get(self, number: int) -> CheckpointRow | None:
        """Return the checkpoint with this number, if there is one."""
        return self._select_one("WHERE number = ?", number)

    def labelled(self, label: str) -> CheckpointRow | None:
        """Return the newest checkpoint with this label, if there is one."""
        return self._select_one("WHERE label = ? ORDER BY number DESC LIMIT 1", pack(label))

    def newest(self) -> CheckpointRow | None:
        """Return the newest checkpoint, if there is one."""
        return self._select_one("ORDER BY number DESC LIMIT 1")

    def all(self, limit: int | None = None) -> list[CheckpointRow]:
        """Return all the checkpoints, or the newest `limit` of them, oldest first."""
        rows = self._select("ORDER BY number DESC LIMIT ?", NO_LIMIT if limit is None else limit)
        rows.reverse()
        return rows

    def _select_one(self, clauses: str, *parameters: object) -> CheckpointRow | None:
        rows = self._select(clauses, *parameters)
        return rows[0] if rows else None

    def _select(self, clauses: str, *parameters: object) -> list[CheckpointRow]:
        rows = self._database.query(f"SELECT number, data FROM checkpoints {clauses}", parameters)
        return [msgspec.structs.replace(unpack(data, CheckpointRow), number=number) for number, data in rows]
