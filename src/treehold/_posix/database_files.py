"""Noticing that another program has emptied, deleted or replaced the files of an open SQLite database.

Each database registers itself here, and whoever runs another program does so inside `guarding_open_databases`.
"""

import contextlib
import os
import weakref
from collections.abc import Iterator
from typing import Protocol

_LOG_SUFFIX = "-wal"
_LOG_INDEX_SUFFIX = "-shm"


class GuardedDatabase(Protocol):
    """An open database that can be asked to check its files."""

    path: str

    def check_files(self, files: "DatabaseFiles") -> None:
        """Refuse all further use if the files have been harmed since `files` was made."""


_databases: weakref.WeakSet[GuardedDatabase] = weakref.WeakSet()


def guard_database(database: GuardedDatabase) -> None:
    """Have `guarding_open_databases` check a database, for as long as that object lives."""
    _databases.add(database)


@contextlib.contextmanager
def guarding_open_databases() -> Iterator[None]:
    """Check the files of every open database after a `with` block in which another program may harm them.

    The block itself must not use a database. If nothing has happened, this costs a few calls of `stat`, which is
    far less than closing and opening again. It leaves a descriptor open, so it is not for use in a loop.
    """
    guarded = [(database, DatabaseFiles(database.path)) for database in list(_databases)]
    try:
        yield
    finally:
        for database, files in guarded:
            database.check_files(files)


class DatabaseFiles:
    """The files of an open database as they were at one moment, to compare with how they are later."""

    def __init__(self, path: str) -> None:
        self._database = path
        self._log = path + _LOG_SUFFIX
        self._log_index = path + _LOG_INDEX_SUFFIX
        self._before: dict[str, os.stat_result] = {}
        for file in (self._database, self._log, self._log_index):
            with contextlib.suppress(OSError):
                self._before[file] = os.stat(file)
        # The descriptor reaches the index even once that is deleted. It is never closed, because closing any
        # descriptor of a file releases all the locks that SQLite holds on that file in this process.
        self._log_index_fd: int | None = None
        with contextlib.suppress(OSError):
            self._log_index_fd = os.open(self._log_index, os.O_RDWR)

    def find_damage(self) -> str | None:
        """Return what has happened to the files that SQLite itself never does to an open database, if anything."""
        if not os.path.isdir(os.path.dirname(self._database)):
            return None  # The store's locks report this, and a store that has only been moved is whole.
        for file, before in self._before.items():
            now = _stat_or_none(file)
            if now is None:
                return f"{file} has been deleted"
            if not os.path.samestat(before, now):
                return f"{file} has been replaced"
            if file == self._database and not now.st_size:
                return f"{file} has been emptied"
        # The index alone can be built again from the log. Without both, the last commits vanish unnoticed.
        if self._has_shrunk(self._log) and self._has_shrunk(self._log_index):
            return f"{self._log} has been emptied"
        return None

    def may_have_lost_data(self) -> bool:
        """Return whether the database or its log is shorter or out of sight. A compaction shortens them too."""
        if not os.path.exists(self._database):
            return True
        return self._has_shrunk(self._database) or self._has_shrunk(self._log)

    def regrow_log_index(self) -> None:
        """Give the log's index its old length back, if it has been cut short.

        SQLite maps that file into memory, and touching a page past its end kills the process with SIGBUS. Even
        closing the connection does so. Zeros are harmless: they make SQLite build the index again.
        """
        before = self._before.get(self._log_index)
        if before is None or self._log_index_fd is None:
            return
        with contextlib.suppress(OSError):
            if os.fstat(self._log_index_fd).st_size < before.st_size:
                os.ftruncate(self._log_index_fd, before.st_size)

    def _has_shrunk(self, file: str) -> bool:
        before = self._before.get(file)
        now = _stat_or_none(file)
        if before is None or now is None:
            return False
        return os.path.samestat(before, now) and now.st_size < before.st_size


def _stat_or_none(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None
