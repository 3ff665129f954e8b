"""What each directory looked like when its files were last read. A cache: losing it costs only time."""

import os

import msgspec

from treehold._objects.entry import Entry
from treehold._paths.names import ROOT
from treehold._store.database import Database


class StatCacheRow(msgspec.Struct, array_like=True, gc=False):
    """One directory."""

    listing: bytes
    """The names and their `Stat`s."""
    rules: bytes
    """A digest of the ignore rules that came from above."""
    index: str
    """The git index that was consulted here, if one was."""
    gitignore: bytes
    entry: Entry
    subdirectories: bytes
    """The names of those that were entered."""
    statuses: list[int]
    subtrees: list[Entry]


_decoder = msgspec.msgpack.Decoder(StatCacheRow)


def decode_stat_cache_row(data: bytes | None) -> StatCacheRow | None:
    try:
        return None if data is None else _decoder.decode(data)
    except (msgspec.DecodeError, TypeError):
        return None


class StatCacheTable:
    def __init__(self, database: Database, mount: str) -> None:
        self._database = database
        self._mount = mount

    def beneath(self, path: str) -> dict[str, bytes]:
        """The rows of a directory and all beneath it, for `decode`. One query is far quicker than one each."""
        rows = [
            row
            for condition, parameters in self._within(path)
            for row in self._database.query(f"SELECT path, data {condition}", parameters)
        ]
        return {os.fsdecode(name): data for name, data in rows}

    def get(self, path: str) -> StatCacheRow | None:
        sql = "SELECT data FROM fingerprints WHERE mount = ? AND path = ?"
        rows = self._database.query(sql, (self._mount, os.fsencode(path)))
        return decode_stat_cache_row(rows[0][0]) if rows else None

    def put(self, rows: dict[str, StatCacheRow]) -> None:
        """The objects that the rows name must be stored already."""
        self._database.execute_many(
            "INSERT OR REPLACE INTO fingerprints VALUES (?, ?, ?)",
            ((self._mount, os.fsencode(path), msgspec.msgpack.encode(row)) for path, row in rows.items()),
        )

    def forget(self, path: str = ROOT, *, recursive: bool = True) -> None:
        """Drop a directory and, if `recursive`, all beneath it."""
        alone = "FROM fingerprints WHERE mount = ? AND path = ?", (self._mount, os.fsencode(path))
        for condition, parameters in self._within(path) if recursive else [alone]:
            self._database.execute(f"DELETE {condition}", parameters)

    def _within(self, path: str) -> list[tuple[str, tuple[object, ...]]]:
        rows, name = "FROM fingerprints WHERE mount = ?", os.fsencode(path)
        if path == ROOT:
            return [(rows, (self._mount,))]
        return [
            (rows + " AND path = ?", (self._mount, name)),
            (rows + " AND path > ? AND path < ?", (self._mount, name + b"/", name + b"0")),
        ]
