"""One SQLite connection, shared by threads, with our own lock around every write.

SQLite up to 3.51.2 can corrupt a WAL database when one process checkpoints while another writes. So every
write, the first open and the close happen under the *database lock*, which excludes other processes. Within
this process, a mutex lets one thread at a time use the connection.
"""

import atexit
import contextlib
import os
import sqlite3
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from treehold._errors import FileError, TreeholdError, UnavailableError, corrupt_store_error
from treehold._posix.database_files import DatabaseFiles, guard_database
from treehold._store import schema
from treehold._store.disk_space import DiskSpace
from treehold._store.locks import Locks

T = TypeVar("T")

FILE_NAME = "store.db"
MAX_ROW_NUMBER = 1 << 62
"""A bound that no row's number reaches, and that still fits SQLite's integers."""
NO_LIMIT = -1
"""The value of `LIMIT` that lets every row through."""

DATABASE_LOCK = "database"
_BUSY_TIMEOUT_SECONDS = 60
_VALUES_PER_QUERY = 500
_PAGES_PER_VACUUM = 2000
_PAGES_PER_VACUUM_ON_TIGHT_DISK = 16
_PRIMARY_ERROR_CODE_BITS = 0xFF
_EMPTY_LOG = "PRAGMA wal_checkpoint(truncate)"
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


class _Handle:
    """A connection and its locks. It is kept apart from its `Database`, so that it can be closed after that."""

    def __init__(self, path: str, locks: Locks) -> None:
        self.path = path
        self.locks = locks
        self.mutex = threading.RLock()
        self.connection: sqlite3.Connection | None = None
        self.is_durable: bool | None = None
        """Whether the connection is set to sync each commit, or None if that is not known."""
        self.damage: str | None = None
        """What another program has done to the files. Once it is set, the connection is not used again."""

    def check_files(self, files: DatabaseFiles) -> None:
        """Set `damage` if the files have been harmed since `files` was made, and make it safe to disconnect."""
        with self.mutex:
            if self.connection is None or self.damage is not None:
                return
            self.damage = files.find_damage()
            files.regrow_log_index()
            if self.damage is None and files.may_have_lost_data() and not _is_intact(self.connection):
                self.damage = f"{self.path} or its log has been cut short"

    def disconnect(self) -> None:
        """Close the connection, if it is open, under the database lock."""
        with self.mutex, contextlib.ExitStack() as stack:
            if self.connection is None:
                return
            with contextlib.suppress(TreeholdError):  # The store may have been deleted, with its locks.
                stack.enter_context(self.locks.hold(DATABASE_LOCK))
            self.connection.close()
            self.connection = None
            self.is_durable = None


class Database:
    """A store's SQLite database. It is thread-safe, survives a fork, and raises only treehold's errors.

    Attributes:
        space: The free space of the disk that holds it, or None if it is in memory.
    """

    def __init__(self, directory: str | None, locks: Locks) -> None:
        """Open the database in a directory, creating it if need be. With no directory, it is in memory."""
        self._path = ":memory:" if directory is None else os.path.join(directory, FILE_NAME)
        self.space = None if directory is None else DiskSpace(directory)
        self._handle = _Handle(self._path, locks)
        self._closed = False
        self._transaction_thread: int | None = None
        if directory is not None:
            _handles_on_disk.add(self._handle)
            guard_database(self._handle)
        finalizer = weakref.finalize(self, _abandoned_handles.append, self._handle)
        finalizer.atexit = False
        _close_abandoned_handles()
        try:
            self.query("SELECT 1")
        except FileError:
            # If the disk was full, that failure has released the reserve, so there may be room now.
            self.query("SELECT 1")

    def close(self) -> None:
        """Close the connection for good. Any later use raises `UnavailableError`."""
        with self._handle.mutex:
            self._closed = True
            self._handle.disconnect()

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Run a statement that only reads, and return all its rows."""
        with self._handle.mutex:
            try:
                return self._connection().execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._translate(error) from error

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """Run a statement that writes, and return the number of the row that was inserted last.

        It is part of this thread's transaction. If there is none, it gets its own, which is not durable.
        """
        if self.is_in_transaction():
            return self._connection().execute(sql, parameters).lastrowid or 0
        with self.transaction():
            return self._connection().execute(sql, parameters).lastrowid or 0

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Run a statement that writes once for each row of parameters, all in one transaction."""
        with self.transaction():
            self._connection().executemany(sql, rows)

    def is_in_transaction(self) -> bool:
        """Return whether this thread is inside `transaction`."""
        return self._transaction_thread == threading.get_ident()

    @contextlib.contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Commit the writes of a `with` block together, or roll them back if it raises.

        A `durable` transaction is on the disk when it ends, and so is every earlier one. Others can be lost
        with the power. A transaction that begins inside another is part of it, and the outer one alone decides
        whether they are durable.
        """
        with self._handle.mutex:
            if self.is_in_transaction():
                yield
                return
            try:
                connection = self._connection()
                with self._handle.locks.hold(DATABASE_LOCK):
                    try:
                        self._transaction_thread = threading.get_ident()
                        if self._handle.is_durable is not durable:
                            self._set_durability(connection, durable=durable)
                        connection.execute("BEGIN IMMEDIATE")
                        yield
                        connection.execute("COMMIT")
                    finally:
                        self._transaction_thread = None
                        if connection.in_transaction:
                            connection.execute("ROLLBACK")
            except sqlite3.Error as error:
                raise self._translate(error) from error

    def last_number(self, table: str) -> int:
        """Return the last number that an `AUTOINCREMENT` table gave out, even if that row has gone, or 0."""
        rows = self.query("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,))
        return int(rows[0][0]) if rows else 0

    def query_number(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """Run a query whose whole result is one integer, and return that."""
        return int(self.query(sql, parameters)[0][0])

    def size(self) -> int:
        """Return the size of the database in bytes, free pages included."""
        return self.query_number("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")

    def check_integrity(self) -> list[str]:
        """Return up to 20 problems that SQLite finds in its own file."""
        return [problem for (problem,) in self.query("PRAGMA integrity_check(20)") if problem != "ok"]

    def shrink(self) -> None:
        """Give the free pages back to the disk, and restore the reserve if there is room for it."""
        while free_pages := self._count_free_pages():
            # Moving pages needs room in the log, so few are moved at a time if the disk is nearly full.
            pages = _PAGES_PER_VACUUM_ON_TIGHT_DISK if self._is_disk_tight() else _PAGES_PER_VACUUM
            self._run_maintenance(f"PRAGMA incremental_vacuum({pages})")
            self.empty_log_if_disk_is_tight()
            if self._count_free_pages() >= free_pages:
                break
        self._run_maintenance(_EMPTY_LOG)
        if self.space is not None:
            self.space.ensure_reserve()

    def empty_log_if_disk_is_tight(self) -> None:
        """Empty SQLite's write-ahead log if the disk is nearly full, so that its room can be used again."""
        if self._is_disk_tight():
            self._run_maintenance(_EMPTY_LOG)

    def _is_disk_tight(self) -> bool:
        return self.space is not None and self.space.is_tight()

    def _count_free_pages(self) -> int:
        return self.query_number("PRAGMA freelist_count")

    def _run_maintenance(self, script: str) -> None:
        """Run a pragma under the database lock, outside any transaction."""
        with self._handle.mutex:
            try:
                connection = self._connection()
                with self._handle.locks.hold(DATABASE_LOCK):
                    # With `execute`, an incremental vacuum would stop after one page.
                    connection.executescript(script)
            except sqlite3.Error as error:
                raise self._translate(error) from error

    def _set_durability(self, connection: sqlite3.Connection, *, durable: bool) -> None:
        self._handle.is_durable = None  # It stays unknown if the pragma is interrupted.
        level = "full" if durable else "normal"
        connection.execute(f"PRAGMA synchronous = {level}")
        self._handle.is_durable = durable

    def _connection(self) -> sqlite3.Connection:
        """Return the connection, opening it on first use and after a fork. The mutex must be held."""
        if self._closed:
            raise UnavailableError("the workspace is closed.", hint="Ask for this before closing it.")
        if self._handle.damage is not None:
            raise corrupt_store_error(self._handle.damage, hint=schema.START_AFRESH_HINT)
        connection = self._handle.connection
        if connection is None:
            connection = self._connect()
            self._handle.connection = connection
            if self.space is not None:
                self.space.ensure_reserve()
        elif self._transaction_thread is None and connection.in_transaction:
            # Ctrl+C came just before a rollback. What that transaction wrote must not be read as if committed.
            connection.execute("ROLLBACK")
        return connection

    def _connect(self) -> sqlite3.Connection:
        with self._handle.locks.hold(DATABASE_LOCK):
            connection = sqlite3.connect(
                self._path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                # The reserve file is made after the tables, so it shows that there have been tables.
                was_used = self.space is not None and self.space.has_reserve()
                schema.prepare(connection, was_used=was_used)
                connection.executescript(_SETTINGS)
            except BaseException:
                connection.close()
                raise
        return connection

    def _translate(self, error: sqlite3.Error) -> TreeholdError:
        """Return our error for one of SQLite's. If the disk is full, also release the reserve."""
        extended_code = getattr(error, "sqlite_errorcode", None) or 0
        code = extended_code & _PRIMARY_ERROR_CODE_BITS
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return corrupt_store_error(f"{error} ({self._path})", hint=schema.START_AFRESH_HINT)
        if self.space is not None and (code == sqlite3.SQLITE_FULL or self.space.is_exhausted()):
            self.space.release_reserve()
            return self.space.full_error()
        return FileError(f"the store at {self._path} failed: {error}.")


def placeholders(count: int) -> str:
    """Return the SQL for a list of so many parameters, without the parentheses."""
    return ",".join("?" * count)


def in_query_batches(values: list[T]) -> Iterator[list[T]]:
    """Cut a list into parts that are short enough to be the parameters of one query."""
    for start in range(0, len(values), _VALUES_PER_QUERY):
        yield values[start : start + _VALUES_PER_QUERY]


def _is_intact(connection: sqlite3.Connection) -> bool:
    """Return whether every page of a database can be read from its files, and makes sense."""
    try:
        connection.execute("PRAGMA shrink_memory")  # Cached pages would hide the damage.
        if connection.execute("PRAGMA user_version").fetchall() == [(0,)]:
            return False  # An empty file would pass the check.
        return connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.Error:
        return False


# Python's garbage collector can run while this thread holds the database lock, so a finalizer must not take
# that lock. A connection that nobody closed waits here instead, and is closed when the next database opens.
_abandoned_handles: list[_Handle] = []


def _close_abandoned_handles() -> None:
    # Another thread may be emptying the list too, so there is no test before the pop.
    with contextlib.suppress(IndexError):
        while True:
            _abandoned_handles.pop().disconnect()


# SQLite's locks do not survive a fork, though a child believes that it holds them. So every connection is
# closed before a fork, and each side opens its own again when it next needs one.
_handles_on_disk: weakref.WeakSet[_Handle] = weakref.WeakSet()
_handles_locked_for_fork: list[_Handle] = []
_fork_lock = threading.RLock()


def _before_fork() -> None:
    _fork_lock.acquire()
    for handle in list(_handles_on_disk):
        handle.mutex.acquire()
        _handles_locked_for_fork.append(handle)
        handle.disconnect()


def _after_fork() -> None:
    while _handles_locked_for_fork:
        _handles_locked_for_fork.pop().mutex.release()
    _fork_lock.release()


def _disconnect_all() -> None:
    for handle in list(_handles_on_disk):
        handle.disconnect()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
    atexit.register(_disconnect_all)
