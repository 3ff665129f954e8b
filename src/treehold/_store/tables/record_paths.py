"""The `record_paths` table: an index of the records by the paths that they changed.

It may lag behind the records, because release 0.1 did not keep it. Each indexed record also has a row under the empty
path, and all the records up to the last such row are indexed.
"""

import os
from collections.abc import Iterable

from treehold._store.database import MAX_ROW_NUMBER, Database

_EVERY_RECORD = b""


class RecordPathTable:
    """The index of history by path. A database transaction must be open for the methods that write."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def unindexed(self, limit: int) -> list[int]:
        """Return the sequence numbers of the first records that the index lacks."""
        sql = "SELECT coalesce(max(sequence), 0) FROM record_paths WHERE path = ?"
        last_indexed = self._database.query_number(sql, (_EVERY_RECORD,))
        sql = "SELECT sequence FROM records WHERE sequence > ? ORDER BY sequence LIMIT ?"
        return [sequence for (sequence,) in self._database.query(sql, (last_indexed, limit))]

    def add(self, sequence: int, paths: Iterable[str]) -> None:
        """Index the first record that the index lacks."""
        rows = [(path, sequence) for path in (_EVERY_RECORD, *map(os.fsencode, paths))]
        self._database.execute_many("INSERT OR IGNORE INTO record_paths VALUES (?, ?)", rows)

    def sequences(self, path: str, *, beneath: bool, before: int | None = None) -> list[int]:
        """Return the indexed records that changed a path, or also anything `beneath` it, newest first."""
        name = os.fsencode(path)
        # "0" is the character after "/".
        start, end = (name + b"/", name + b"0") if beneath else (name, name)
        sql = """SELECT sequence FROM record_paths WHERE path = ?1 AND sequence < ?4
            UNION SELECT sequence FROM record_paths WHERE path >= ?2 AND path < ?3 AND sequence < ?4
            ORDER BY sequence DESC"""
        rows = self._database.query(sql, (name, start, end, MAX_ROW_NUMBER if before is None else before))
        return [sequence for (sequence,) in rows]

    def forget_dropped(self) -> None:
        """Delete the rows of the records that no longer exist."""
        self._database.execute(
            "DELETE FROM record_paths WHERE sequence NOT IN (SELECT sequence FROM records)"
        )
