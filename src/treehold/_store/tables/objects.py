"""The `objects` table, which holds the rows that `_objects.blobs` compresses, decodes and checks.

Data is read with `CAST(data AS BLOB)`, so that a damaged value of another type still arrives as bytes and
fails the check of its hash.
"""

from collections.abc import Collection

from treehold._objects.blobs import Form, ObjectRow, split_ids
from treehold._store.database import Database

_IDS_PER_QUERY = 500
_ROWS_PER_INSERT = 200
_ROWS_PER_DELETE = 200


class ObjectTable:
    """The store's `ObjectStorage`, with the queries that compaction and verification need besides."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, id: bytes) -> tuple[int, int, bytes] | None:
        """Return an object's size, form and data, or None if it is not stored."""
        rows = self._database.query("SELECT size, form, CAST(data AS BLOB) FROM objects WHERE id = ?", (id,))
        return rows[0] if rows else None

    def get_many(self, ids: Collection[bytes]) -> list[ObjectRow]:
        """Return the rows that exist for up to 500 ids, in any order."""
        sql = (
            f"SELECT id, size, form, CAST(data AS BLOB) FROM objects WHERE id IN ({_placeholders(len(ids))})"
        )
        return self._database.query(sql, list(ids))

    def present(self, ids: list[bytes]) -> set[bytes]:
        """Return the ids that have rows."""
        present: set[bytes] = set()
        for start in range(0, len(ids), _IDS_PER_QUERY):
            batch = ids[start : start + _IDS_PER_QUERY]
            sql = f"SELECT id FROM objects WHERE id IN ({_placeholders(len(batch))})"
            present.update(id for (id,) in self._database.query(sql, batch))
        return present

    def put(self, rows: list[ObjectRow]) -> None:
        """Store all of the rows or none, replacing any that have the same ids.

        Raises:
            DiskFullError: They would leave too little room on the store's disk.
        """
        if not rows:
            return
        if self._database.space is not None:
            self._database.space.require_room_for(sum(len(data) for _, _, _, data in rows))
        with self._database.transaction():
            # Many rows go in one statement, because each statement gives up the interpreter lock and then has
            # to wait for it.
            for start in range(0, len(rows), _ROWS_PER_INSERT):
                batch = rows[start : start + _ROWS_PER_INSERT]
                sql = "INSERT OR REPLACE INTO objects VALUES " + ",".join(["(?,?,?,?)"] * len(batch))
                self._database.execute(sql, [value for row in batch for value in row])

    def is_in_transaction(self) -> bool:
        """Return whether this thread is in a database transaction."""
        return self._database.is_in_transaction()

    def stored_sizes(self) -> list[tuple[bytes, int]]:
        """Return the id of every object, with the number of bytes that its data takes."""
        return self._database.query("SELECT id, length(data) FROM objects")

    def chunk_lists(self) -> dict[bytes, list[bytes]]:
        """Return the ids of the chunks of every object that is stored in chunks."""
        sql = "SELECT id, CAST(data AS BLOB) FROM objects WHERE form = ?"
        return {id: split_ids(data) for id, data in self._database.query(sql, (int(Form.CHUNKS),))}

    def drop(self, ids: list[bytes]) -> None:
        """Delete objects. Call it outside any transaction.

        They go a few at a time, because even deleting needs room in SQLite's log, and the disk may be full.
        """
        for start in range(0, len(ids), _ROWS_PER_DELETE):
            batch = ids[start : start + _ROWS_PER_DELETE]
            self._database.execute_many("DELETE FROM objects WHERE id = ?", [(id,) for id in batch])
            self._database.empty_log_if_disk_is_tight()


def _placeholders(count: int) -> str:
    return ",".join("?" * count)
