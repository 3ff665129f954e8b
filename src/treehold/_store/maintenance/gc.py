"""Compaction: dropping old checkpoints and history, and then the objects that nothing refers to any more.

The rows are dropped first, in one durable transaction, and the objects afterwards. So an interruption can leave
unused objects behind, but never a row whose objects have gone.
"""

import contextlib
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from treehold._errors import CorruptStoreError
from treehold._objects.entry import Entry
from treehold._paths.names import ROOT
from treehold._plain_data import PlainData
from treehold._store.database import MAX_ROW_NUMBER
from treehold._store.maintenance.old_data import add_recent_data, forget_data
from treehold._store.maintenance.repack import repack
from treehold._store.reachability import Reachability, entries_of_batch, entries_of_body
from treehold._store.store import Store
from treehold._store.tables.checkpoints import CheckpointRow, Summary
from treehold._store.tables.records import Recording, RecordRow
from treehold._store.tables.scope import EVERYTHING, Scope
from treehold._store.tables.stat_cache import StatCacheTable
from treehold._store.tables.steps import StepRow

T = TypeVar("T")
Summarize = Callable[[Entry | None, Entry], Summary]
"""Counts the changes from one tree, or from nothing, to another."""

_SECONDS_PER_DAY = 86_400


class Retention(NamedTuple):
    """What a compaction keeps, besides labelled checkpoints and whatever is in use."""

    latest: int | None
    """How many of the newest checkpoints to keep, or None for all."""
    listed: Collection[int]
    """The numbers of more checkpoints to keep."""
    steps: int | None
    """How many of the newest outermost steps to keep, or None for all."""
    days: float
    """History that is younger than this is kept, however many steps it has."""


@dataclass(frozen=True)
class Compaction(PlainData):
    """What `Workspace.compact` dropped or, in a dry run, would drop."""

    checkpoints: tuple[str, ...]
    """The ids of the checkpoints, oldest first."""
    steps: tuple[str, ...]
    """The ids of the steps, oldest first."""
    records: int
    """The number of history records."""
    objects: int
    """The number of stored objects: file contents, chunks of large files, and directory listings."""
    bytes: int
    """The size of those objects as they were stored, after compression."""


class _Rows(NamedTuple):
    """Some of the store's checkpoints, steps and records, each oldest first."""

    checkpoints: list[CheckpointRow]
    steps: list[StepRow]
    records: list[RecordRow]


def compact(store: Store, retention: Retention, summarize: Summarize, *, dry_run: bool) -> Compaction:
    """Drop what `retention` does not keep, and give the space back to the disk. The write lock must be held.

    A scan that is under way may have stored objects that no row names yet, and those are deleted too. It sees
    that `gc_count` has changed, and scans again.

    Args:
        store: The store to compact.
        retention: What to keep.
        summarize: Gives the new summary of a checkpoint whose parent is dropped.
        dry_run: Return what would be dropped, and drop no checkpoint, history or object.
    """
    store = store.with_scope(EVERYTHING)
    store.drop_orphaned_transactions()
    with store.gc_lock(shared=False):
        kept, dropped = _divide_rows(store, retention)
        sizes = dict(store.object_table.stored_sizes())
        reachability = _reach_all_but_old_data(store, kept)
        losing_data = add_recent_data(store, reachability, kept.steps, kept.records, sizes)
        reachable = reachability.reached
        garbage = {id: size for id, size in sizes.items() if id not in reachable}
        if not dry_run:
            with store.transaction(durable=True):
                _reparent_checkpoints(store, kept.checkpoints, summarize)
                _drop_rows(store, dropped)
                store.transactions.forget_discarded()
                forget_data(
                    store, [row for row in kept.steps if row.number in losing_data], kept.records, reachable
                )
                for view in _with_checkout_views(store):
                    _prune_stat_cache(view.stat_cache, reachable)
                _prune_stat_cache(store.data_stat_cache, reachable)
                _note_compaction(store, dropped.records)
            store.object_table.drop(list(garbage))
            store.remote.forget_dropped_trees()
            repack(store)
            store.state.update(size_after_gc=store.database.size())
    return Compaction(
        checkpoints=tuple(f"c{row.number}" for row in dropped.checkpoints),
        steps=tuple(f"s{row.number}" for row in dropped.steps),
        records=len(dropped.records),
        objects=len(garbage),
        bytes=sum(garbage.values()),
    )


def _divide_rows(store: Store, retention: Retention) -> tuple[_Rows, _Rows]:
    """Return the rows to keep, and the rows to drop."""
    checkpoints = store.checkpoints.all()
    steps = store.steps.all()
    records = store.records.all()
    kept_checkpoints = _checkpoints_to_keep(checkpoints, retention)
    own_steps = [row for row in steps if row.draft is None]
    own_records = [row for row in records if row.draft is None]
    kept_steps, kept_records = _history_to_keep(store, own_steps, own_records, retention)

    # A draft's history stays whole for as long as the draft is open, or a commit of it is kept.
    scopes = [row.scope for row in store.transactions.all()]
    scopes += [row.merged for row in own_steps if row.merged is not None and row.number in kept_steps]
    drafts = _by_draft(scopes)
    for step in steps:
        if any(scope.has_step(step.draft, step.number) for scope in drafts.get(step.draft, ())):
            kept_steps.add(step.number)
    for record in records:
        if any(scope.has_record(record.draft, record.sequence) for scope in drafts.get(record.draft, ())):
            kept_records.add(record.sequence)

    kept = _Rows(
        checkpoints=[row for row in checkpoints if row.number in kept_checkpoints],
        steps=[row for row in steps if row.number in kept_steps],
        records=[row for row in records if row.sequence in kept_records],
    )
    dropped = _Rows(
        checkpoints=[row for row in checkpoints if row.number not in kept_checkpoints],
        steps=[row for row in steps if row.number not in kept_steps],
        records=[row for row in records if row.sequence not in kept_records],
    )
    return kept, dropped


def _by_draft(scopes: list[Scope]) -> dict[int | None, list[Scope]]:
    """Return for each draft the histories that have some of its steps."""
    by_draft: dict[int | None, list[Scope]] = {}
    for scope in scopes:
        for part in scope.parts:
            by_draft.setdefault(part.draft, []).append(scope)
    return by_draft


def _checkpoints_to_keep(checkpoints: list[CheckpointRow], retention: Retention) -> set[int]:
    """Return the numbers of the checkpoints to keep."""
    kept = {row.number for row in _newest(checkpoints, retention.latest)}
    kept |= {row.number for row in checkpoints if row.label}
    kept |= set(retention.listed)
    # A kept restore keeps the checkpoint that it went back to, but not the source of that one. Otherwise a
    # chain of restores would keep all of the past.
    kept |= {row.source for row in checkpoints if row.number in kept and row.source is not None}
    return kept


def _history_to_keep(
    store: Store, steps: list[StepRow], records: list[RecordRow], retention: Retention
) -> tuple[set[int], set[int]]:
    """Return the numbers of the steps to keep, and the sequence numbers of the records to keep.

    An outermost step stays or goes together with all the steps and records that are part of it.
    """
    outermost_of = _outermost_steps(steps)
    recorded = [
        step for step in steps if outermost_of[step.number] == step.number and step.recording != Recording.OFF
    ]
    newest = _newest(recorded, retention.steps)
    cutoff_time = time.time() - retention.days * _SECONDS_PER_DAY

    def is_recent(record: RecordRow) -> bool:
        return record.time >= cutoff_time and record.recording != Recording.OFF

    kept = {step.number for step in newest}
    kept |= {step.number for step in recorded if step.time >= cutoff_time}
    kept |= {outermost_of[each.step] for each in store.steps.intervals() if each.step in outermost_of}
    kept |= {outermost_of[row.step] for row in records if row.step in outermost_of and is_recent(row)}

    # Without the undo that reversed it, a kept step would seem to be in effect again.
    step_of_record = {row.sequence: outermost_of[row.step] for row in records if row.step in outermost_of}
    for reversed_record, reversing_record in store.records.all_reversals():
        if step_of_record.get(reversed_record) in kept and reversing_record in step_of_record:
            kept.add(step_of_record[reversing_record])

    # A record that is part of no step stays if it is recent, or came after the oldest of the newest steps began.
    cutoff_sequence = 0
    if retention.steps is not None:
        cutoff_sequence = min((step.sequence for step in newest), default=MAX_ROW_NUMBER)

    def is_kept(record: RecordRow) -> bool:
        if record.step is not None:
            return outermost_of.get(record.step) in kept
        if record.recording == Recording.OFF:
            return False
        return record.time >= cutoff_time or record.sequence > cutoff_sequence

    kept_steps = {step.number for step in steps if outermost_of[step.number] in kept}
    kept_records = {record.sequence for record in records if is_kept(record)}
    return kept_steps, kept_records


def _outermost_steps(oldest_first: list[StepRow]) -> dict[int, int]:
    """Map each step's number to that of the outermost step that it is part of, which may be its own."""
    outermost_of: dict[int, int] = {}
    for step in oldest_first:
        if step.parent is None:
            outermost_of[step.number] = step.number
        else:
            outermost_of[step.number] = outermost_of.get(step.parent, step.number)
    return outermost_of


def _newest(oldest_first: list[T], count: int | None) -> list[T]:
    """Return the last `count` items, or all of them if `count` is None."""
    if count is None:
        return oldest_first
    return oldest_first[max(len(oldest_first) - count, 0) :]


def _reach_all_but_old_data(store: Store, kept: _Rows) -> Reachability:
    """Reach the objects that are in use, and those that the kept rows refer to, apart from their protected data."""
    reachability = Reachability(store)
    reachability.add(row.tree for row in kept.checkpoints)
    _add_objects_in_use(store, reachability)

    # History that is not recorded in full keeps no content, except while its step is still open.
    open_steps = {interval.step for interval in store.steps.intervals()}
    for step in kept.steps:
        if step.recording == Recording.FULL or step.number in open_steps:
            reachability.add([step.before, step.after])
    for record in kept.records:
        if record.recording == Recording.FULL:
            with contextlib.suppress(CorruptStoreError):
                entries = entries_of_body(store.records.body(record.sequence))
                if record.has_data:
                    entries = (entry for entry in entries if entry.exclusion is None)
                reachability.add(entries)
    return reachability


def _add_objects_in_use(store: Store, reachability: Reachability) -> None:
    """Add the last known tree, and what transactions, checkouts, unfinished batches and open steps hold."""
    state = store.state.get()
    reachability.add([state.latest])
    if state.ignored_sizes is not None:
        reachability.add([state.ignored_sizes])
    link = store.remote.state().link
    if link is not None:
        reachability.add([link.tree])
    if state.protected is not None:
        reachability.add(state.protected.entries())
    for transaction in store.transactions.all():
        reachability.add(transaction.entries())
    reachability.add(row.tree for row in store.checkouts.all() if row.tree is not None)
    for view in _with_checkout_views(store):
        for batch_id in view.journal.phases():
            reachability.add(entries_of_batch(view.journal.get(batch_id)))
    for interval in store.steps.intervals():
        reachability.add(entry for entry in interval.saved.values() if entry is not None)


def _with_checkout_views(store: Store) -> list[Store]:
    """Return the store and a view for each checkout. Between them they have every journal and stat cache."""
    return [store, *(store.for_checkout(row.number) for row in store.checkouts.all())]


def _reparent_checkpoints(store: Store, kept: list[CheckpointRow], summarize: Summarize) -> None:
    """Make each kept checkpoint the child of the kept one before it, and summarize it against that one."""
    parent_number = None
    parent_tree = None
    for row in kept:
        if row.parent != parent_number:
            row.parent = parent_number
            row.summary = summarize(parent_tree, row.tree)
            store.checkpoints.save(row)
        parent_number = row.number
        parent_tree = row.tree


def _drop_rows(store: Store, rows: _Rows) -> None:
    store.checkpoints.drop([row.number for row in rows.checkpoints])
    store.steps.drop([row.number for row in rows.steps])
    store.records.drop([row.sequence for row in rows.records])


def _prune_stat_cache(stat_cache: StatCacheTable, reachable: set[bytes]) -> None:
    """Forget the directories whose trees are about to be deleted, so that no scan reuses their ids."""
    for path, row in stat_cache.beneath(ROOT).items():
        if row.entry.id not in reachable:
            stat_cache.forget(path, recursive=False)


def _note_compaction(store: Store, dropped_records: list[RecordRow]) -> None:
    """Tell undo how far each author's history has been cut, and tell running scans that objects may be gone."""
    state = store.state.get()
    last_dropped = dict(state.dropped)
    for record in dropped_records:
        if record.step and record.changed and record.draft is None:
            author = record.author or ""
            last_dropped[author] = max(last_dropped.get(author, 0), record.sequence)
    store.state.update(gc_count=state.gc_count + 1, gc_time=time.time(), dropped=last_dropped)
    store.state.touch([ROOT])
