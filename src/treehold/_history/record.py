"""Recording whatever changes during an interval as one step."""

import contextlib
import os
from collections.abc import Iterator

import msgspec

from treehold._arguments import check_text
from treehold._context.context import Context, StepListener
from treehold._errors import InvalidArgumentError
from treehold._history.current_step import enclosing_step
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import find_step
from treehold._history.sync import sync_after_action
from treehold._paths.names import Paths
from treehold._posix.system import clock_ns
from treehold._results.history import Step
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.steps import Interval, StepKind, StepRow


@contextlib.contextmanager
def record_step(
    context: Context,
    *,
    author: str | None,
    label: str | None,
    step: str | Step | None,
    on_step: StepListener | None,
    save: Paths,
) -> Iterator[Step]:
    named = context.layout.normalize_all(save)
    check_text("author", author)
    check_text("label", label)
    store = context.store
    claim = "interval-" + os.urandom(8).hex()
    with contextlib.ExitStack() as alive:
        alive.callback(store.locks.claim(claim))
        with (
            context.snapshotter.locked_snapshot(complete=True) as now,
            store.transaction(durable=True),
        ):
            row = (
                _new_step(context, author, label, now)
                if step is None
                else _step_to_extend(context, step, author)
            )
            if step is None and (note := on_step or context.actor.on_step):
                note(row.number)
            saved = context.snapshotter.recorder.save_ignored_files(now.tree, named) if named else {}
            interval = store.steps.open_interval(Interval(row.number, claim, now.heads, clock_ns(), saved))
        result = ResultBuilder(context).step(row)
        try:
            yield result
        finally:
            with context.snapshotter.locked_snapshot() as now:
                context.snapshotter.close_interval(interval, now, uncertain=False)
            ResultBuilder(context).complete(result, row.number)
            sync_after_action(context.resources)


def abandon_step(context: Context, step: str | Step) -> None:
    """End the intervals of a step whose real ends were missed. What changed in them is uncertain."""
    store, number = context.store, find_step(context.store, step).number
    with context.snapshotter.locked_snapshot() as now, store.transaction(durable=True):
        for interval in (each for each in store.steps.intervals() if each.step == number):
            records = [each for each in store.records.of_steps([number]) if each.interval == interval.claim]
            for record in records:
                store.records.save(msgspec.structs.replace(record, uncertain=True))
            context.snapshotter.close_interval(interval, now, uncertain=bool(records or interval.saved))


def _new_step(context: Context, author: str | None, label: str | None, now: Snapshot) -> StepRow:
    store, parent = context.store, enclosing_step(context.resources)
    outer = None if parent is None else store.steps.get(parent)
    author = author or context.actor.author or (outer.author if outer else None)
    return store.steps.add(
        StepRow(
            StepKind.RECORDING,
            author,
            label,
            parent,
            now.tree,
            now.tree,
            now.heads,
            now.heads,
            recording=context.resources.recording,
        )
    )


def _step_to_extend(context: Context, step: str | Step, author: str | None) -> StepRow:
    row = find_step(context.store, step)
    if row.kind != StepKind.RECORDING:
        raise InvalidArgumentError(f"{step} was not made by record() or run, so it cannot be extended.")
    if (author or context.actor.author) not in (None, row.author):
        raise InvalidArgumentError(f"{step} belongs to another author.")
    return row
