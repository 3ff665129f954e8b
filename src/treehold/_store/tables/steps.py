"""Steps, and the intervals in which they are recording."""

import time
from collections.abc import Iterator
from enum import StrEnum

import msgspec

from treehold._git.repository import Head, Heads
from treehold._objects.entry import Entry
from treehold._store.codec import pack, unpack
from treehold._store.database import Database
from treehold._store.tables.records import Recording, RecordTable


class StepKind(StrEnum):
    RECORDING = "recording"
    APPLY = "apply"
    COMMIT = "commit"
    RESTORE = "restore"
    UNDO = "undo"
    REDO = "redo"
    RECOVERY = "recovery"


class StepRow(msgspec.Struct):
    kind: str
    author: str | None
    label: str | None
    parent: int | None
    before: Entry
    after: Entry
    heads_before: Heads
    heads_after: Heads
    head_moves: dict[str, tuple[Head, Head]] = {}
    """The repositories whose HEAD moved while the step was recording: from where, and to where."""
    uncertain: bool = False
    recording: str = Recording.FULL
    sequence: int = 0
    """The last record before it began."""
    time: float = msgspec.field(default_factory=time.time)
    number: int = 0


class Interval(msgspec.Struct):
    step: int
    claim: str
    """The lock that its process holds for as long as it lives."""
    heads: Heads
    began_ns: int
    saved: dict[str, Entry | None] = {}
    """Omitted files that it follows, as they were when it began."""
    number: int = 0


class StepTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: StepRow) -> StepRow:
        row.sequence = RecordTable(self._database).last_sequence()
        sql = "INSERT INTO steps (parent, data) VALUES (?, ?)"
        row.number = self._database.execute(sql, (row.parent, pack(row)))
        return row

    def save(self, row: StepRow) -> None:
        self._database.execute("UPDATE steps SET data = ? WHERE number = ?", (pack(row), row.number))

    def drop(self, numbers: list[int]) -> None:
        self._database.execute_many("DELETE FROM steps WHERE number = ?", [(number,) for number in numbers])

    def count(self) -> int:
        return int(self._database.query("SELECT count(*) FROM steps")[0][0])

    def get(self, number: int) -> StepRow | None:
        return next(iter(self._select("WHERE number = ?", number)), None)

    def all(self, limit: int | None = None) -> list[StepRow]:
        """The newest `limit`, oldest first."""
        return self._select("ORDER BY number DESC LIMIT ?", -1 if limit is None else limit)[::-1]

    def latest_outermost(self) -> StepRow | None:
        return next(
            iter(
                self._select(
                    "WHERE parent IS NULL AND json_extract(data, '$.recording') = 'full' ORDER BY number DESC LIMIT 1"
                )
            ),
            None,
        )

    def with_ancestors(self, number: int | None) -> Iterator[StepRow]:
        """A step, then each step that it is part of."""
        while number is not None and (row := self.get(number)) is not None:
            yield row
            number = row.parent

    def with_descendants(self, number: int) -> list[int]:
        """A step and every step that is part of it."""
        sql = """WITH RECURSIVE family(number) AS (
            SELECT ? UNION SELECT steps.number FROM steps JOIN family ON steps.parent = family.number
        ) SELECT number FROM family"""
        return [member for (member,) in self._database.query(sql, (number,))]

    def set_end_state(self, number: int, tree: Entry, heads: Heads) -> None:
        """Note the state after a step, which is also the state after each step that it is part of."""
        for row in self.with_ancestors(number):
            row.after, row.heads_after = tree, row.heads_after | heads
            self.save(row)

    def intervals(self) -> list[Interval]:
        """The open ones, oldest first."""
        rows = self._database.query("SELECT number, data FROM intervals ORDER BY number")
        return [msgspec.structs.replace(unpack(data, Interval), number=number) for number, data in rows]

    def open_interval(self, interval: Interval) -> Interval:
        interval.number = self._database.execute("INSERT INTO intervals (data) VALUES (?)", (pack(interval),))
        return interval

    def close_interval(self, interval: Interval, tree: Entry, heads: Heads, *, uncertain: bool) -> None:
        self._database.execute("DELETE FROM intervals WHERE number = ?", (interval.number,))
        if (row := self.get(interval.step)) is not None:
            row.uncertain |= uncertain
            for repository, head in heads.items():
                if interval.heads.get(repository, head) != head:
                    row.head_moves[repository] = interval.heads[repository], head
            self.save(row)
            self.set_end_state(row.number, tree, heads)

    def _select(self, condition: str, *parameters: object) -> list[StepRow]:
        rows = self._database.query("SELECT number, data FROM steps " + condition, parameters)
        return [msgspec.structs.replace(unpack(data, StepRow), number=number) for number, data in rows]
