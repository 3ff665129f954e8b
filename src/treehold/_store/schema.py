"""The database's tables, and the version of its format.

docs/design/store-format.md describes them. Two tables keep names that the code no longer uses: `fingerprints`
is the stat cache, and `places` holds the sync cursors.
"""

import sqlite3

from treehold._errors import UnsupportedError, corrupt_store_error

FORMAT = 1
"""The newest format that this version reads, and the one that it writes."""
START_AFRESH_HINT = " `treehold stores --delete ROOT` starts a new history."
"""Appended to the hint of an error when the whole database is beyond repair."""

RECORD_PATHS_TABLE = """CREATE TABLE IF NOT EXISTS record_paths (
    path BLOB, sequence INTEGER, PRIMARY KEY (path, sequence)
) WITHOUT ROWID"""
"""A store that release 0.1 made gets this table when it is first needed."""

_TABLES = f"""
BEGIN IMMEDIATE;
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
{RECORD_PATHS_TABLE};
CREATE TABLE reversals (record INTEGER, by INTEGER, data TEXT NOT NULL, PRIMARY KEY (record, by)) WITHOUT ROWID;
CREATE TABLE transactions (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, data TEXT NOT NULL);
CREATE TABLE checkouts (number INTEGER PRIMARY KEY AUTOINCREMENT, owner INTEGER, data TEXT NOT NULL);
CREATE TABLE conversations (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, message INTEGER, data TEXT NOT NULL);
CREATE INDEX conversations_by_id ON conversations (id);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def prepare(connection: sqlite3.Connection, *, was_used: bool) -> None:
    """Check a database's format, and create the tables if it is new.

    Args:
        connection: A connection that has just been opened. The database lock must be held.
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
    if version != 0:
        return
    if was_used:
        raise corrupt_store_error("its database has been emptied", hint=START_AFRESH_HINT)
    # These two come first, because they are ignored once the database is in WAL mode.
    connection.executescript("PRAGMA page_size = 4096; PRAGMA auto_vacuum = incremental;")
    connection.execute("PRAGMA journal_mode = wal")
    connection.executescript(_TABLES)
