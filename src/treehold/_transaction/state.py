"""One transaction's row and its checkout: loading them up to date, locking them, and saving them together."""

import contextlib
from collections.abc import Callable, Collection, Iterator

from msgspec.structs import replace

from treehold._checkout.checkout import Checkout, ParentWorkspace
from treehold._checkout.managed_entries import add_managed_entries
from treehold._checkout.scan import ScanResult
from treehold._context.context import Context
from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView
from treehold._errors import RaceError, TransactionBusyError, TransactionEndedError
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Delta
from treehold._objects.tree import TreeBuilder
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, split
from treehold._results.skipped import Reason
from treehold._snapshot.outside_changes import OutsideChangeRecorder
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, RecordKind, RecordRow
from treehold._store.tables.transactions import TransactionRow
from treehold._transaction.filesystem import DraftDiskCache, DraftFileSystem
from treehold._transaction.update import after_checkout_changes


class TransactionState:
    """An open transaction, loaded for one operation.

    Other processes may have the same transaction open, so its row is changed only inside `locked` or `committing`.
    Both load the row again, and bring into the draft whatever has changed in the checkout.

    Attributes:
        row: The transaction as it is stored.
        checkout: Its directory, if it has one.
        parent: What a checkout needs from the workspace.
        left_out: What the last scan of the checkout found that is no part of the draft, and why.
    """

    row: TransactionRow
    checkout: Checkout | None

    def __init__(self, context: Context, number: int) -> None:
        """Load a transaction, or raise `TransactionEndedError`."""
        self.context = context
        self.parent = ParentWorkspace.of(context)
        self.left_out: dict[str, Reason] = {}
        self._number = number
        self._draft_lock = f"draft-{number}"
        self._commit_lock = f"commit-{number}"
        self.load()

    @property
    def layout(self) -> Layout:
        """The workspace's layout, in which a host path inside the checkout names a path of the draft too."""
        layout = self.context.layout
        if self.checkout is None:
            return layout
        return Layout(
            layout.mount_points,
            {**layout.hosts, self.checkout.directory: ROOT},
            layout.hidden_directories,
            layout.read_only,
            layout.no_follow_mounts,
        )

    @property
    def history(self) -> Store:
        """The store, showing the draft's steps and records."""
        return self.context.store.with_scope(self.row.scope)

    @property
    def is_committing(self) -> bool:
        """Whether any thread or process is committing the transaction now."""
        return self.context.store.locks.is_held(self._commit_lock)

    def load(self) -> None:
        """Read the row again, or raise `TransactionEndedError`."""
        store = self.context.store
        row = store.transactions.get(self._number)
        if row is None:
            raise TransactionEndedError(
                "this transaction has been committed or discarded.", hint="Begin another."
            )
        checkout_row = store.checkouts.of_transaction(self._number)
        self.checkout = None if checkout_row is None else Checkout(self.parent, checkout_row)
        self.row = row

    def refresh(self, scope: Collection[str] = (ROOT,)) -> "TransactionState":
        """Bring the checkout's changes at these paths into the draft, for reading, and return this object.

        During a commit nothing is brought in, so that a reader does not have to wait for it.
        """
        if self.checkout is not None and not self.is_committing:
            with self.locked_after_commit(scope):
                pass
        return self

    @contextlib.contextmanager
    def locked(self, scope: Collection[str] = (ROOT,)) -> Iterator[None]:
        """Hold the transaction's lock, with the checkout's changes at these paths brought into the draft.

        Raises:
            TransactionBusyError: It is being committed.
        """
        self._check_not_committing()
        with self.locked_after_commit(scope):
            yield

    @contextlib.contextmanager
    def locked_after_commit(self, scope: Collection[str] = (ROOT,)) -> Iterator[None]:
        """Do as `locked` does, but wait for a commit that is under way."""
        with self.context.store.locks.hold(self._draft_lock):
            self.load()
            self._scan_checkout(scope)
            try:
                yield
            except RaceError:
                # The change that caused it may lie outside the scope, and the next attempt must see it.
                if ROOT not in scope:
                    self.load()
                    self._scan_checkout([ROOT])
                raise

    @contextlib.contextmanager
    def committing(self) -> Iterator[None]:
        """Hold the transaction's lock for a commit. Meanwhile, other changes fail rather than wait."""
        self._check_not_committing()
        with self.context.store.locks.hold(self._commit_lock), self.locked_after_commit():
            yield

    def has_changed_rules(self) -> bool:
        """Return whether the draft has changed a `.gitignore`, or holds a changed entry that is excluded."""
        for path, _, after in diff_trees(self.context.store.trees, self.row.base, self.row.tree):
            if split(path)[1] == ".gitignore" or (after is not None and after.exclusion is not None):
                return True
        return False

    def files(self) -> DraftFileSystem:
        """Return the draft as a filesystem to read."""
        return DraftFileSystem(self.context.store.trees, self.row, self.context.snapshotter.new_disk_cache())

    def disk_cache(self) -> DiskCache:
        """Return the draft as a source to plan edits on."""
        files = self.files()
        coverage = Coverage(files, self.layout, self.context.snapshotter.capture_options())
        return DraftDiskCache(files, self.context.store, coverage)

    def save(self, row: TransactionRow, trees: TreeBuilder, also: Callable[[], None] | None = None) -> None:
        """Store a new row, and the objects that `trees` has built for it. The write lock must be held.

        The checkout changes with the row, or neither does. `also` stores whatever must stand or fall with them.
        """
        store = self.context.store

        def commit() -> None:
            store.transactions.save(row)
            if also is not None:
                also()

        checkout = self.checkout
        must_write_checkout = checkout is not None and row.tree != self.row.tree
        trees.buffer.wait()
        # Nobody can resume an unnamed transaction after a loss of power.
        with store.transaction(durable=row.name is not None):
            trees.buffer.flush()
            if not must_write_checkout:
                commit()
        if checkout is not None:
            if must_write_checkout:
                checkout.write(row.tree, commit)
            add_managed_entries(checkout, row.heads)
        self.row = row

    def save_rebased(self, row: TransactionRow, trees: TreeBuilder) -> None:
        """Store a row that has taken in changes of the parent, with a record of them.

        That record is in no step. Undoing it would leave the base as it is, and so take them back at the commit.
        """
        deltas = [delta for delta in diff_trees(trees, self.row.tree, row.tree) if delta.is_change]

        def add_record() -> None:
            recording = self.context.resources.recording
            record = RecordRow(RecordKind.REBASE, step=None, author=None, changed=True, recording=recording)
            self.history.records.add(record, RecordBody(deltas, moves=[]))

        self.save(row, trees, add_record if deltas else None)

    def update_row(self, **fields: object) -> None:
        """Store new values for fields of the row. Use `save` for its trees."""
        row = replace(self.row, **fields)
        with self.context.store.transaction(durable=True):
            self.context.store.transactions.save(row)
        self.row = row

    def _check_not_committing(self) -> None:
        if self.is_committing:
            raise TransactionBusyError("this transaction is being committed, so it cannot be changed.")

    def _scan_checkout(self, scope: Collection[str]) -> None:
        """Bring what has changed in the checkout at these paths into the draft."""
        checkout = self.checkout
        if checkout is None:
            return
        if checkout.identity() != checkout.row.identity:
            # A directory that is gone or replaced says nothing about the draft. The pool saves what it holds.
            checkout.save(owner=None)
            self.checkout = None
        elif scope:
            scanned = checkout.scan(self._scope_to_scan(checkout, scope), self._save_scanned)
            self.left_out = {
                path: reason for path, reason in scanned.left_out.items() if not checkout.is_managed(path)
            }

    def _scope_to_scan(self, checkout: Checkout, scope: Collection[str]) -> Collection[str]:
        """Return these paths, or the root if one of them goes through a link, which could lead anywhere."""
        with contextlib.suppress(OSError, ValueError):
            view = DiskView(checkout.filesystem)
            if all(resolve_links(view, path, self.layout, follow_last=True) == path for path in scope):
                return scope
        return [ROOT]

    def _save_scanned(self, scanned: ScanResult) -> None:
        source = self.disk_cache()
        row = after_checkout_changes(
            self.row, scanned.deltas, source, self.context.snapshotter.new_disk_cache()
        )
        source.trees.buffer.flush()
        self.context.store.transactions.save(row)
        self._record_outside_changes(scanned.deltas, row)
        self.row = row

    def _record_outside_changes(self, deltas: list[Delta], row: TransactionRow) -> None:
        """Add the changes that a scan found to the draft's history, each in the step that was recording it."""
        assert self.checkout is not None
        history = self.history
        recording = self.context.resources.recording
        recorder = OutsideChangeRecorder(self.checkout.filesystem, history, self.disk_cache, recording)
        for record, body, interval in recorder.build_records(self.row.tree, deltas):
            history.records.add(record, body)
            if interval is not None:
                history.steps.set_end_state(interval.step, row.tree, row.heads)
