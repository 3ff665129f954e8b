"""The `objects` and `blocks` tables, which hold the rows that `_objects.blobs` compresses, decodes and checks.

Values are read with `CAST`, so that a damaged one of another type still arrives as the right type, and fails
the check of the object's hash.
"""

from collections.abc import Collection, Sequence

import msgspec

from treehold._objects.rows import CHUNKED_FORMS, Block, Form, ObjectRow, decode_chunks, decode_location
from treehold._store.database import Database, in_query_batches, placeholders

_ROWS_PER_INSERT = 200
_BLOCKS_PER_INSERT = 20
"""Each number of rows makes another statement, and a cached statement keeps a copy of its last values."""
_ROWS_PER_DELETE = 200
_ROWS_PER_DELETE_ON_TIGHT_DISK = 16
_VALUES = "CAST(size AS INTEGER), form, CAST(data AS BLOB)"


class BlockUsage(msgspec.Struct):
    """How much of a block is still in use."""

    number: int
    size: int
    """The size of its whole content."""
    members: list[bytes] = msgspec.field(default_factory=list)
    """The objects that are read from it."""
    used_size: int = 0
    """The sum of their sizes."""


class ObjectTable:
    """The store's `ObjectStorage`, with the queries that compaction and verification need besides."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, id: bytes) -> tuple[int, int, bytes] | None:
        """Return an object's size, form and data, or None if it is not stored."""
        rows = self._database.query(f"SELECT {_VALUES} FROM objects WHERE id = ?", (id,))
        return rows[0] if rows else None

    def get_many(self, ids: Collection[bytes]) -> list[ObjectRow]:
        """Return the rows that exist for up to 500 ids, with those of each block together."""
        # This gives the order of storing. With ORDER BY alone, SQLite would copy all the data in order to sort it.
        rowids = f"SELECT rowid FROM objects WHERE id IN ({placeholders(len(ids))})"
        sql = f"SELECT id, {_VALUES} FROM objects WHERE rowid IN ({rowids}) ORDER BY rowid"
        return self._database.query(sql, list(ids))

    def get_block(self, number: int) -> tuple[int, bytes] | None:
        """Return the size of a block's content and its compressed data, or None if there is no such block."""
        sql = "SELECT CAST(size AS INTEGER), CAST(data AS BLOB) FROM blocks WHERE number = ?"
        rows = self._database.query(sql, (number,))
        return rows[0] if rows else None

    def present(self, ids: list[bytes]) -> set[bytes]:
        """Return the ids that have rows."""
        present: set[bytes] = set()
        for batch in in_query_batches(ids):
            sql = f"SELECT id FROM objects WHERE id IN ({placeholders(len(batch))})"
            present.update(id for (id,) in self._database.query(sql, batch))
        return present

    def put(self, rows: list[ObjectRow], blocks: Sequence[Block] = ()) -> None:
        """Store all of the rows and blocks or none, replacing any objects that have the same ids.

        Raises:
            DiskFullError: They would leave too little room on the store's disk.
        """
        if not rows and not blocks:
            return
        if self._database.space is not None:
            size = sum(len(data) for _, _, _, data in rows) + sum(len(block.data) for block in blocks)
            self._database.space.require_room_for(size)
        with self._database.transaction():
            self._insert(rows, blocks)

    def replace_block(self, number: int, rows: list[ObjectRow], blocks: Sequence[Block]) -> None:
        """Delete a block, and store anew the objects that are still read from it. Call it outside any transaction."""
        with self._database.transaction():
            self._database.execute("DELETE FROM blocks WHERE number = ?", (number,))
            self._insert(rows, blocks)
        self._database.empty_log_if_disk_is_tight()

    def _insert(self, rows: list[ObjectRow], blocks: Sequence[Block]) -> None:
        if blocks:
            numbered = list(enumerate(blocks, self._database.last_number("blocks") + 1))
            block_rows = [(number, sum(block.members.values()), block.data) for number, block in numbered]
            self._insert_rows("INSERT INTO blocks", block_rows, _BLOCKS_PER_INSERT)
            rows = rows + [row for number, block in numbered for row in block.rows(number)]
        self._insert_rows("INSERT OR REPLACE INTO objects", rows, _ROWS_PER_INSERT)

    def _insert_rows(self, insert: str, rows: Sequence[tuple[object, ...]], step: int) -> None:
        # Many rows go in one statement, because each statement gives up the interpreter lock and then has to wait
        # for it.
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            values = ",".join([f"({placeholders(len(batch[0]))})"] * len(batch))
            self._database.execute(f"{insert} VALUES {values}", [value for row in batch for value in row])

    def is_in_transaction(self) -> bool:
        """Return whether this thread is in a database transaction."""
        return self._database.is_in_transaction()

    def stored_sizes(self) -> list[tuple[bytes, int]]:
        """Return the id of every object, in the order of storing, with the number of bytes that its data takes.

        An object in a block takes its share of that block's compressed data.
        """
        sql = "SELECT number, CAST(length(data) AS REAL) / max(CAST(size AS INTEGER), 1) FROM blocks"
        ratios = dict(self._database.query(sql))
        sql = """SELECT id, CAST(size AS INTEGER), length(data), CASE form WHEN ? THEN CAST(data AS BLOB) END
            FROM objects ORDER BY rowid"""
        sizes = []
        for id, size, stored_size, location in self._database.query(sql, (int(Form.IN_BLOCK),)):
            if location is not None:
                number, _ = decode_location(location)
                stored_size += round(size * ratios.get(number, 0))
            sizes.append((id, stored_size))
        return sizes

    def chunk_lists(self) -> dict[bytes, list[bytes]]:
        """Return the ids of the chunks of every object that is stored in chunks. A damaged list has none."""
        sql = f"SELECT id, {_VALUES} FROM objects WHERE form IN (?, ?)"
        return {
            row[0]: [id for id, _ in decode_chunks(*row) or ()]
            for row in self._database.query(sql, CHUNKED_FORMS)
        }

    def block_usage(self) -> list[BlockUsage]:
        """Return how much of each block is in use. Others may be storing objects meanwhile."""
        # The blocks are listed first. Each came in one transaction with its members, and never gains another.
        sql = "SELECT number, CAST(size AS INTEGER) FROM blocks"
        blocks = {number: BlockUsage(number, size) for number, size in self._database.query(sql)}
        sql = f"SELECT id, {_VALUES} FROM objects WHERE form = ? ORDER BY rowid"
        for id, size, _, location in self._database.query(sql, (int(Form.IN_BLOCK),)):
            number, _ = decode_location(location)
            if number in blocks:
                blocks[number].members.append(id)
                blocks[number].used_size += size
        return list(blocks.values())

    def drop(self, ids: list[bytes]) -> None:
        """Delete objects, but not the blocks that they were in. Call it outside any transaction."""
        self._delete("DELETE FROM objects WHERE id = ?", ids)

    def drop_blocks(self, numbers: list[int]) -> None:
        """Delete blocks that no object is read from. Call it outside any transaction."""
        self._delete("DELETE FROM blocks WHERE number = ?", numbers)

    def _delete(self, sql: str, keys: Sequence[object]) -> None:
        """Delete a few rows at a time, because even that needs room in SQLite's log, and the disk may be full."""
        # Rows of objects are small, so their keys are spread over many pages of the index, which all go to the log.
        space = self._database.space
        step = _ROWS_PER_DELETE_ON_TIGHT_DISK if space is not None and space.is_tight() else _ROWS_PER_DELETE
        for start in range(0, len(keys), step):
            self._database.execute_many(sql, [(key,) for key in keys[start : start + step]])
            self._database.empty_log_if_disk_is_tight()
