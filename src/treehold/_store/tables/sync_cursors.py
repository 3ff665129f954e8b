"""Sync cursors: the path at which an unfinished `sync` of each scope resumes.

Losing one only makes that scope start again from its beginning. The table is named `places`.
"""

import os

from treehold._store.database import Database


class SyncCursorTable:
    """The cursors of a store, by mount point and scope."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, mount: str, scope: str) -> str | None:
        """Return where the last bounded pass over a scope stopped, or None if there is nothing to resume."""
        sql = "SELECT place FROM places WHERE mount = ? AND scope = ?"
        rows = self._database.query(sql, (os.fsencode(mount), os.fsencode(scope)))
        return os.fsdecode(rows[0][0]) if rows else None

    def set(self, mount: str, scope: str, cursor: str | None) -> None:
        """Store a scope's cursor, or delete it if `cursor` is None."""
        key = (os.fsencode(mount), os.fsencode(scope))
        if cursor is not None:
            sql = "INSERT OR REPLACE INTO places VALUES (?, ?, ?)"
            self._database.execute(sql, (*key, os.fsencode(cursor)))
        elif self.get(mount, scope) is not None:  # Usually there is none, and reading spares a transaction.
            self._database.execute("DELETE FROM places WHERE mount = ? AND scope = ?", key)

    def clear(self, mount: str) -> None:
        """Delete all the cursors of a mount."""
        self._database.execute("DELETE FROM places WHERE mount = ?", (os.fsencode(mount),))
