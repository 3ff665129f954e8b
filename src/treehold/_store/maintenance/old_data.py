"""Dropping the old versions of protected data, which a compaction does even for the steps that it keeps."""

import contextlib
from collections.abc import Container, Mapping

from treehold._errors import CorruptStoreError
from treehold._objects.entry import Delta, Entry, ExclusionReason
from treehold._store.reachability import Reachability, entries_of_body
from treehold._store.store import Store
from treehold._store.tables.records import Recording, RecordRow
from treehold._store.tables.steps import StepRow

_BUDGET_DIVISOR = 4
"""Old versions may take a quarter of the protection budget."""


def add_recent_data(
    store: Store,
    reachability: Reachability,
    steps: list[StepRow],
    records: list[RecordRow],
    sizes: Mapping[bytes, int],
) -> set[int]:
    """Mark the data of the newest steps as reachable, and return the numbers of the steps that lose theirs.

    Data is kept until it fills its share of the budget. The newest step that changed data always keeps it,
    however large that is.

    Args:
        store: The store that is being compacted.
        reachability: Has reached everything else that is kept.
        steps: The kept steps, oldest first.
        records: Their records.
        sizes: The stored size of each object.
    """
    records_of: dict[int | None, list[RecordRow]] = {}
    for record in records:
        if record.has_data and record.recording == Recording.FULL:
            records_of.setdefault(record.step, []).append(record)
    open_steps = {interval.step for interval in store.steps.intervals()}
    room = store.state.get().protection.budget // _BUDGET_DIVISOR
    has_kept_a_change = False
    dropped = set()
    for step in reversed(steps):
        if step.whole_before is None and step.number not in records_of:
            continue
        may_drop = step.recording != Recording.FULL or (room < 0 and has_kept_a_change)
        if may_drop and step.number not in open_steps:
            dropped.add(step.number)
            continue
        entries = [] if step.whole_before is None else [step.whole_before]
        for record in records_of.get(step.number, ()):
            has_kept_a_change = True
            with contextlib.suppress(CorruptStoreError):
                entries += entries_of_body(store.records.body(record.sequence))
        room -= sum(sizes.get(id, 0) for id in reachability.add(entries))
    return dropped


def forget_data(
    store: Store, steps: list[StepRow], records: list[RecordRow], reachable: Container[bytes]
) -> None:
    """Mark as never saved the data of these steps that is about to be deleted. Undo then reports it as lost."""
    numbers = {step.number for step in steps}
    for step in steps:
        step.whole_before = None
        store.steps.save(step)
    for record in records:
        if record.has_data and record.step in numbers:
            with contextlib.suppress(CorruptStoreError):
                body = store.records.body(record.sequence)
                deltas = [
                    # The two sides get different times, so that they still differ.
                    Delta(
                        path,
                        _unless_gone(before, reachable, modified=1),
                        _unless_gone(after, reachable, modified=2),
                    )
                    for path, before, after in body.deltas
                ]
                store.records.save_body(record.sequence, body._replace(deltas=deltas))


def _unless_gone(entry: Entry | None, reachable: Container[bytes], *, modified: int) -> Entry | None:
    """Return an entry as it is if its content stays, and otherwise as an omitted one with this mtime."""
    if entry is None or not entry.id or entry.id in reachable:
        return entry
    return Entry(entry.kind, entry.mode, entry.size, exclusion=ExclusionReason.IGNORED, modified=modified)
