"""Beginning or forking a transaction, and finding one that was begun earlier."""

import os
import time

from msgspec.structs import replace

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
    _check_name(name)
    check_label(label)
    store = context.store
    with context.snapshotter.locked_snapshot(complete=True) as now:
        tree, heads = now
        sequence = store.records.last_sequence()
        if at is not None:
            from treehold._timeline.states import complete_tree

            revision = resolve_revision(store, at)
            tree = complete_tree(store, revision, now.tree)
            heads = revision.heads
            sequence = revision.sequence
        row = TransactionRow(
            name=name,
            label=label,
            author=context.actor.author,
            claim=_new_claim_name(),
            base=tree,
            tree=tree,
            heads=heads,
            sequence=sequence,
        )
        return row, _add(context, row)


def fork_transaction(
    context: Context, original: TransactionRow, name: str | None, label: str | None
) -> tuple[TransactionRow, Claim | None]:
    """Store a new transaction with the base, the draft and the history of another, whose lock must be held."""
    _check_name(name)
    check_label(label)
    author = context.actor.author or original.author
    store = context.store
    with store.write_lock():
        row = replace(
            original,
            name=name,
            label=label or original.label,
            author=author,
            claim=_new_claim_name(),
            inherited=original.scope.up_to(store.steps.last_number(), store.records.last_sequence()).parts,
            first_number=0,
            time=time.time(),
        )
        return row, _add(context, row)


def undiscard_transaction(context: Context, name: str, new_name: str | None) -> TransactionRow:
    """Open again the draft of this name that was discarded last.

    It gets a new number, because the pool may be handing the old one's checkout to another draft just now.
    """
    check_text("a name", name, required=True)
    _check_name(new_name)
    store = context.store
    with store.write_lock(), store.transaction(durable=True):
        row = store.transactions.take_discarded(name)
        if row is None:
            raise NotFoundError(
                f"there is no discarded draft {name!r}.",
                hint="A discarded draft is kept until the next compaction.",
            )
        row.name = new_name or name
        if store.transactions.named(row.name):
            raise ExistsError(
                f"there is a draft {row.name!r} already.", hint="Bring it back under another name."
            )
        return store.transactions.add(row)


def _check_name(name: str | None) -> None:
    check_text("a name", name)
    if name is not None and len(name) > _MAX_NAME_LENGTH:
        raise InvalidArgumentError(f"a draft's name cannot be longer than {_MAX_NAME_LENGTH} characters.")


def _new_claim_name() -> str:
    return "transaction-" + os.urandom(8).hex()


def _add(context: Context, row: TransactionRow) -> Claim | None:
    """Store a new row, and return its claim if it has no name. The write lock must be held."""
    store = context.store
    claim = Claim(context.resources, row.claim) if row.name is None else None
    with store.transaction(durable=row.name is not None):
        if row.name is not None and store.transactions.named(row.name):
            raise ExistsError(
                f"there is a draft {row.name!r} already.", hint="Resume it, or choose another name."
            )
        store.transactions.add(row)
    return claim


def find_transaction(context: Context, name: str) -> TransactionRow:
    """Return the row of the open transaction that has this name."""
    check_text("a name", name, required=True)
    row = context.store.transactions.named(name)
    if row is None:
        raise NotFoundError(f"there is no draft {name!r}.", hint="It may have been committed or discarded.")
    return row
