"""The database's tables, the version of its format, and the migration to it.

docs/design/store-format.md describes them. Two tables keep names that the code no longer uses: `fingerprints`
is the stat cache, and `places` holds the sync cursors.
"""

import sqlite3

from treehold._errors import UnsupportedError, corrupt_store_error

FORMAT = 2
"""The newest format that this version reads, and the one that it writes."""
START_AFRESH_HINT = " `treehold stores --delete ROOT` starts a new history."
"""Appended to the hint of an error when the whole database is beyond repair."""

_FORMAT_1 = """
CREATE TABLE objects (id BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, form INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE mounts (mount TEXT PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE fingerprints (mount TEXT NOT NULL, path BLOB NOT NULL, data BLOB NOT NULL, UNIQUE (mount, path));
CREATE TABLE places (mount BLOB, scope BLOB, place BLOB NOT NULL, PRIMARY KEY (mount, scope)) WITHOUT ROWID;
CREATE TABLE touched (number INTEGER PRIMARY KEY, paths BLOB NOT NULL);
CREATE TABLE journal (batch TEXT, mount TEXT, checkout INTEGER, phase INTEGER NOT NULL, data TEXT NOT NULL);
CREATE TABLE checkpoints (number INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT, data TEXT NOT NULL);
CREATE TABLE steps (number INTEGER PRIMARY KEY AUTOINCREMENT, parent INTEGER, data TEXT NOT NULL);
CREATE INDEX steps_by_parent ON steps (parent) WHERE parent IS NOT NULL;
CREATE TABLE intervals (number INTEGER PRIMARY KEY, data TEXT NOT NULL);
CREATE TABLE records (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT, step INTEGER, data TEXT NOT NULL, body BLOB NOT NULL
);
CREATE INDEX records_by_step ON records (step);
CREATE TABLE reversals (record INTEGER, by INTEGER, data TEXT NOT NULL, PRIMARY KEY (record, by)) WITHOUT ROWID;
CREATE TABLE transactions (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, data TEXT NOT NULL);
CREATE TABLE checkouts (number INTEGER PRIMARY KEY AUTOINCREMENT, owner INTEGER, data TEXT NOT NULL);
CREATE TABLE conversations (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, message INTEGER, data TEXT NOT NULL);
CREATE INDEX conversations_by_id ON conversations (id);
"""
"""The tables as release 0.1 made them. This never changes: a new store starts from it and is migrated."""

_TO_FORMAT_2 = [
    """CREATE TABLE IF NOT EXISTS record_paths (
        path BLOB, sequence INTEGER, PRIMARY KEY (path, sequence)
    ) WITHOUT ROWID""",
    # Release 0.1 cannot roll back every batch of ours, so it must not find them. See `_shut_out_format_1`.
    "ALTER TABLE journal RENAME TO batches",
    "CREATE TABLE blocks (number INTEGER PRIMARY KEY AUTOINCREMENT, size INTEGER NOT NULL, data BLOB NOT NULL)",
    "ALTER TABLE steps ADD COLUMN draft INTEGER",
    "CREATE INDEX steps_by_draft ON steps (draft)",
    "ALTER TABLE records ADD COLUMN draft INTEGER",
    "CREATE INDEX records_by_draft ON records (draft)",
    "ALTER TABLE intervals ADD COLUMN draft INTEGER",
    "CREATE TABLE merged_steps (step INTEGER, merged_by INTEGER, PRIMARY KEY (step, merged_by)) WITHOUT ROWID",
    "CREATE INDEX merged_steps_by_commit ON merged_steps (merged_by)",
    "CREATE TABLE discarded (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, data TEXT NOT NULL)",
    "CREATE TABLE remote (number INTEGER PRIMARY KEY, state TEXT NOT NULL)",
    "CREATE TABLE remote_editions (number INTEGER PRIMARY KEY AUTOINCREMENT)",
    """CREATE TABLE remote_blocks (
        number INTEGER PRIMARY KEY, edition INTEGER, pack TEXT, start INTEGER, length INTEGER, kind INTEGER
    )""",
    "CREATE INDEX remote_blocks_by_edition ON remote_blocks (edition)",
    """CREATE TABLE remote_objects (
        id BLOB, block INTEGER, offset INTEGER, size INTEGER, PRIMARY KEY (id, block)
    ) WITHOUT ROWID""",
    "CREATE TABLE remote_trees (id BLOB, encrypted INTEGER, entry TEXT, PRIMARY KEY (id, encrypted)) WITHOUT ROWID",
    """CREATE TABLE remote_pages (
        name TEXT, level INTEGER, position INTEGER, id BLOB, PRIMARY KEY (name, level, position)
    ) WITHOUT ROWID""",
    """CREATE TABLE remote_changes (
        serial INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, key INTEGER, UNIQUE (name, key)
    )""",
]
"""The statements that turn format 1 into format 2, in order. None may rewrite the content of objects."""

_GUARD_FUNCTION = "a newer treehold has upgraded this store, so restart this program"
"""The name of an SQL function that release 0.1 lacks. SQLite's error quotes it, so it is worded as advice."""


def prepare(connection: sqlite3.Connection, *, was_used: bool) -> None:
    """Check a database's format, and create or migrate its tables in one transaction.

    Args:
        connection: A connection that has just been opened. The database lock must be held. If this
            raises, close the connection, which rolls back.
        was_used: Whether the store is known to have had tables, so that an empty database means damage.

    Raises:
        UnsupportedError: The format is newer than `FORMAT`. Nothing has been written.
        CorruptStoreError: The database is empty, although it was used.
    """
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise UnsupportedError(
            f"this store has format {version}, and this treehold reads formats up to {FORMAT}.",
            hint="Upgrade treehold. The store has not been changed.",
        )
    connection.create_function(_GUARD_FUNCTION, 0, lambda: None)
    if version == FORMAT:
        return
    is_new = version == 0
    if is_new:
        if was_used:
            raise corrupt_store_error("its database has been emptied", hint=START_AFRESH_HINT)
        # These two come first, because they are ignored once the database is in WAL mode.
        connection.executescript("PRAGMA page_size = 4096; PRAGMA auto_vacuum = incremental;")
        connection.execute("PRAGMA journal_mode = wal")
        connection.executescript("BEGIN IMMEDIATE;" + _FORMAT_1)
    else:
        connection.execute("BEGIN IMMEDIATE")
    for statement in _TO_FORMAT_2:
        connection.execute(statement)
    if not is_new:
        _shut_out_format_1(connection)
    connection.execute(f"PRAGMA user_version = {FORMAT}")
    connection.execute("COMMIT")


def _shut_out_format_1(connection: sqlite3.Connection) -> None:
    """Make every write fail in a process of release 0.1 that has the database open, and its recovery too.

    Such a process checked the format only when it connected. But SQLite compiles each statement again after a
    change of schema, and refuses one whose trigger or view names a function that the connection lacks.
    """
    call = f'SELECT "{_GUARD_FUNCTION}"() WHERE 0'
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    for (table,) in connection.execute(sql).fetchall():
        for event in ("insert", "update", "delete"):
            connection.execute(
                f"CREATE TRIGGER guard_{table}_{event} BEFORE {event} ON {table} BEGIN {call}; END"
            )
    connection.execute(f"CREATE VIEW journal AS {call}")
