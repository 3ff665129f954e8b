"""What each directory looked like when its files were last read. A cache: losing it costs only time."""

import os

import msgspec

from treehold._paths.names import ROOT
from treehold._store.database import Database
from treehold._store.entries import Entry


class Fingerprints(msgspec.Struct, array_like=True, gc=False):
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
    verdicts: list[int]
    subtrees: list[Entry]


_decoder = msgspec.msgpack.Decoder(Fingerprints)


class FingerprintTable:
    def __init__(self, database: Database, mount: str) -> None:
        self._database = database
        self._mount = mount

    def is_empty(self) -> bool:
        return not self._database.query("SELECT 1 FROM fingerprints WHERE mount = ? LIMIT 1", (self._mount,))

    def get(self, path: str) -> Fingerprints | None:
        sql = "SELECT data FROM fingerprints WHERE mount = ? AND path = ?"
        rows = self._database.query(sql, (self._mount, os.fsencode(path)))
        try:
            return _decoder.decode(rows[0][0]) if rows else None
        except (msgspec.DecodeError, TypeError):
            return None

    def put(self, rows: dict[str, Fingerprints]) -> None:
        """The objects that the rows name must be stored already."""
        self._database.execute_many(
            "INSERT OR REPLACE INTO fingerprints VALUES (?, ?, ?)",
            ((self._mount, os.fsencode(path), msgspec.msgpack.encode(row)) for path, row in rows.items()),
        )

    def forget(self, path: str = ROOT) -> None:
        """Drop a directory and all beneath it."""
        sql, name = "DELETE FROM fingerprints WHERE mount = ?", os.fsencode(path)
        if path == ROOT:
            self._database.execute(sql, (self._mount,))
        else:
            self._database.execute(sql + " AND path = ?", (self._mount, name))
            self._database.execute(
                sql + " AND path > ? AND path < ?", (self._mount, name + b"/", name + b"0")
            )
