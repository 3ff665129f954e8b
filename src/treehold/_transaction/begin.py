"""Beginning a transaction, and finding one that was begun earlier."""

import os

from treehold._arguments import check_text
from treehold._context.context import Context
from treehold._context.resources import Claim
from treehold._errors import ExistsError, InvalidArgumentError, NotFoundError
from treehold._history.revisions import check_label, resolve_revision
from treehold._results.history import Revision
from treehold._store.tables.transactions import TransactionRow

_MAX_NAME_LENGTH = 200


def begin_transaction(
    context: Context, name: str | None, label: str | None, at: Revision = None
) -> tuple[TransactionRow, Claim | None]:
    """Store a new transaction whose base is the tree at a revision, or else as it is now.

    Returns:
        Its row and, if it has no name, the claim that keeps it open for as long as it is held.
    """
    check_text("a name", name)
    check_label(label)
    if name is not None and len(name) > _MAX_NAME_LENGTH:
        raise InvalidArgumentError(f"a draft's name cannot be longer than {_MAX_NAME_LENGTH} characters.")

    store = context.store
    claim_name = "transaction-" + os.urandom(8).hex()
    claim = Claim(context.resources, claim_name) if name is None else None
    with context.snapshotter.locked_snapshot(complete=True) as now:
        tree, heads = now
        sequence = store.records.last_sequence()
        if at is not None:
            from treehold._timeline.states import complete_tree

            revision = resolve_revision(store, at)
            tree = complete_tree(store, revision, now.tree)
            heads = revision.heads
            sequence = revision.sequence
        with store.transaction(durable=name is not None):
            if name is not None and store.transactions.named(name):
                raise ExistsError(
                    f"there is a draft {name!r} already.", hint="Resume it, or choose another name."
                )
            row = TransactionRow(
                name=name,
                label=label,
                author=context.actor.author,
                claim=claim_name,
                base=tree,
                tree=tree,
                heads=heads,
                sequence=sequence,
            )
            store.transactions.add(row)
    return row, claim


def find_transaction(context: Context, name: str) -> TransactionRow:
    """Return the row of the open transaction that has this name."""
    check_text("a name", name, required=True)
    row = context.store.transactions.named(name)
    if row is None:
        raise NotFoundError(f"there is no draft {name!r}.", hint="It may have been committed or discarded.")
    return row
