"""History: records of paths before and after, and which records have been reversed."""

import time
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

import msgspec

from treehold._errors import corrupt_store_error
from treehold._objects.compression import compress, decompress
from treehold._objects.entry import Delta, Entry, Move
from treehold._paths.names import pack_names, unpack_names
from treehold._store.codec import pack, unpack
from treehold._store.database import Database

_PAGE = 200
_Encoded = tuple[bytes, list[Entry | None], list[Entry | None], bytes, bytes]


class RecordKind(StrEnum):
    OUTSIDE = "outside"
    APPLY = "apply"
    COMMIT = "commit"
    RESTORE = "restore"
    UNDO = "undo"
    REDO = "redo"
    RECOVERY = "recovery"


class Recording(StrEnum):
    """How much history a workspace keeps of its own steps. All is stored until a compaction, whichever it is."""

    FULL = "full"
    PATHS = "paths"
    OFF = "off"


class RecordRow(msgspec.Struct):
    kind: str
    step: int | None
    author: str | None
    changed: bool
    """False if it only tells of omitted entries."""
    uncertain: bool = False
    overlapping: bool = False
    interval: str = ""
    """For an outside change: the claim of the interval that it was given to."""
    recording: str = Recording.FULL
    left_alone: list[str] = []
    """For a recovery: the paths that somebody else had changed since."""
    rescued: list[str] = []
    """For a recovery: the paths whose displaced content is only in the state before its step."""
    time: float = msgspec.field(default_factory=time.time)
    sequence: int = 0


class RecordBody(NamedTuple):
    deltas: list[Delta]
    moves: list[Move]
    brought_in: Sequence[str] = ()
    """Files that were moved in from somewhere that is not saved, so that they exist nowhere else."""

    def concerns_undo(self, delta: Delta) -> bool:
        """Whether undo has anything to do, or to confess, about one of its deltas."""
        if delta.is_change or delta.is_lockout or delta.has_vanished or delta.is_outgrown:
            return True
        return any(delta.path in move for move in self.moves)


class Reversal(msgspec.Struct):
    """The record `by` took back a record: at `paths` (None for all), but not at `left`."""

    by: int
    paths: list[str] | None
    left: list[str]


class RecordTable:
    """Readers pass over kinds of record that they do not know."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: RecordRow, body: RecordBody) -> RecordRow:
        encoded: _Encoded = (
            pack_names(delta.path for delta in body.deltas),
            [delta.before for delta in body.deltas],
            [delta.after for delta in body.deltas],
            pack_names(path for move in body.moves for path in move),
            pack_names(body.brought_in),
        )
        row.sequence = self._database.execute(
            "INSERT INTO records (step, data, body) VALUES (?, ?, ?)",
            (row.step, pack(row), compress(msgspec.msgpack.encode(encoded))),
        )
        return row

    def save(self, row: RecordRow) -> None:
        self._database.execute("UPDATE records SET data = ? WHERE sequence = ?", (pack(row), row.sequence))

    def body(self, sequence: int) -> RecordBody:
        rows = self._database.query("SELECT body FROM records WHERE sequence = ?", (sequence,))
        try:
            paths, before, after, moved, brought_in = msgspec.msgpack.decode(
                decompress(rows[0][0]), type=_Encoded
            )
        except (IndexError, TypeError, msgspec.DecodeError) as error:
            raise corrupt_store_error(f"record {sequence} cannot be read") from error
        ends = unpack_names(moved)
        return RecordBody(
            list(map(Delta, unpack_names(paths), before, after)),
            list(map(Move, ends[::2], ends[1::2])),
            unpack_names(brought_in),
        )

    def last_sequence(self) -> int:
        return self._database.last_number("records")

    def count_between(self, after: int, through: int) -> int:
        sql = "SELECT count(*) FROM records WHERE sequence > ? AND sequence <= ?"
        return int(self._database.query(sql, (after, through))[0][0])

    def of_steps(self, steps: list[int]) -> list[RecordRow]:
        """Oldest first."""
        rows = [row for step in steps for row in self._select("WHERE step = ?", step) if _is_known(row)]
        return sorted(rows, key=lambda row: row.sequence)

    def scan(
        self, after: int | None = None, before: int | None = None, *, backward: bool
    ) -> Iterator[RecordRow]:
        low, high = after or 0, (1 << 62) if before is None else before
        condition = f"WHERE sequence > ? AND sequence < ? ORDER BY 1 {'DESC' * backward} LIMIT {_PAGE}"
        while page := self._select(condition, low, high):
            yield from filter(_is_known, page)
            low, high = (low, page[-1].sequence) if backward else (page[-1].sequence, high)

    def all(self) -> list[RecordRow]:
        return self._select("ORDER BY sequence")

    def drop(self, sequences: Iterable[int]) -> None:
        rows = [(sequence,) for sequence in sequences]
        self._database.execute_many("DELETE FROM records WHERE sequence = ?", rows)
        self._database.execute_many("DELETE FROM reversals WHERE record = ?", rows)

    def all_reversals(self) -> list[tuple[int, int]]:
        """Each record, in order, with one that took it back."""
        return self._database.query("SELECT record, by FROM reversals ORDER BY record")

    def add_reversal(self, record: int, reversal: Reversal) -> None:
        self._database.execute(
            "INSERT INTO reversals VALUES (?, ?, ?)", (record, reversal.by, pack(reversal))
        )

    def reversals(self, record: int) -> list[Reversal]:
        rows = self._database.query("SELECT data FROM reversals WHERE record = ?", (record,))
        return [unpack(data, Reversal) for (data,) in rows]

    def _select(self, condition: str, *parameters: object) -> list[RecordRow]:
        rows = self._database.query("SELECT sequence, data FROM records " + condition, parameters)
        return [msgspec.structs.replace(unpack(data, RecordRow), sequence=number) for number, data in rows]


_KINDS = frozenset(RecordKind)


def _is_known(row: RecordRow) -> bool:
    return row.kind in _KINDS
