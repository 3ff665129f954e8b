"""Dropping old checkpoints and history, and the objects that only they needed."""

import contextlib
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from treehold._errors import CorruptStoreError
from treehold._objects.entry import Entry
from treehold._paths.names import ROOT
from treehold._store.reachability import Reachability, entries_of_batch, entries_of_body
from treehold._store.store import Store
from treehold._store.tables.checkpoints import CheckpointRow, Summary
from treehold._store.tables.records import Recording, RecordRow
from treehold._store.tables.stat_cache import decode_stat_cache_row
from treehold._store.tables.steps import StepRow

_DAY = 86_400


class Retention(NamedTuple):
    latest: int | None
    """How many of the newest checkpoints; None for all."""
    listed: Collection[int]
    steps: int | None
    days: float


@dataclass(frozen=True)
class Compaction:
    """What was dropped, or would be."""

    checkpoints: tuple[str, ...]
    steps: tuple[str, ...]
    records: int
    objects: int
    bytes: int
    """The stored size of those objects."""


def compact(
    store: Store, retention: Retention, summarize: Callable[[Entry | None, Entry], Summary], *, dry_run: bool
) -> Compaction:
    """The turn must be held. Walks that are under way notice that a sweep has run, and look again."""
    store.end_orphans()
    with store.gc_lock(shared=False):
        checkpoints, steps = store.checkpoints.all(), {row.number: row for row in store.steps.all()}
        records = store.records.all()
        kept_checkpoints = _kept_checkpoints(checkpoints, retention)
        kept_steps, kept_records = _kept_history(store, steps, records, retention)
        reachability = Reachability(store)
        reachability.add([store.state.get().latest, *(row.tree for row in kept_checkpoints)])
        reachability.add(entry for row in store.transactions.all() for entry in row.entries())
        reachability.add(filter(None, [store.state.get().ignored_sizes]))
        reachability.add(row.tree for row in store.checkouts.all() if row.tree is not None)
        views = [store, *(store.for_checkout(row.number) for row in store.checkouts.all())]
        for batch in (batch for view in views for batch in view.journal.phases()):
            reachability.add(entries_of_batch(store.journal.get(batch)))
        reachability.add(filter(None, (e for each in store.steps.intervals() for e in each.saved.values())))
        open_steps = {interval.step for interval in store.steps.intervals()}
        for step in (steps[number] for number in kept_steps):
            if step.recording == Recording.FULL or step.number in open_steps:
                reachability.add([step.before, step.after])
        for record in kept_records:
            with contextlib.suppress(CorruptStoreError):
                if record.recording == Recording.FULL:
                    reachability.add(entries_of_body(store.records.body(record.sequence)))
        garbage = [(id, size) for id, size in store.objects.inventory() if id not in reachability.reached]
        numbers = {row.number for row in kept_checkpoints}
        dropped = (
            [row.number for row in checkpoints if row.number not in numbers],
            sorted(steps.keys() - kept_steps),
        )
        dropped_records = {row.sequence for row in records} - {row.sequence for row in kept_records}
        if not dry_run:
            with store.transaction(durable=True):
                _reparent(store, kept_checkpoints, summarize)
                store.checkpoints.drop(dropped[0])
                store.steps.drop(dropped[1])
                store.records.drop(dropped_records)
                for view in views:
                    _forget_fingerprints(view, reachability.reached)
                state = store.state.get()
                last = {
                    row.author or "": row.sequence
                    for row in records
                    if row.step and row.changed and row.sequence in dropped_records
                }
                last = {
                    author: max(last.get(author, 0), state.dropped.get(author, 0))
                    for author in last | state.dropped
                }
                store.state.update(gc_count=state.gc_count + 1, gc_time=time.time(), dropped=last)
                store.state.touch([ROOT])
            store.objects.drop([id for id, _ in garbage])
            store.database.shrink()
            store.state.update(size_after_gc=store.database.size())
    ids = tuple(f"c{number}" for number in dropped[0]), tuple(f"s{number}" for number in dropped[1])
    return Compaction(*ids, len(dropped_records), len(garbage), sum(size for _, size in garbage))


def _kept_checkpoints(checkpoints: list[CheckpointRow], retention: Retention) -> list[CheckpointRow]:
    newest = (
        checkpoints
        if retention.latest is None
        else checkpoints[max(len(checkpoints) - retention.latest, 0) :]
    )
    kept = (
        {row.number for row in newest}
        | {row.number for row in checkpoints if row.label}
        | set(retention.listed)
    )
    # One step only: otherwise a chain of restores would keep all of the past.
    kept |= {row.source for row in checkpoints if row.number in kept and row.source is not None}
    return [row for row in checkpoints if row.number in kept]


def _kept_history(
    store: Store, steps: dict[int, StepRow], records: list[RecordRow], retention: Retention
) -> tuple[set[int], list[RecordRow]]:
    """A step stays or goes with all that is part of it."""
    top: dict[int, int] = {}
    for number, step in steps.items():
        top[number] = top.get(step.parent or number, number)
    tops = [number for number in steps if top[number] == number and steps[number].recording != Recording.OFF]
    newest = tops if retention.steps is None else tops[max(len(tops) - retention.steps, 0) :]
    since = time.time() - retention.days * _DAY
    kept = set(newest) | {number for number in tops if steps[number].time >= since}
    kept |= {top[interval.step] for interval in store.steps.intervals()}
    kept |= {
        top[row.step]
        for row in records
        if row.step in top and row.time >= since and row.recording != Recording.OFF
    }
    # Without the undo that took it back, a kept step would seem to be in effect again.
    owners = {row.sequence: top[row.step] for row in records if row.step in top}
    for record, by in store.records.all_reversals():
        if owners.get(record) in kept and by in owners:
            kept.add(owners[by])
    first = (
        0 if retention.steps is None else min((steps[number].sequence for number in newest), default=1 << 62)
    )

    def is_kept(row: RecordRow) -> bool:
        if row.step is not None:
            return top.get(row.step) in kept
        return row.recording != Recording.OFF and (row.time >= since or row.sequence > first)

    return {number for number in steps if top[number] in kept}, list(filter(is_kept, records))


def _reparent(
    store: Store, kept: list[CheckpointRow], summarize: Callable[[Entry | None, Entry], Summary]
) -> None:
    parent = None
    for row in kept:
        if row.parent != (number := None if parent is None else parent.number):
            row.parent, row.summary = number, summarize(None if parent is None else parent.tree, row.tree)
            store.checkpoints.save(row)
        parent = row


def _forget_fingerprints(store: Store, reached: set[bytes]) -> None:
    for path, data in store.stat_cache.beneath(ROOT).items():
        row = decode_stat_cache_row(data)
        if row is None or row.entry.id not in reached:
            store.stat_cache.forget(path, recursive=False)
