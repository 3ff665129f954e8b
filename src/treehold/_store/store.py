"""One workspace's store: its objects, its tables and its locks."""

import contextlib
import copy
import os

from treehold._errors import errors_at
from treehold._objects.blobs import Fallback, Objects
from treehold._objects.buffer import WriteBuffer
from treehold._objects.entry import Entry
from treehold._objects.tree import TreeBuilder, TreeCache, Trees
from treehold._posix.locks import FileLocks
from treehold._store.database import Database
from treehold._store.locks import Locks, ThreadLocks
from treehold._store.tables.checkpoints import CheckpointTable
from treehold._store.tables.conversations import ConversationTable
from treehold._store.tables.history_rows import HistoryRows
from treehold._store.tables.journal import JournalTable
from treehold._store.tables.objects import ObjectTable
from treehold._store.tables.records import RecordTable
from treehold._store.tables.remote import RemoteTable
from treehold._store.tables.scope import WORKSPACE, Scope
from treehold._store.tables.stat_cache import StatCacheTable
from treehold._store.tables.state import StateTable
from treehold._store.tables.steps import StepTable
from treehold._store.tables.sync_cursors import SyncCursorTable
from treehold._store.tables.transactions import CheckoutTable, TransactionTable

_ROOT_MOUNT = "."
_PRIVATE_MODE = 0o700

# These are the names of lock files. Every version that shares a store must use the same ones.
WRITE_LOCK_NAME = "turn"
_TREE_LOCK = "tree"
_GC_LOCK = "sweep"


class Store:
    """Everything that treehold keeps about a workspace. Threads and processes can share one.

    To avoid deadlock, locks are taken in this order: a draft's, a checkout's, the write lock, the tree lock,
    the database lock.

    Attributes:
        directory: Where the store is, or None if it is in memory.
        fallback: Fetches the old content that a clone has left on its remote.
        transaction: The database's `transaction`. It has nothing to do with `transactions`, the table of drafts.
        data_stat_cache: The stat cache of the inventory of ignored data.
        state: The state of the whole tree, which is kept in the root mount's row.
        scope: The history that `steps` and `records` show.
    """

    scope: Scope = WORKSPACE

    def __init__(self, directory: str | None) -> None:
        """Open the store in a directory, creating it if need be. With no directory, it is in memory."""
        self.directory = directory
        self.locks: Locks
        if directory is None:
            self.locks = ThreadLocks()
        else:
            self.locks = FileLocks(_make_directories(directory))
        self.database = Database(directory, self.locks)
        self.fallback = Fallback()
        self._tree_cache = TreeCache()
        self._connect_tables(checkout=None)

    def _connect_tables(self, *, checkout: int | None) -> None:
        """Make the tables, with the stat cache and the journal of a checkout or else of the workspace."""
        database = self.database
        self.transaction = database.transaction
        self.object_table = ObjectTable(database)
        self.objects = Objects(self.object_table, self.fallback)
        self.trees = Trees(self.objects, self._tree_cache)
        self.checkpoints = CheckpointTable(database)
        self.steps = StepTable(database)
        self.records = RecordTable(database)
        self.sync_cursors = SyncCursorTable(database)
        self.transactions = TransactionTable(database)
        self.conversations = ConversationTable(database)
        self.checkouts = CheckoutTable(database)
        self.history_rows = HistoryRows(database)
        self.remote = RemoteTable(database)
        self.state = StateTable(database, _ROOT_MOUNT)
        self._mount_states = {_ROOT_MOUNT: self.state}

        stat_cache_key = _ROOT_MOUNT if checkout is None else f"/checkout-{checkout}"
        self.stat_cache = StatCacheTable(database, stat_cache_key)
        self.data_stat_cache = StatCacheTable(database, "/data")
        self.journal = JournalTable(database, checkout)

    def mount(self, point: str) -> StateTable:
        """Return the row with a mount's identity and options. Its other fields are used only in `state`."""
        table = self._mount_states.get(point)
        if table is None:
            table = self._mount_states.setdefault(point, StateTable(self.database, point))
        return table

    def for_checkout(self, number: int) -> "Store":
        """Return a view for scanning and writing a checkout, which has its own stat cache and journal."""
        return _CheckoutView(self, number)

    def with_scope(self, scope: Scope) -> "Store":
        """Return a view that shows another history, and adds steps and records to that."""
        view = copy.copy(self)
        view.scope = scope
        view.steps = StepTable(self.database, scope)
        view.records = RecordTable(self.database, scope)
        return view

    def last_known_tree(self) -> Entry:
        """Return the tree that this view's history ends at: the disk as it was last seen, or else the open draft."""
        row = None if self.scope.draft is None else self.transactions.of_draft(self.scope.draft)
        return self.state.get().latest if row is None else row.tree

    def builder(self, *, repair: bool = False) -> TreeBuilder:
        """Return a tree builder with an empty write buffer, for one operation.

        With `repair`, each object that is added replaces its stored copy if that is damaged.
        """
        return TreeBuilder(WriteBuffer(self.object_table, self.fallback, repair=repair), self._tree_cache)

    def write_lock(self) -> contextlib.AbstractContextManager[None]:
        """Return the lock that is held to plan and write a batch, or to change the last known tree."""
        return self.locks.hold(WRITE_LOCK_NAME)

    def tree_lock(self, *, shared: bool) -> contextlib.AbstractContextManager[None]:
        """Return the lock that keeps readers from seeing half a batch.

        Readers of the disk share it. It is exclusive only while a batch is applied or rolled back.
        """
        return self.locks.hold(_TREE_LOCK, shared=shared)

    def gc_lock(self, *, shared: bool) -> contextlib.AbstractContextManager[None]:
        """Return the lock that is exclusive during a compaction. Share it to keep objects from being deleted.

        If the write lock is needed too, take that first.
        """
        return self.locks.hold(_GC_LOCK, shared=shared)

    def is_protecting(self) -> bool:
        """Return whether an interval that protects ignored data is open, in any process."""
        if self.state.get().protected is None:
            return False
        return any(interval.is_protected for interval in self.steps.intervals())

    def forget_transaction_locks(self, number: int) -> None:
        """Remove the locks of a transaction that has ended."""
        self.locks.forget(f"draft-{number}")
        self.locks.forget(f"commit-{number}")

    def drop_orphaned_transactions(self) -> None:
        """Drop the unnamed transactions whose processes have ended, as nothing can resume them."""
        for row in self.transactions.unnamed():
            if self.locks.is_claimed(row.claim):
                continue
            with self.transaction():
                # It may have been given a name just before its process released the claim.
                current = self.transactions.get(row.number)
                if current is not None and current.name is None:
                    self.transactions.drop(row)
                    self.forget_transaction_locks(row.number)

    def close(self) -> None:
        """Close the database, for this store and for all its views."""
        self.database.close()


class _CheckoutView(Store):
    """A store that shares the database, the locks and the tree cache of one that is open already."""

    def __init__(self, store: Store, checkout: int) -> None:
        self.directory = store.directory
        self.locks = store.locks
        self.database = store.database
        self.fallback = store.fallback
        self._tree_cache = store._tree_cache
        self._connect_tables(checkout=checkout)


def _make_directories(directory: str) -> str:
    """Make a store's directory, which only its owner can enter, and return the one in it for the locks."""
    locks_directory = os.path.join(directory, "locks")
    if not os.path.isdir(locks_directory):
        with errors_at(directory):
            os.makedirs(directory, _PRIVATE_MODE, exist_ok=True)
            os.chmod(directory, _PRIVATE_MODE)
            os.makedirs(locks_directory, _PRIVATE_MODE, exist_ok=True)
            # Without this, a loss of power could take the new store's name, and so its first checkpoint.
            with contextlib.suppress(OSError):
                _sync_directory(os.path.dirname(directory))
    return locks_directory


def _sync_directory(directory: str) -> None:
    fd = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
