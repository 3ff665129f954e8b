"""One transaction's row and its checkout: finding them up to date, and saving them together."""

import contextlib
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from treehold._checkout.checkout import Checkout, Parent
from treehold._checkout.managed_entries import add_managed_entries
from treehold._checkout.scan import ScanResult
from treehold._context.context import Context
from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView
from treehold._errors import RaceError, TransactionBusyError, TransactionEndedError
from treehold._objects.diff import diff_trees
from treehold._objects.tree import TreeBuilder
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, split
from treehold._results.skipped import Reason
from treehold._store.tables.transactions import TransactionRow
from treehold._transaction.filesystem import DraftDiskCache, DraftFileSystem
from treehold._transaction.update import after_outside


class TransactionState:
    """For one operation. The row is changed only inside `held` or `committing`."""

    row: TransactionRow
    checkout: Checkout | None

    def __init__(self, context: Context, number: int) -> None:
        self.context = context
        self.parent = Parent(
            context.store,
            context.filesystem,
            context.layout,
            context.snapshotter,
            context.authorizer,
            context.resources.progress,
            context.resources.checkouts_directory,
        )
        self.left_out: dict[str, Reason] = {}
        """What the last look at the checkout found that is no part of the draft."""
        self._number = number
        self._load()

    @property
    def layout(self) -> Layout:
        """A host path in the checkout names a path of the draft too."""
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
    def is_committing(self) -> bool:
        return self.context.store.locks.is_held(f"commit-{self._number}")

    def refreshed(self, scope: Collection[str] = (ROOT,)) -> "TransactionState":
        """For reading: with what the checkout holds now at these paths."""
        if self.checkout is not None and not self.is_committing:
            with self._locked(scope):
                pass
        return self

    @contextlib.contextmanager
    def locked(self, scope: Collection[str] = (ROOT,)) -> Iterator[None]:
        self._check_not_committing()
        with self._locked(scope):
            yield

    @contextlib.contextmanager
    def committing(self) -> Iterator[None]:
        self._check_not_committing()
        with self.context.store.locks.hold(f"commit-{self._number}"), self._locked([ROOT]):
            yield

    def has_changed_rules(self) -> bool:
        deltas = diff_trees(self.context.store.trees, self.row.base, self.row.tree)
        return any(split(path)[1] == ".gitignore" or (after and after.exclusion) for path, _, after in deltas)

    def files(self) -> DraftFileSystem:
        return DraftFileSystem(self.context.store.trees, self.row, self.context.snapshotter.disk_cache())

    def disk_cache(self) -> DiskCache:
        files = self.files()
        return DraftDiskCache(
            files, self.context.store, Coverage(files, self.layout, self.context.snapshotter.options())
        )

    def save(self, row: TransactionRow, trees: TreeBuilder) -> None:
        """The checkout changes with it, or neither does. The turn must be held."""
        store = self.context.store
        trees.buffer.wait()
        # Nobody can resume an unnamed one after a loss of power.
        with store.transaction(durable=row.name is not None):
            trees.buffer.flush()
            if is_alone := self.checkout is None or row.tree == self.row.tree:
                store.transactions.save(row)
        if self.checkout is not None and not is_alone:
            self.checkout.write(row.tree, lambda: store.transactions.save(row))
        if self.checkout is not None:
            add_managed_entries(self.checkout, row.heads)
        self.row = row

    def note(self, **fields: object) -> None:
        """Change what is not a tree."""
        with self.context.store.transaction(durable=True):
            self.context.store.transactions.save(row := replace(self.row, **fields))
        self.row = row

    def _load(self) -> None:
        store = self.context.store
        if (row := store.transactions.get(self._number)) is None:
            raise TransactionEndedError(
                "this transaction has been committed or discarded.", hint="Begin another."
            )
        place = store.checkouts.of(self._number)
        self.row, self.checkout = row, None if place is None else Checkout(self.parent, place)

    def _check_not_committing(self) -> None:
        if self.is_committing:
            raise TransactionBusyError("this transaction is being committed, so it cannot be changed.")

    @contextlib.contextmanager
    def _locked(self, scope: Collection[str]) -> Iterator[None]:
        with self.context.store.locks.hold(f"draft-{self._number}"):
            self._load()
            self._take_in(scope)
            try:
                yield
            except RaceError:
                # The change in the way may lie outside the scope.
                if ROOT not in scope:
                    self._load()
                    self._take_in([ROOT])
                raise

    def _take_in(self, scope: Collection[str]) -> None:
        checkout = self.checkout
        if checkout is not None and checkout.identity() != checkout.row.identity:
            # A directory that has gone or been replaced says nothing of the draft. The pool saves what it holds.
            checkout.save(owner=None)
            self.checkout = None
        elif checkout is not None and scope:
            scanned = checkout.scan(self._with_links(checkout, scope), self._keep)
            self.left_out = {
                path: why for path, why in scanned.left_out.items() if not checkout.is_managed(path)
            }

    def _with_links(self, checkout: Checkout, scope: Collection[str]) -> Collection[str]:
        """Where a link is on the way, all is looked at."""
        with contextlib.suppress(OSError, ValueError):
            view = DiskView(checkout.filesystem)
            if all(resolve_links(view, path, self.layout, follow_last=True) == path for path in scope):
                return scope
        return [ROOT]

    def _keep(self, scanned: ScanResult) -> None:
        source = self.disk_cache()
        row = after_outside(self.row, scanned.deltas, source, self.context.snapshotter.disk_cache())
        source.trees.buffer.flush()
        self.context.store.transactions.save(row)
        self.row = row
