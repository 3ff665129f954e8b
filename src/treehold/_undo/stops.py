"""Keeping a plain undo at a step that it could not finish.

Whoever runs `undo` again after it has failed means to try again, and not to lose the step before. So such an undo
leaves its paths *pending*: they stay in effect until they are taken back, or until an older step is undone by its id.
"""

from collections.abc import Collection, Mapping

from treehold._history.effects import Effects
from treehold._results.skipped import Reason
from treehold._sqlite_files import main_file
from treehold._store.store import Store
from treehold._store.tables.records import RecordRow, Reversal


def paths_in_use(left: Mapping[str, Reason]) -> set[str]:
    """Return the paths that an undo left because a program has them open, or has their database open."""
    held = {main_file(path) for path, reason in left.items() if reason is Reason.IN_USE}
    return {path for path in left if main_file(path) in held}


def has_stopped_before(store: Store, records: Collection[RecordRow]) -> bool:
    """Return whether an earlier undo has left each of these records pending."""
    effects = Effects(store)
    return all(effects.pending(record) for record in records)


def pass_stops(store: Store, after: int, by: RecordRow, author: str | None) -> None:
    """Mark as dealt with all that is pending in newer records, now that an undo has gone past them.

    Args:
        store: The store, with a database transaction open.
        after: The newest record that the undo reversed.
        by: The undo's own record. If that is redone, they are pending again.
        author: Pass only this author's records. None means anyone's.
    """
    effects = Effects(store)
    newer = {sequence for sequence, _ in store.records.all_reversals() if sequence > after}
    for sequence in sorted(newer):
        for record in store.records.scan(sequence - 1, sequence + 1, backward=False):
            pending = sorted(effects.pending(record))
            if pending and author in (None, record.author):
                store.records.add_reversal(sequence, Reversal(by.sequence, paths=pending, left=pending))
