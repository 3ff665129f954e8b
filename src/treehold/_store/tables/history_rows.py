"""The tables of history as plain rows, which a push reads and a pull replaces, whatever columns they have.

Once a store has a remote, triggers note the key of each row that changes. So a push need not read the others.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from treehold._store.database import Database

Row = dict[str, Any]
"""The values of a row by column, without those that are NULL."""

KEY_COLUMNS = {
    "checkpoints": "number",
    "steps": "number",
    "records": "sequence",
    "reversals": "record",
    "merged_steps": "step",
    "transactions": "number",
    "conversations": "number",
}
"""The tables, each with the column of integers that orders its rows."""


class HistoryRows:
    """All the tables of history. A database transaction must be open for the methods that write."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def columns(self, table: str) -> dict[str, str]:
        """Return the declared type of each of a table's columns."""
        return dict(self._database.query("SELECT name, type FROM pragma_table_info(?)", (table,)))

    def keys(self, table: str, *, after: int = -1) -> list[int]:
        """Return the keys of a table's rows, in order."""
        key = KEY_COLUMNS[table]
        sql = f"SELECT DISTINCT {key} FROM {table} WHERE {key} > ? ORDER BY {key}"
        return [number for (number,) in self._database.query(sql, (after,))]

    def read(self, table: str, keys: range) -> list[Row]:
        """Return the rows whose keys are in a range, in order."""
        columns = list(self.columns(table))
        key = KEY_COLUMNS[table]
        sql = f"SELECT * FROM {table} WHERE {key} >= ? AND {key} < ? ORDER BY {key}"
        return [
            {column: value for column, value in zip(columns, values, strict=True) if value is not None}
            for values in self._database.query(sql, (keys.start, keys.stop))
        ]

    def delete(self, table: str, keys: range) -> None:
        """Delete the rows whose keys are in a range."""
        key = KEY_COLUMNS[table]
        self._database.execute(f"DELETE FROM {table} WHERE {key} >= ? AND {key} < ?", (keys.start, keys.stop))

    def insert(self, table: str, rows: Iterable[Row]) -> None:
        """Add rows. Values for columns that the table lacks are left out."""
        columns = list(self.columns(table))
        sql = f"INSERT INTO {table} VALUES ({','.join('?' * len(columns))})"
        self._database.execute_many(sql, ([row.get(column) for column in columns] for row in rows))

    def has_records_without_steps(self, sequence: int) -> bool:
        """Return whether a record, from one on, is part of a step that is not there."""
        sql = """SELECT 1 FROM records
            WHERE sequence >= ? AND step IS NOT NULL AND step NOT IN (SELECT number FROM steps) LIMIT 1"""
        return bool(self._database.query(sql, (sequence,)))

    def forget_paths_from(self, sequence: int) -> None:
        """Take records out of the index of paths, from one on. They are indexed again when it is next searched."""
        self._database.execute("DELETE FROM record_paths WHERE sequence >= ?", (sequence,))

    def last_numbers(self) -> dict[str, int]:
        """Return the last key that each table gave out, even if that row has gone, or 0."""
        return {table: self._database.last_number(table) for table in KEY_COLUMNS}

    def set_last_numbers(self, numbers: Mapping[str, int]) -> None:
        """Have each table go on from a key, or from its highest row if that is higher."""
        for table, number in numbers.items():
            self._database.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
            if number:
                self._database.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, number))

    # The log of changes

    def start_logging(self) -> None:
        """Note from now on which rows change, whichever process changes them."""
        for table, key in KEY_COLUMNS.items():
            for event, side in (("insert", "NEW"), ("update", "NEW"), ("delete", "OLD")):
                self._database.execute(
                    f"""CREATE TRIGGER IF NOT EXISTS log_{table}_{event} AFTER {event} ON {table} BEGIN
                        DELETE FROM remote_changes WHERE name = '{table}' AND key = {side}.{key};
                        INSERT INTO remote_changes (name, key) VALUES ('{table}', {side}.{key});
                    END"""
                )

    def changed_keys(self, table: str) -> list[int]:
        """Return the keys of the rows that have been added, changed or deleted, in order."""
        sql = "SELECT key FROM remote_changes WHERE name = ? ORDER BY key"
        return [key for (key,) in self._database.query(sql, (table,))]

    def log_position(self) -> int:
        """Return the present end of the log, to pass to `forget_changes` later."""
        return self._database.last_number("remote_changes")

    def forget_changes(self, through: int) -> None:
        """Drop the log up to a position. A row that has changed again since then stays in it."""
        self._database.execute("DELETE FROM remote_changes WHERE serial <= ?", (through,))
