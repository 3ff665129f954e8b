"""Checkouts whose drafts have ended, kept so that the next draft needs only the difference."""

import contextlib
import os
from collections.abc import Generator

from treehold._checkout.checkout import Checkout, Parent
from treehold._checkout.scan import ScanResult
from treehold._paths.names import ROOT
from treehold._store.tables.transactions import CheckoutRow, TransactionRow

MAX_FREE = 4
_MAX_DIFFERENCE = 5000
"""Past this many entries, filling a directory is quicker than writing each one durably."""


def take(
    parent: Parent, owner: TransactionRow, share: list[str], shared: list[str], hidden: list[str]
) -> Checkout:
    """A directory that holds the draft, and nothing else. The draft's lock must be held."""
    parent.store.end_orphans()
    while True:
        with contextlib.closing(_idle(parent)) as idle:
            if (checkout := next(idle, None)) is not None:
                dropped = _clean(checkout)
                checkout.save(share=share, shared=shared, hidden=hidden, dropped=dropped, heads={})
                _give(checkout, owner)
                return checkout
        name = os.path.basename(parent.layout.host_of(ROOT) or "")
        parent.store.checkouts.add(CheckoutRow(name if name.isprintable() and 0 < len(name) < 60 else "tree"))


def trim(parent: Parent) -> None:
    with contextlib.closing(_idle(parent, after=MAX_FREE)) as idle:
        for checkout in idle:
            _clean(checkout)
            checkout.empty()
            parent.store.checkouts.drop(checkout.row.number)
            parent.store.locks.forget(checkout.lock)


def _idle(parent: Parent, after: int = 0) -> Generator[Checkout, None, None]:
    """Each is locked until the next is asked for."""
    store = parent.store
    for number in [row.number for row in store.checkouts.free()[after:]]:
        if (release := store.locks.try_hold(f"checkout-{number}")) is not None:
            try:
                yield from (Checkout(parent, row) for row in store.checkouts.free() if row.number == number)
            finally:
                release()


def _clean(checkout: Checkout) -> list[str]:
    """Keep what has been written there since its last look as a draft of its own. Returns what was dropped."""
    store, before = checkout.parent.store, checkout.row.tree
    if before is None or (identity := checkout.identity()) is None:
        checkout.save(tree=None)
        return []

    def recover(scanned: ScanResult) -> None:
        name, sequence = store.transactions.free_name("recovered", 1), store.records.last_sequence()
        store.transactions.add(TransactionRow(name, None, None, "", before, scanned.tree, {}, sequence))

    scanned = checkout.scan([ROOT], recover)
    dropped = [path for path in scanned.left_out if not checkout.is_managed(path)]
    gone = [*scanned.left_out, *scanned.linked]
    with store.write_lock():
        # Noted first: after a crash they would otherwise look like deletions.
        held = (trees := store.builder()).graft(scanned.tree, dict.fromkeys(gone))
        trees.buffer.flush()
        checkout.save(tree=held, identity=identity)
    for path in gone:
        checkout.drop(path)
    return dropped


def _give(checkout: Checkout, owner: TransactionRow) -> None:
    def commit() -> None:
        checkout.save(owner=owner.number)

    store, held = checkout.parent.store, checkout.row.tree
    if held is not None and len(checkout.missing(store.trees, owner.tree)) <= _MAX_DIFFERENCE:
        with store.write_lock():
            return checkout.write(owner.tree, commit)
    return checkout.fill(owner.tree, commit)
