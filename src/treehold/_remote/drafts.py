"""What a push and a pull have to do about open transactions and their checkouts."""

import contextlib
from typing import TYPE_CHECKING

from treehold._context.context import Context
from treehold._errors import ConflictError, TransactionEndedError
from treehold._objects.diff import diff_trees
from treehold._remote.ignored import IgnoredPaths
from treehold._store.tables.transactions import TransactionRow

if TYPE_CHECKING:
    from treehold._transaction.state import TransactionState


def scan_checkouts(context: Context) -> None:
    """Bring what programs have changed in checkouts into their named drafts. The write lock must not be held."""
    for row in context.store.transactions.all():
        with contextlib.suppress(TransactionEndedError):
            state = _load_if_checked_out(context, row) if row.name else None
            if state is not None:
                state.refresh()


def check_none_is_unnamed(context: Context) -> None:
    """Raise if a process has an unnamed transaction open. The remote's history lacks it, and so would end it."""
    store = context.store
    if any(store.locks.is_claimed(row.claim) for row in store.transactions.unnamed()):
        raise ConflictError("a transaction is open. Nothing was changed.", hint="Pull once it has ended.")


def check_can_replace(context: Context, row: TransactionRow, ignored: IgnoredPaths | None) -> None:
    """Raise if work would be lost when a pull changes or ends a draft. With a key, `ignored` is None."""
    for delta in diff_trees(context.store.trees, row.base, row.tree):
        if ignored is None or not delta.is_change:
            continue
        if delta.is_kept_aside or ignored.has(delta.path, delta.after or delta.before, row.scope.draft):
            raise ConflictError(
                f"the draft {row.name} has been changed or ended on the remote, which never got its edit of "
                f"the ignored file {delta.path}. Nothing was changed.",
                hint="To keep both, push this one under a new name, and clone the other.",
            )
    state = _load_if_checked_out(context, row)
    if state is not None:
        from treehold._transaction.checkout import is_in_use

        if is_in_use(state):
            raise ConflictError(
                f"the draft {row.name} has been changed or ended on the remote, and its checkout is in use here. "
                "Nothing was changed.",
                hint="Leave the checkout, and pull again.",
            )


def release_checkout(context: Context, row: TransactionRow) -> None:
    """Return a draft's checkout to the pool, because a pull has made its files out of date."""
    checkout = context.store.checkouts.of_transaction(row.number)
    if checkout is not None:
        checkout.owner = None
        context.store.checkouts.save(checkout)


def _load_if_checked_out(context: Context, row: TransactionRow) -> "TransactionState | None":
    if context.store.checkouts.of_transaction(row.number) is None:
        return None
    from treehold._transaction.state import TransactionState

    return TransactionState(context, row.number)
