"""Checkpoints: numbered pointers to trees."""

import time
from dataclasses import dataclass
from enum import StrEnum

import msgspec

from treehold._git.repository import Heads
from treehold._objects.entry import Entry
from treehold._store.codec import pack, unpack
from treehold._store.database import Database


class Origin(StrEnum):
    MANUAL = "manual"
    RESTORE = "restore"
    TRANSACTION = "transaction"


@dataclass(frozen=True)
class Summary:
    """How many files and links changed, and how many directories."""

    added: int = 0
    modified: int = 0
    deleted: int = 0
    moved: int = 0
    directories: int = 0


class CheckpointRow(msgspec.Struct):
    tree: Entry
    label: str | None
    origin: Origin
    summary: Summary
    heads: Heads
    parent: int | None
    sequence: int
    """The last record before it."""
    author: str | None = None
    source: int | None = None
    """The checkpoint that a restore went back to."""
    time: float = msgspec.field(default_factory=time.time)
    number: int = 0


class CheckpointTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: CheckpointRow) -> CheckpointRow:
        sql = "INSERT INTO checkpoints (label, data) VALUES (?, ?)"
        row.number = self._database.execute(sql, (pack(row.label), pack(row)))
        return row

    def save(self, row: CheckpointRow) -> None:
        self._database.execute("UPDATE checkpoints SET data = ? WHERE number = ?", (pack(row), row.number))

    def drop(self, numbers: list[int]) -> None:
        self._database.execute_many(
            "DELETE FROM checkpoints WHERE number = ?", [(number,) for number in numbers]
        )

    def count(self) -> int:
        return int(self._database.query("SELECT count(*) FROM checkpoints")[0][0])

    def last_number(self) -> int:
        return self._database.last_number("checkpoints")

    def get(self, number: int) -> CheckpointRow | None:
        return next(iter(self._select("WHERE number = ?", number)), None)

    def labelled(self, label: str) -> CheckpointRow | None:
        return next(iter(self._select("WHERE label = ? ORDER BY number DESC LIMIT 1", pack(label))), None)

    def newest(self) -> CheckpointRow | None:
        return next(iter(self.all(1)), None)

    def all(self, limit: int | None = None) -> list[CheckpointRow]:
        """The newest `limit`, oldest first."""
        return self._select("ORDER BY number DESC LIMIT ?", -1 if limit is None else limit)[::-1]

    def _select(self, condition: str, *parameters: object) -> list[CheckpointRow]:
        rows = self._database.query("SELECT number, data FROM checkpoints " + condition, parameters)
        return [msgspec.structs.replace(unpack(data, CheckpointRow), number=number) for number, data in rows]
