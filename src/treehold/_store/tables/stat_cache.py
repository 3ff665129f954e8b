"""The stat cache: what `stat` said about each directory's entries when their contents were last read.

A scan need not read a file whose `stat` is unchanged. Losing the cache costs only time. Its table is named
`fingerprints`.
"""

import os

import msgspec

from treehold._objects.entry import Entry
from treehold._paths.names import ROOT
from treehold._store.database import Database


class StatCacheRow(msgspec.Struct, array_like=True, gc=False):
    """What is cached about one directory. It is stored as an array, so the order of the fields is fixed."""

    listing: bytes
    """The names in it and their `Stat`s, encoded."""
    rules: bytes
    """A digest of the ignore rules that it inherited from its ancestors."""
    index: str
    """Identifies the git index that was consulted here, if one was."""
    gitignore: bytes
    """The content of its own `.gitignore`."""
    entry: Entry
    """The entry that the scan made for it."""
    subdirectories: bytes
    """The packed names of the subdirectories that the scan entered."""
    statuses: list[int]
    """The ignore status of each of those subdirectories."""
    subtrees: list[Entry]
    """The entry of each of those subdirectories."""
    seal: bytes = b""
    """A hash of the directory's own `Stat` and those in `listing`, or nothing if it must be listed again."""
    may_have_hard_links: bool = True
    """False if it is known that no file in `listing` has another name."""


_decoder = msgspec.msgpack.Decoder(StatCacheRow)


def _decode_row(data: bytes) -> StatCacheRow | None:
    """Decode a row, or return None if it is damaged."""
    try:
        return _decoder.decode(data)
    except (msgspec.DecodeError, TypeError):
        return None


class StatCacheTable:
    """The stat cache of one tree: the workspace's own, or a checkout's."""

    def __init__(self, database: Database, tree_key: str) -> None:
        """Use the rows that have `tree_key` in their `mount` column."""
        self._database = database
        self._tree_key = tree_key

    def beneath(self, path: str) -> dict[str, StatCacheRow]:
        """Return the rows of a directory and of all beneath it, by path, leaving out any that is damaged.

        This is far quicker than a `get` for each.
        """
        rows = {}
        for condition, parameters in self._conditions(path, recursive=True):
            found = self._database.query(f"SELECT path, data FROM fingerprints WHERE {condition}", parameters)
            while found:
                encoded_path, data = found.pop()  # This frees each encoded row as soon as it is decoded.
                row = _decode_row(data)
                if row is not None:
                    rows[os.fsdecode(encoded_path)] = row
        return rows

    def get(self, path: str) -> StatCacheRow | None:
        """Return a directory's row, or None if it is absent or damaged."""
        sql = "SELECT data FROM fingerprints WHERE mount = ? AND path = ?"
        rows = self._database.query(sql, (self._tree_key, os.fsencode(path)))
        return _decode_row(rows[0][0]) if rows else None

    def put(self, rows: dict[str, StatCacheRow]) -> None:
        """Store rows, given by path. The objects that they name must be stored already."""
        self._database.execute_many(
            "INSERT OR REPLACE INTO fingerprints VALUES (?, ?, ?)",
            ((self._tree_key, os.fsencode(path), msgspec.msgpack.encode(row)) for path, row in rows.items()),
        )

    def forget(self, path: str = ROOT, *, recursive: bool = True) -> None:
        """Delete the row of a directory and, if `recursive`, those of all beneath it."""
        for condition, parameters in self._conditions(path, recursive=recursive):
            self._database.execute(f"DELETE FROM fingerprints WHERE {condition}", parameters)

    def _conditions(self, path: str, *, recursive: bool) -> list[tuple[str, tuple[object, ...]]]:
        """Return the SQL conditions, with their parameters, that between them select a directory's rows."""
        key = self._tree_key
        encoded = os.fsencode(path)
        itself = ("mount = ? AND path = ?", (key, encoded))
        if not recursive:
            return [itself]
        if path == ROOT:
            return [("mount = ?", (key,))]
        # "0" is the byte after "/", so this range of the index holds just the paths that begin with "path/".
        descendants = ("mount = ? AND path > ? AND path < ?", (key, encoded + b"/", encoded + b"0"))
        return [itself, descendants]
