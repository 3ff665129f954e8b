"""The pool of checkouts whose drafts have ended.

The next draft reuses such a directory, and only the files that differ are rewritten.
"""

import contextlib
import os
from collections.abc import Generator

from treehold._checkout.checkout import Checkout, ParentWorkspace, lock_name
from treehold._checkout.scan import ScanResult
from treehold._paths.names import ROOT
from treehold._store.tables.transactions import CheckoutRow, TransactionRow

_MAX_FREE_CHECKOUTS = 4
_MAX_DELTAS_FOR_REUSE = 5000
"""Past this many entries, filling a directory afresh is quicker than writing each one durably."""
_MAX_NAME_LENGTH = 59


def acquire_checkout(
    parent: ParentWorkspace, owner: TransactionRow, share: list[str], shared: list[str], hidden: list[str]
) -> Checkout:
    """Give a draft a directory that holds its tree and nothing else. The draft's lock must be held.

    Args:
        parent: The draft's workspace.
        owner: The draft.
        share: The directories to share, as the caller named them.
        shared: The paths that those names stand for. They are not copied.
        hidden: The paths that the rules keep out of the checkout.
    """
    parent.store.drop_orphaned_transactions()
    while True:
        with contextlib.closing(_lock_free_checkouts(parent)) as free_checkouts:
            checkout = next(free_checkouts, None)
            if checkout is not None:
                dropped = _clean(checkout)
                checkout.save(share=share, shared=shared, hidden=hidden, dropped=dropped, heads={})
                _assign(checkout, owner)
                return checkout
        # The new one is free for any process to take, so it is locked in the same way as the others.
        parent.store.checkouts.add(CheckoutRow(_directory_name(parent)))


def trim(parent: ParentWorkspace) -> None:
    """Delete the free checkouts that are over the pool's limit, other than those that are still in use."""
    with contextlib.closing(_lock_free_checkouts(parent, skip=_MAX_FREE_CHECKOUTS)) as surplus:
        for checkout in surplus:
            _clean(checkout)
            checkout.empty()
            parent.store.checkouts.drop(checkout.row.number)
            parent.store.locks.forget(checkout.lock_name)


def _directory_name(parent: ParentWorkspace) -> str:
    """Return the name for a new checkout's directory: that of the parent's root, if it has a usable one."""
    name = os.path.basename(parent.layout.host_of(ROOT) or "")
    is_usable = name.isprintable() and 0 < len(name) <= _MAX_NAME_LENGTH
    return name if is_usable else "tree"


def _lock_free_checkouts(parent: ParentWorkspace, skip: int = 0) -> Generator[Checkout, None, None]:
    """Yield each free checkout that nobody is using. It stays locked until the next one is asked for."""
    store = parent.store
    numbers = [row.number for row in store.checkouts.in_pool()[skip:]]
    for number in numbers:
        release = store.locks.try_hold(lock_name(number))
        if release is None:
            continue
        try:
            # The row is read again, because another process may have taken it before we had the lock.
            for row in store.checkouts.in_pool():
                if row.number == number:
                    yield Checkout(parent, row)
        finally:
            release()


def _clean(checkout: Checkout) -> list[str]:
    """Rid a free checkout of what its last user left, and return the paths that were lost by that.

    Edits made since the last scan are kept as a new draft, `recovered-N`. What no draft can hold, such as
    ignored files, is deleted. So are hard links, through which a later edit could reach another file.
    """
    store = checkout.parent.store
    known_tree = checkout.row.tree
    identity = None if known_tree is None else checkout.identity()
    if known_tree is None or identity is None:
        checkout.save(tree=None)
        return []

    def keep_as_draft(scanned: ScanResult) -> None:
        store.transactions.add(
            TransactionRow(
                name=store.transactions.unused_name("recovered", 1),
                label=None,
                author=None,
                claim="",
                base=known_tree,
                tree=scanned.tree,
                heads={},
                sequence=store.records.last_sequence(),
            )
        )

    scanned = checkout.scan([ROOT], keep_as_draft)
    lost = [path for path in scanned.left_out if not checkout.is_managed(path)]
    to_delete = [*scanned.left_out, *scanned.hard_linked]
    # The row is saved first. Otherwise, after a crash, these would look like somebody's deletions.
    with store.write_lock():
        trees = store.builder()
        cleaned_tree = trees.graft(scanned.tree, dict.fromkeys(to_delete))
        trees.buffer.flush()
        checkout.save(tree=cleaned_tree, identity=identity)
    for path in to_delete:
        checkout.drop(path)
    return lost


def _assign(checkout: Checkout, owner: TransactionRow) -> None:
    """Make a checkout hold a draft's tree. It becomes the draft's only when that has succeeded."""

    def set_owner() -> None:
        checkout.save(owner=owner.number)

    store = checkout.parent.store
    is_filled = checkout.row.tree is not None
    if is_filled and len(checkout.deltas_to(store.trees, owner.tree)) <= _MAX_DELTAS_FOR_REUSE:
        with store.write_lock():
            checkout.write(owner.tree, set_owner)
    else:
        checkout.fill(owner.tree, set_owner)
