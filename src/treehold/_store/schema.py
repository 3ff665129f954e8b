"""The tables, and the format's version. docs/store-format.md describes them."""

import sqlite3

from treehold._errors import UnsupportedError, corrupt_store_error
from treehold._store.codec import START_AFRESH

FORMAT = 1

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
CREATE TABLE reversals (record INTEGER, by INTEGER, data TEXT NOT NULL, PRIMARY KEY (record, by)) WITHOUT ROWID;
CREATE TABLE transactions (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, data TEXT NOT NULL);
CREATE TABLE checkouts (number INTEGER PRIMARY KEY AUTOINCREMENT, owner INTEGER, data TEXT NOT NULL);
CREATE TABLE conversations (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, message INTEGER, data TEXT NOT NULL);
CREATE INDEX conversations_by_id ON conversations (id);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def prepare(connection: sqlite3.Connection, *, was_used: bool) -> None:
    """Create the tables of a new store. A newer store is refused before anything is written."""
    (found,) = connection.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise UnsupportedError(
            f"this store has format {found}, and this treehold reads formats up to {FORMAT}.",
            hint="Upgrade treehold. The store has not been changed.",
        )
    if found == 0 and was_used:
        raise corrupt_store_error("its database has been emptied", hint=START_AFRESH)
    if found == 0:
        # These two are ignored once the database is in WAL mode.
        connection.executescript("PRAGMA page_size = 4096; PRAGMA auto_vacuum = incremental;")
        connection.execute("PRAGMA journal_mode = wal")
        connection.executescript(_TABLES)
