"""The `records` and `reversals` tables: the history of changes, and which of them have been undone.

A record has a small row, which is quick to scan, and a compressed body with each path before and after.
"""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

import msgspec

from treehold._errors import CorruptStoreError, corrupt_store_error
from treehold._objects.compression import compress, decompress
from treehold._objects.entry import Delta, Entry, Move
from treehold._paths.names import ROOT, pack_names, unpack_names
from treehold._store.codec import pack, unpack
from treehold._store.database import MAX_ROW_NUMBER, Database, placeholders
from treehold._store.tables.record_paths import RecordPathTable
from treehold._store.tables.scope import WORKSPACE, Scope

_ROWS_PER_QUERY = 200

_EncodedBody = tuple[bytes, list[Entry | None], list[Entry | None], bytes, bytes]
"""The deltas' paths, their entries before and after, the two ends of each move, and `brought_in`."""


class RecordKind(StrEnum):
    """What made the changes in a record of history."""

    OUTSIDE = "outside"
    """Another program, or a person. treehold found the changes on the disk."""
    APPLY = "apply"
    """An edit, or a batch of edits."""
    COMMIT = "commit"
    """The commit of a transaction."""
    RESTORE = "restore"
    """A restore of an earlier revision."""
    UNDO = "undo"
    """An undo."""
    REDO = "redo"
    """A redo."""
    RECOVERY = "recovery"
    """The rollback of an unfinished batch, or the rescue of what another program wrote during a batch."""
    REBASE = "rebase"
    """In a draft, a rebase or the resolution of a conflict. It is in no step, so it cannot be undone."""


_KNOWN_KINDS = frozenset(RecordKind)
PULL_RECORD = "pull"
"""The kind of a pull's record. It repeats the records that came with the pull, so only `of_steps` lists it."""


class Recording(StrEnum):
    """How much history a workspace keeps of its own steps.

    Results and crash recovery are the same for each, so the contents are stored until the next compaction
    whichever is chosen.
    """

    FULL = "full"
    """Paths and contents. Only these steps can be undone."""
    PATHS = "paths"
    """Which paths changed, but not their contents."""
    OFF = "off"
    """Nothing."""


class RecordRow(msgspec.Struct):
    """One record of history, without its body."""

    kind: str
    """A `RecordKind`. It is a plain string, so that the kinds of later versions can be decoded."""
    step: int | None
    """The number of the step that it is part of, if any."""
    author: str | None
    changed: bool
    """False if it changes no saved entry, and only tells of omitted ones."""
    uncertain: bool = False
    """For an outside change, whether the process that was recording its step had died before it was found."""
    overlapping: bool = False
    """For an outside change, whether another step was recording too, and so may have made it."""
    interval: str = ""
    """For an outside change, the claim of the interval that it was attributed to."""
    recording: str = Recording.FULL
    left_alone: list[str] = []
    """For a recovery, the paths that it did not roll back because somebody else had changed them since."""
    rescued: list[str] = []
    """For a recovery, the paths whose displaced content is kept only in the tree before its step."""
    has_data: bool = False
    """For an outside change, whether it was found by comparing trees that had the ignored data in them."""
    is_of_saved_files: bool = False
    """For an outside change, whether it tells of the ignored files that its interval saved by name."""
    is_superseded: bool = False
    """For an outside change, whether a later record that `has_data` tells of the same changes, and more."""
    draft: int | None = None
    """The draft whose history it is part of. It is set by `RecordTable.add`."""
    time: float = msgspec.field(default_factory=time.time)
    sequence: int = 0
    """Its position in history, given by `RecordTable.add`. No number is given out twice."""


class RecordBody(NamedTuple):
    """The changes of one record."""

    deltas: list[Delta]
    moves: list[Move]
    brought_in: Sequence[str] = ()
    """Files that were moved in from somewhere that is not saved, so that they exist nowhere else."""

    def concerns_undo(self, delta: Delta) -> bool:
        """Return whether undo has to reverse one of the deltas, or else report that it cannot."""
        if delta.is_change or delta.changes_readability or delta.has_vanished or delta.is_replaced_by_omitted:
            return True
        if delta.is_overwritten or delta.changes_omitted:
            return True
        return any(delta.path in move for move in self.moves)


class RevertedBlocks(msgspec.Struct):
    """Some blocks of lines of a step's net change to one file."""

    key: str
    """The start of the ids of that change's hunks."""
    starts: list[int]
    """The index of each block's first line in the old version."""


class Reversal(msgspec.Struct):
    """A note that an undo or a redo has reversed all or part of a record."""

    by: int
    """The sequence number of the undo's or the redo's own record."""
    paths: list[str] | None
    """The paths that it reversed, or None for all."""
    left: list[str]
    """The paths among those that it left as they were."""
    pending: list[str] = []
    """The paths among those that a plain undo must come back to, rather than go on to an older step."""
    blocks: dict[str, RevertedBlocks] = {}
    """For each file of which it reversed only some hunks, which ones."""


class RecordTable:
    """The records of one history. A method that is given the number of a record or a step finds it in any history.

    `of_steps` and `scan` pass over the kinds of record that this version does not know, and over superseded
    records.
    """

    def __init__(self, database: Database, scope: Scope = WORKSPACE) -> None:
        self._database = database
        self._scope = scope
        self._in_scope = scope.record_condition()
        self._paths = RecordPathTable(database)

    def add(self, row: RecordRow, body: RecordBody) -> RecordRow:
        """Append a record, set the row's `sequence`, and return the row."""
        row.draft = self._scope.draft
        sql = "INSERT INTO records (step, draft, data, body) VALUES (?, ?, ?, ?)"
        row.sequence = self._database.execute(sql, (row.step, row.draft, pack(row), encode_body(body)))
        if self._paths.unindexed(limit=1) == [row.sequence]:
            self._paths.add(row.sequence, (delta.path for delta in body.deltas))
        return row

    def save(self, row: RecordRow) -> None:
        """Store the changes to an existing row. Its step must not have changed."""
        self._database.execute("UPDATE records SET data = ? WHERE sequence = ?", (pack(row), row.sequence))

    def disown(self, row: RecordRow) -> None:
        """Take an outside change out of its step, so that it belongs to nobody."""
        unowned = msgspec.structs.replace(row, step=None, author=None, interval="", overlapping=False)
        sql = "UPDATE records SET step = NULL, data = ? WHERE sequence = ?"
        self._database.execute(sql, (pack(unowned), row.sequence))

    def save_body(self, sequence: int, body: RecordBody) -> None:
        """Replace the body of an existing record."""
        self._database.execute(
            "UPDATE records SET body = ? WHERE sequence = ?", (encode_body(body), sequence)
        )

    def body(self, sequence: int) -> RecordBody:
        """Return a record's body. Raise `CorruptStoreError` if it is missing or damaged."""
        rows = self._database.query("SELECT body FROM records WHERE sequence = ?", (sequence,))
        try:
            return decode_body(rows[0][0])
        except (IndexError, CorruptStoreError) as error:
            raise corrupt_store_error(f"record {sequence} cannot be read") from error

    def last_sequence(self) -> int:
        """Return the last sequence number that was given out, even if that record has been dropped, or 0."""
        return self._database.last_number("records")

    def last_lasting_sequence(self) -> int:
        """Return `last_sequence`, not counting a pull's record at the end, whose number the next pull may reuse."""
        last = self.last_sequence()
        rows = self._select("WHERE sequence = ?", last)
        return last - 1 if rows and rows[0].kind == PULL_RECORD else last

    def count_between(self, after: int, through: int) -> int:
        """Return how many records all histories together have with `after < sequence <= through`."""
        sql = "SELECT count(*) FROM records WHERE sequence > ? AND sequence <= ?"
        return self._database.query_number(sql, (after, through))

    def are_neighbours(self, older: int, newer: int) -> bool:
        """Return whether nothing but the records of other histories, or of pulls, came between two records."""
        between = newer - older - 1
        if between <= 0:
            return between == 0
        sql = f"""SELECT count(*) FROM records WHERE sequence > ? AND sequence < ?
            AND (({self._in_scope}) IS NOT 1 OR json_extract(data, '$.kind') = ?)"""
        return self._database.query_number(sql, (older, newer, PULL_RECORD)) == between

    def of_steps(self, steps: list[int]) -> list[RecordRow]:
        """Return the records of these steps, oldest first."""
        rows: list[RecordRow] = []
        for step in steps:
            rows += [
                row
                for row in self._select("WHERE step = ?", step)
                if row.kind == PULL_RECORD or _is_listed(row, with_superseded=False)
            ]
        # A step may have gone on recording in the draft that this one was forked from.
        inherited = {part.draft for part in self._scope.parts}
        rows = [
            row
            for row in rows
            if row.draft not in inherited or self._scope.has_record(row.draft, row.sequence)
        ]
        return sorted(rows, key=lambda row: row.sequence)

    def scan(
        self,
        after: int | None = None,
        before: int | None = None,
        *,
        backward: bool,
        with_superseded: bool = False,
    ) -> Iterator[RecordRow]:
        """Yield the records with `after < sequence < before`, oldest first unless `backward`.

        They are fetched a page at a time, so stopping early is cheap.
        """
        if after is None:
            after = 0
        if before is None:
            before = MAX_ROW_NUMBER
        direction = "DESC" if backward else "ASC"
        clauses = f"""WHERE {self._in_scope} AND sequence > ? AND sequence < ?
            ORDER BY sequence {direction} LIMIT {_ROWS_PER_QUERY}"""
        while page := self._select(clauses, after, before):
            yield from (row for row in page if _is_listed(row, with_superseded=with_superseded))
            if backward:
                before = page[-1].sequence
            else:
                after = page[-1].sequence

    def at_path(
        self, path: str, *, beneath: bool, before: int | None = None, with_superseded: bool = False
    ) -> Iterator[RecordRow]:
        """Yield the records that have a delta at a path, or also `beneath` it, newest first."""
        if path == ROOT:
            yield from self.scan(None, before, backward=True, with_superseded=with_superseded)
            return
        self._complete_path_index()
        sequences = self._paths.sequences(path, beneath=beneath, before=before)
        for start in range(0, len(sequences), _ROWS_PER_QUERY):
            page = sequences[start : start + _ROWS_PER_QUERY]
            rows = self._select(
                f"WHERE sequence IN ({placeholders(len(page))}) ORDER BY sequence DESC", *page
            )
            for row in rows:
                is_in_scope = self._scope.has_record(row.draft, row.sequence)
                if is_in_scope and _is_listed(row, with_superseded=with_superseded):
                    yield row

    def all(self) -> list[RecordRow]:
        """Return every record of every history, oldest first, including those of unknown kinds."""
        return self._select("ORDER BY sequence")

    def drop(self, sequences: Iterable[int]) -> None:
        """Delete records, and the notes that they were reversed."""
        rows = [(sequence,) for sequence in sequences]
        self._database.execute_many("DELETE FROM records WHERE sequence = ?", rows)
        self._database.execute_many("DELETE FROM reversals WHERE record = ?", rows)
        if rows:
            self._paths.forget_dropped()

    def all_reversals(self) -> list[tuple[int, int]]:
        """Return pairs of sequence numbers, ordered by the first: a record, and one of ours that reversed it."""
        sql = f"""SELECT record, by FROM reversals LEFT JOIN records ON sequence = by
            WHERE {self._in_scope} ORDER BY record"""
        return self._database.query(sql)

    def add_reversal(self, record: int, reversal: Reversal) -> None:
        """Note that the record with this sequence number has been reversed."""
        sql = "INSERT INTO reversals VALUES (?, ?, ?)"
        self._database.execute(sql, (record, reversal.by, pack(reversal)))

    def reversals(self, record: int) -> list[Reversal]:
        """Return the reversals of the record with this sequence number that count in this history.

        In the workspace, a draft's undo of a committed record is among them once it has been committed too.
        """
        if self._scope.parts:
            return self._reversals_where(record, self._in_scope)
        if self.commits_of(record):
            return self._reversals_where(record, "draft IS NULL OR step IN (SELECT step FROM merged_steps)")
        return self._reversals_where(
            record, "draft IS NULL OR draft = (SELECT draft FROM records WHERE sequence = ?1)"
        )

    def commits_of(self, record: int) -> list[tuple[int, int, int]]:
        """Return the commits that a record's step is beneath, oldest first: its draft, their record and their step."""
        sql = """SELECT own.draft, commits.sequence, merged_by FROM records AS own
            JOIN merged_steps ON merged_steps.step = own.step
            JOIN records AS commits ON commits.step = merged_by
            WHERE own.sequence = ? ORDER BY commits.sequence"""
        return self._database.query(sql, (record,))

    def _reversals_where(self, record: int, condition: str) -> list[Reversal]:
        """Return those reversals of a record that were made by a record for which an SQL condition holds."""
        sql = f"""SELECT reversals.data FROM reversals LEFT JOIN records ON sequence = by
            WHERE record = ?1 AND ({condition})"""
        return [unpack(data, Reversal) for (data,) in self._database.query(sql, (record,))]

    def _complete_path_index(self) -> None:
        """Index the records that an older release has added, in transactions that keep no writer waiting for long."""
        while self._paths.unindexed(limit=1):
            with self._database.transaction():
                for sequence in self._paths.unindexed(limit=_ROWS_PER_QUERY):
                    paths = []
                    # One damaged record must not hide the others.
                    with contextlib.suppress(CorruptStoreError):
                        paths = [delta.path for delta in self.body(sequence).deltas]
                    self._paths.add(sequence, paths)

    def _select(self, clauses: str, *parameters: object) -> list[RecordRow]:
        rows = self._database.query(f"SELECT sequence, data FROM records {clauses}", parameters)
        return [msgspec.structs.replace(unpack(data, RecordRow), sequence=number) for number, data in rows]


def decode_body(data: bytes) -> RecordBody:
    """Decode the result of `encode_body`, or raise `CorruptStoreError`."""
    try:
        encoded = msgspec.msgpack.decode(decompress(data), type=_EncodedBody)
    except (TypeError, msgspec.DecodeError) as error:
        raise corrupt_store_error("a record cannot be decoded") from error
    paths, entries_before, entries_after, moves, brought_in = encoded
    move_paths = unpack_names(moves)
    sources = move_paths[::2]
    destinations = move_paths[1::2]
    return RecordBody(
        deltas=list(map(Delta, unpack_names(paths), entries_before, entries_after)),
        moves=list(map(Move, sources, destinations)),
        brought_in=unpack_names(brought_in),
    )


def encode_body(body: RecordBody) -> bytes:
    """Return the stored form of a record's body."""
    encoded: _EncodedBody = (
        pack_names(delta.path for delta in body.deltas),
        [delta.before for delta in body.deltas],
        [delta.after for delta in body.deltas],
        pack_names(path for move in body.moves for path in move),
        pack_names(body.brought_in),
    )
    return compress(msgspec.msgpack.encode(encoded))


def _is_listed(row: RecordRow, *, with_superseded: bool) -> bool:
    return row.kind in _KNOWN_KINDS and (with_superseded or not row.is_superseded)
