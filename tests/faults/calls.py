"""Numbering the calls that change the tree or the store, and making one of them fail."""

import contextlib
import errno
import os
import re
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import dataclass

from treehold import LocalFileSystem
from treehold._posix import bulk_write, syscalls
from treehold._writer import stage

from support.filesystems import MUTATING, Folding
from support.processes import die

TREE, STORE = "tree", "store"
SYNC_DISK = "sync the disk"
_WRITING = re.compile(
    r"INSERT|UPDATE|DELETE|BEGIN|COMMIT|ROLLBACK|CREATE|ALTER|DROP"
    r"|PRAGMA (incremental_vacuum|wal_checkpoint|user_version =)"
)
_SYNCHRONOUS = re.compile(r"PRAGMA synchronous = (\w+)")
_connect = sqlite3.connect


class Halt(BaseException):
    """The machine has stopped. The code that unwinds can change nothing."""


def _error(number, code):
    def strike(side):
        if side == TREE:
            raise OSError(number, os.strerror(number))
        error = sqlite3.OperationalError(os.strerror(number))
        error.sqlite_errorcode = code
        raise error

    return strike


def _interrupt(side):
    raise KeyboardInterrupt


def _halt(side):
    raise Halt


@dataclass(frozen=True)
class Fault:
    name: str
    strike: Callable[[str], None]
    is_late: bool = False
    """The call takes effect first."""
    lasts: str = ""
    """Where later calls fail too: on the same `side`, or on `both`."""

    def __str__(self):
        return self.name


_eio, _enospc = _error(errno.EIO, sqlite3.SQLITE_IOERR), _error(errno.ENOSPC, sqlite3.SQLITE_FULL)
EIO = Fault("EIO", _eio)
DEATH = Fault("SIGKILL", lambda side: die())
HALT = Fault("halt", _halt, lasts="both")
INTERRUPT = Fault("interrupt", _interrupt)
ERRORS = [
    EIO,
    Fault("EIO-late", _eio, is_late=True),
    Fault("EIO-lasting", _eio, lasts="both"),
    Fault("ENOSPC", _enospc),
    Fault("ENOSPC-lasting", _enospc, lasts="side"),
]
INTERRUPTS = [
    INTERRUPT,
    Fault("interrupt-late", _interrupt, is_late=True),
    Fault("interrupt-lasting", _interrupt, lasts="both"),
]
FAULTS = [*ERRORS, *INTERRUPTS, DEATH]


class Calls:
    """One count for the tree and the store. `power`, if there is one, is told what each call does."""

    def __init__(self):
        self.power = None
        self._lock = threading.RLock()
        self.arm()

    def arm(self, *cuts):
        """Count from 1 again. Each cut is a number and the fault that strikes that call."""
        self.log, self.struck = [], []
        self._cuts, self._lasting = dict(cuts), {}

    def make(self, side, name, call):
        with self._lock:
            self.log.append(name)
            fault = self._cuts.get(len(self.log)) or self._lasting.get(side)
            if fault is None or (name == "ROLLBACK" and fault not in INTERRUPTS):  # it touches no disk
                return call()
            self.struck.append(name)
            self._lasting |= dict.fromkeys(
                {"": [], "side": [side], "both": [TREE, STORE]}[fault.lasts], fault
            )
            if fault.is_late:
                with contextlib.suppress(OSError):
                    call()
            fault.strike(side)

    def install(self, monkeypatch):
        monkeypatch.setattr(sqlite3, "connect", self._connect)
        monkeypatch.setattr(syscalls, "full_sync", self._full_sync)
        return self

    def count_every_batch_as_large(self, monkeypatch):
        """Staging then syncs the disk once, as it does for a thousand entries, and that is a numbered call."""
        monkeypatch.setattr(stage, "_MIN_ENTRIES_FOR_DISK_SYNC", 1)
        monkeypatch.setattr(bulk_write, "LocalFileSystem", Disk)
        monkeypatch.setattr(bulk_write, "_SYNC_INTERVAL_SECONDS", 3600)
        monkeypatch.setattr(syscalls, "is_disk_sync_as_good_as_fsync", lambda fd: True)
        monkeypatch.setattr(syscalls, "sync_disk", lambda fd: self.make(TREE, SYNC_DISK, self._sync_disk))

    def _sync_disk(self):
        if self.power is not None:
            self.power.synced_disk()

    def _connect(self, *arguments, **keywords):
        connection = _connect(*arguments, **keywords, factory=_Connection)
        connection.calls = self
        sqlite3.Connection.execute(connection, "PRAGMA synchronous = off")
        return connection

    def _full_sync(self, fd):
        """In place of the system call, which would only cost time: no test cuts the real power."""
        if self.power is not None:
            self.power.synced(fd)


class _Connection(sqlite3.Connection):
    synchronous = "full"

    def execute(self, sql, *rest):
        return self._make(super().execute, sql, *rest)

    def executemany(self, sql, *rest):
        return self._make(super().executemany, sql, *rest)

    def executescript(self, sql):
        return self._make(super().executescript, sql)

    def _make(self, method, sql, *rest):
        if level := _SYNCHRONOUS.search(sql):
            self.synchronous = level[1]
            return method(_SYNCHRONOUS.sub("PRAGMA synchronous = off", sql), *rest)
        if not _WRITING.match(sql):
            return method(sql, *rest)
        power = self.calls.power

        def call():
            cursor = method(sql, *rest)
            if power is not None and not self.in_transaction and sql != "ROLLBACK":
                power.committed(self.serialize(), is_synced=self.synchronous == "full")
            return cursor

        try:
            return self.calls.make(STORE, " ".join(sql.split()[:3]), call)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_IOERR and self.in_transaction:
                if power is not None and sql == "COMMIT":
                    power.failed_to_sync(self.serialize())
                self.rollback()  # as SQLite does
            raise


class Disk(LocalFileSystem):
    """Each call that changes something goes through `calls`, and so does the middle of each write."""

    def __init__(self, root, calls, *, can_exchange=True):
        super().__init__(root)
        self._calls = calls
        for name in (*MUTATING, "_overwrite", "_copy_ownership"):
            if can_exchange or name != "exchange":
                setattr(self, name, self._counted(name, getattr(self, name)))
            else:
                self.exchange = _unsupported

    def _counted(self, name, method):
        def call(*arguments):
            if (power := self._calls.power) is None:
                return method(*arguments)
            with power.watching(name, arguments[: 2 if name in ("rename", "exchange") else 1]):
                return power.remove(*arguments) if name == "remove" else method(*arguments)

        return lambda *arguments: self._calls.make(TREE, f"{name} {arguments[0]}", lambda: call(*arguments))

    def create(self, path, chunks, mode, like=None):
        super().create(path, self._halves(path, chunks), mode, like)

    def _overwrite(self, path, chunks, is_expected):
        return super()._overwrite(path, self._halves(path, chunks), is_expected)

    def _halves(self, path, chunks):
        data = b"".join(chunks)
        yield data[: len(data) // 2]
        yield self._calls.make(TREE, f"write {path}", lambda: data[len(data) // 2 :])


class FoldingDisk(Disk, Folding):
    pass


def _unsupported(*_):
    raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
