"""One workspace's store: its tables and its locks."""

import contextlib
import copy
import os

from treehold._errors import errors_at
from treehold._objects.blobs import Objects
from treehold._objects.buffer import WriteBuffer
from treehold._objects.tree import TreeBuilder, TreeCache, Trees
from treehold._posix.locks import FileLocks
from treehold._store.database import Database
from treehold._store.locks import Locks, ThreadLocks
from treehold._store.tables.checkpoints import CheckpointTable
from treehold._store.tables.conversations import ConversationTable
from treehold._store.tables.journal import JournalTable
from treehold._store.tables.records import RecordTable
from treehold._store.tables.stat_cache import StatCacheTable
from treehold._store.tables.state import StateTable
from treehold._store.tables.steps import StepTable
from treehold._store.tables.sync_cursors import SyncCursorTable
from treehold._store.tables.transactions import CheckoutTable, TransactionTable

_BASE_MOUNT = "."


class Store:
    """Locks are taken in this order: a draft's, a checkout's, the turn, the tree, the database."""

    def __init__(self, directory: str | None) -> None:
        self.directory = directory
        self.locks: Locks = ThreadLocks() if directory is None else FileLocks(_make_private(directory))
        self.database = database = Database(directory, self.locks)
        self.transaction = database.transaction
        self._cache = TreeCache()
        self.objects = Objects(database)
        self.trees = Trees(self.objects, self._cache)
        self.checkpoints = CheckpointTable(database)
        self.steps = StepTable(database)
        self.records = RecordTable(database)
        self.state = StateTable(database, _BASE_MOUNT)
        self.stat_cache = StatCacheTable(database, _BASE_MOUNT)
        self.journal = JournalTable(database)
        self.sync_cursors = SyncCursorTable(database)
        self.transactions = TransactionTable(database)
        self.conversations = ConversationTable(database)
        self.checkouts = CheckoutTable(database)
        self._mounts = {_BASE_MOUNT: self.state}

    def mount(self, point: str) -> StateTable:
        """A mount's identity and options. The rest of the state is the whole tree's, and is in `state`."""
        return self._mounts.get(point) or self._mounts.setdefault(point, StateTable(self.database, point))

    def for_checkout(self, number: int) -> "Store":
        """This store for walking and writing a checkout, which has fingerprints and a journal of its own."""
        view = copy.copy(self)
        view.stat_cache = StatCacheTable(self.database, f"/checkout-{number}")
        view.journal = JournalTable(self.database, number)
        return view

    def forget_locks_of(self, number: int) -> None:
        """A transaction that has ended."""
        for name in (f"draft-{number}", f"commit-{number}"):
            self.locks.forget(name)

    def end_orphans(self) -> None:
        """An unnamed transaction ends with its process."""
        for row in self.transactions.unnamed():
            if not self.locks.is_claimed(row.claim):
                with self.transaction():
                    # It may have been given a name just before its process let go.
                    if (now := self.transactions.get(row.number)) is not None and now.name is None:
                        self.transactions.drop(row.number)
                        self.forget_locks_of(row.number)

    def builder(self, *, repair: bool = False) -> TreeBuilder:
        return TreeBuilder(WriteBuffer(self.database, repair=repair), self._cache)

    def write_lock(self) -> contextlib.AbstractContextManager[None]:
        """Held by whoever plans and writes a batch, or moves the last known tree."""
        return self.locks.hold("turn")

    def tree_lock(self, *, shared: bool) -> contextlib.AbstractContextManager[None]:
        """Shared by readers of the disk; exclusive only while a batch lands or is taken back."""
        return self.locks.hold("tree", shared=shared)

    def gc_lock(self, *, shared: bool) -> contextlib.AbstractContextManager[None]:
        """Exclusive while a compaction runs. It is taken after the turn, if that is held."""
        return self.locks.hold("sweep", shared=shared)

    def close(self) -> None:
        self.database.close()


def _make_private(directory: str) -> str:
    """Make the store's directory, and return the one for its locks."""
    locks = os.path.join(directory, "locks")
    if not os.path.isdir(locks):
        with errors_at(directory):
            os.makedirs(directory, 0o700, exist_ok=True)
            os.chmod(directory, 0o700)
            os.makedirs(locks, 0o700, exist_ok=True)
            # Without this, a loss of power could take the new store's name, and so its first checkpoint.
            with contextlib.suppress(OSError):
                fd = os.open(os.path.dirname(directory), os.O_RDONLY)
                try:
                    os.fsync(fd)
                finally:
                    os.close(fd)
    return locks
