"""Where the last bounded pass over each scope stopped. Losing one costs only a turn."""

import os

from treehold._store.database import Database


class SyncCursorTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, mount: str, scope: str) -> str | None:
        sql = "SELECT place FROM places WHERE mount = ? AND scope = ?"
        rows = self._database.query(sql, (os.fsencode(mount), os.fsencode(scope)))
        return os.fsdecode(rows[0][0]) if rows else None

    def set(self, mount: str, scope: str, place: str | None) -> None:
        key = os.fsencode(mount), os.fsencode(scope)
        if place is not None:
            self._database.execute(
                "INSERT OR REPLACE INTO places VALUES (?, ?, ?)", (*key, os.fsencode(place))
            )
        elif self.get(mount, scope) is not None:
            self._database.execute("DELETE FROM places WHERE mount = ? AND scope = ?", key)

    def clear(self, mount: str) -> None:
        self._database.execute("DELETE FROM places WHERE mount = ?", (os.fsencode(mount),))
