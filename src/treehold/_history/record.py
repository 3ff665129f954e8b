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
from treehold._history.sync import rescan_after_action
from treehold._objects.entry import Entry
from treehold._paths.names import Paths
from treehold._posix.system import file_clock_ns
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
    protect: bool,
) -> Iterator[Step]:
    """Keep an interval open during a block, so that every change found meanwhile is given to one step.

    The arguments are those of `Workspace.record`. `on_step` is told of a new step in place of the actor's.
    """
    named = context.layout.normalize_all(save)
    check_text("author", author)
    check_text("label", label)
    if not isinstance(protect, bool):
        raise InvalidArgumentError(f"protect must be True or False, not {protect!r}.")
    store = context.store
    resources = context.resources
    snapshotter = context.snapshotter
    results = ResultBuilder(context)

    # If this process dies, others see by the claim that the interval's end was missed.
    claim = "interval-" + os.urandom(8).hex()
    with contextlib.ExitStack() as claimed:
        claimed.callback(store.locks.claim(claim))
        with snapshotter.locked_snapshot(complete=True) as now:
            whole_tree = resources.protector.begin(now.heads) if protect else resources.record_data()
            with store.transaction(durable=True):
                if step is None:
                    row = _add_step(context, author, label, now, whole_tree, on_step or context.actor.on_step)
                else:
                    row = _step_to_extend(context, step, author)
                saved = (
                    snapshotter.recorder.save_ignored_files(whole_tree or now.tree, named) if named else {}
                )
                interval = store.steps.open_interval(
                    Interval(row.number, claim, now.heads, file_clock_ns(), saved, is_protected=protect)
                )

        recorded = results.step(row)
        try:
            yield recorded
        finally:
            with snapshotter.locked_snapshot() as now:
                snapshotter.close_interval(interval, now, uncertain=False)
            results.complete(recorded, row.number)
            rescan_after_action(resources)


def abandon_step(context: Context, step: str | Step) -> None:
    """Close the open intervals of a step whose real ends were missed, and mark their changes as uncertain."""
    store = context.store
    number = find_step(store, step).number
    with context.snapshotter.locked_snapshot() as now:
        context.resources.record_data()
        for interval in store.steps.intervals():
            if interval.step != number:
                continue
            records = [row for row in store.records.of_steps([number]) if row.interval == interval.claim]
            with store.transaction(durable=True):
                for record in records:
                    store.records.save(msgspec.structs.replace(record, uncertain=True))
                context.snapshotter.close_interval(interval, now, uncertain=bool(records or interval.saved))


def _add_step(
    context: Context,
    author: str | None,
    label: str | None,
    now: Snapshot,
    whole_tree: Entry | None,
    on_step: StepListener | None,
) -> StepRow:
    """Add a step that has changed nothing yet. Inside another recording, it is part of that one."""
    steps = context.store.steps
    parent = enclosing_step(context.resources)
    outer = None if parent is None else steps.get(parent)
    row = StepRow(
        kind=StepKind.RECORDING,
        author=author or context.actor.author or (outer.author if outer else None),
        label=label,
        parent=parent,
        before=now.tree,
        after=now.tree,
        whole_before=whole_tree,
        heads_before=now.heads,
        heads_after=now.heads,
        recording=context.resources.recording,
    )
    steps.add(row)
    if on_step is not None:
        on_step(row.number)
    return row


def _step_to_extend(context: Context, step: str | Step, author: str | None) -> StepRow:
    row = find_step(context.store, step)
    if row.kind != StepKind.RECORDING:
        raise InvalidArgumentError(f"{step} was not made by record() or run, so it cannot be extended.")
    if (author or context.actor.author) not in (None, row.author):
        raise InvalidArgumentError(f"{step} belongs to another author.")
    return row
