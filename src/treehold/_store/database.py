"""One SQLite connection, shared by threads, with our own lock around every write.

SQLite up to 3.51.2 can corrupt a WAL database when one process checkpoints while another writes.
So every write, the first open and the close happen under the database lock.
"""

import atexit
import contextlib
import os
import sqlite3
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from treehold._errors import FileError, TreeholdError, UnavailableError, corrupt_store_error
from treehold._store import schema
from treehold._store.codec import START_AFRESH
from treehold._store.disk_space import DiskSpace
from treehold._store.locks import Locks

FILE_NAME = "store.db"
_JOINED = contextlib.nullcontext()
_SETTINGS = """
PRAGMA journal_size_limit = 16777216;
PRAGMA wal_autocheckpoint = 3000;
PRAGMA secure_delete = 0;
PRAGMA fullfsync = 1;
PRAGMA checkpoint_fullfsync = 1;
PRAGMA temp_store = memory;
PRAGMA cache_size = -8000;
PRAGMA synchronous = normal;
"""


class _Link:
    """The connection, apart from its owner so that a finalizer can close it under the lock."""

    def __init__(self, locks: Locks) -> None:
        self.locks = locks
        self.mutex = threading.RLock()
        self.connection: sqlite3.Connection | None = None
        self.is_durable: bool | None = None

    def disconnect(self) -> None:
        with self.mutex, contextlib.ExitStack() as held:
            if self.connection is not None:
                with contextlib.suppress(TreeholdError):  # the store may have been deleted
                    held.enter_context(self.locks.hold("database"))
                self.connection.close()
                self.connection = self.is_durable = None


class Database:
    def __init__(self, directory: str | None, locks: Locks) -> None:
        self._path = ":memory:" if directory is None else os.path.join(directory, FILE_NAME)
        self.space = None if directory is None else DiskSpace(directory)
        self._link = _Link(locks)
        self._closed = False
        self._writer: int | None = None
        if directory is not None:
            _on_disk.add(self._link)
        weakref.finalize(self, _abandon, self._link).atexit = False
        _close_abandoned()
        try:
            self.query("SELECT 1")
        except FileError:
            self.query("SELECT 1")  # a full disk has just been given the reserve

    def close(self) -> None:
        with self._link.mutex:
            self._closed = True
            self._link.disconnect()

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._link.mutex:
            try:
                return self._connection().execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._translate(error) from error

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """Write, inside the current transaction or one of its own. Returns the last row number."""
        with _JOINED if self.is_in_transaction() else self.transaction():
            return self._connection().execute(sql, parameters).lastrowid or 0

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection().executemany(sql, rows)

    def last_number(self, table: str) -> int:
        """The last that the table has given out, even if its row has gone."""
        rows = self.query("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,))
        return int(rows[0][0]) if rows else 0

    def size(self) -> int:
        return int(self.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0])

    def check(self) -> list[str]:
        """What SQLite finds wrong with its own file."""
        return [problem for (problem,) in self.query("PRAGMA integrity_check(20)") if problem != "ok"]

    def shrink(self) -> None:
        """Give the pages that hold nothing back to the disk."""
        while free := self.query("PRAGMA freelist_count")[0][0]:
            # `execute` would free one page. Moving pages needs room in the log, so a tight disk takes few.
            is_tight = self.space is not None and self.space.is_tight()
            self._maintain(f"PRAGMA incremental_vacuum({16 if is_tight else 2000})")
            self.relieve()
            if self.query("PRAGMA freelist_count")[0][0] >= free:
                break
        self._maintain("PRAGMA wal_checkpoint(truncate)")
        if self.space is not None:
            self.space.keep_reserve()

    def relieve(self) -> None:
        """On a disk that is nearly full, empty the log so that its room can be used again."""
        if self.space is not None and self.space.is_tight():
            self._maintain("PRAGMA wal_checkpoint(truncate)")

    def _maintain(self, script: str) -> None:
        with self._link.mutex:
            try:
                connection = self._connection()
                with self._link.locks.hold("database"):
                    connection.executescript(script)
            except sqlite3.Error as error:
                raise self._translate(error) from error

    def is_in_transaction(self) -> bool:
        return self._writer == threading.get_ident()

    @contextlib.contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """A durable transaction is on the disk when it ends, and so is every earlier one.

        One that is begun inside another is part of it.
        """
        with self._link.mutex:
            if self.is_in_transaction():
                yield
                return
            try:
                connection = self._connection()
                with self._link.locks.hold("database"):
                    try:
                        self._writer = threading.get_ident()
                        if self._link.is_durable is not durable:
                            self._link.is_durable = None
                            connection.execute(f"PRAGMA synchronous = {'full' if durable else 'normal'}")
                            self._link.is_durable = durable
                        connection.execute("BEGIN IMMEDIATE")
                        yield
                        connection.execute("COMMIT")
                    finally:
                        self._writer = None
                        if connection.in_transaction:
                            connection.execute("ROLLBACK")
            except sqlite3.Error as error:
                raise self._translate(error) from error

    def _connection(self) -> sqlite3.Connection:
        if self._closed:
            raise UnavailableError("the workspace is closed.", hint="Ask for this before closing it.")
        if self._link.connection is None:
            with self._link.locks.hold("database"):
                connection = sqlite3.connect(
                    self._path, timeout=60, isolation_level=None, check_same_thread=False
                )
                try:
                    schema.prepare(connection, was_used=self.space is not None and self.space.has_reserve())
                    connection.executescript(_SETTINGS)
                except BaseException:
                    connection.close()
                    raise
            self._link.connection = connection
            if self.space is not None:
                self.space.keep_reserve()
        elif self._writer is None and self._link.connection.in_transaction:
            # Ctrl+C came just before its rollback. What it wrote must not be read as if it stood.
            self._link.connection.execute("ROLLBACK")
        return self._link.connection

    def _translate(self, error: sqlite3.Error) -> TreeholdError:
        code = (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return corrupt_store_error(f"{error} ({self._path})", START_AFRESH)
        if self.space is not None and (code == sqlite3.SQLITE_FULL or self.space.is_exhausted()):
            self.space.release_reserve()
            return self.space.full()
        return FileError(f"the store at {self._path} failed: {error}.")


# The garbage collector can run while this thread holds the database lock, so a connection that was
# never closed is kept here and closed when the next one opens.
_abandoned: list[_Link] = []
_abandon = _abandoned.append


def _close_abandoned() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _abandoned.pop().disconnect()


# SQLite's locks do not survive a fork, though a child believes that it holds them. So every
# connection is closed first, and each side opens its own again when it next needs one.
_on_disk: weakref.WeakSet[_Link] = weakref.WeakSet()
_paused: list[_Link] = []
_forking = threading.RLock()


def _before_fork() -> None:
    _forking.acquire()
    for link in list(_on_disk):
        link.mutex.acquire()
        _paused.append(link)
        link.disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop().mutex.release()
    _forking.release()


def _at_exit() -> None:
    for link in list(_on_disk):
        link.disconnect()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
    atexit.register(_at_exit)
