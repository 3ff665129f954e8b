"""Recording whatever changes during an interval as one step."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator

from treehold._arguments import check_flags, check_text
from treehold._context.context import Context, StepListener
from treehold._errors import InvalidArgumentError, TransactionEndedError
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import find_step
from treehold._history.writing.current_step import enclosing_step
from treehold._history.writing.sync import rescan_after_action
from treehold._objects.entry import Entry
from treehold._paths.names import Paths
from treehold._results.history import Step
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.store import Store
from treehold._store.tables.records import RecordRow
from treehold._store.tables.steps import Evidence, Interval, StepKind, StepRow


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
    check_flags(protect=protect)
    results = ResultBuilder(context)

    def find_or_add_step(now: Snapshot, whole_tree: Entry | None) -> StepRow:
        if step is not None:
            return _step_to_extend(context, step, author)
        row = add_recording_step(context, author, label, now, whole_tree)
        listener = on_step or context.actor.on_step
        if listener is not None:
            listener(row.number)
        return row

    with contextlib.closing(IntervalHold(context)) as hold:
        with context.tree.locked_snapshot(complete=True) as now:
            row = hold.begin(now, find_or_add_step, save=named or (), protect=protect)

        recorded = results.step(row)
        try:
            yield recorded
        finally:
            # A draft that has ended meanwhile has closed its intervals.
            with contextlib.suppress(TransactionEndedError), context.tree.locked_snapshot() as now:
                hold.end(now)
            results.update_ended_step(recorded, row.number)
            rescan_after_action(context.resources)


class IntervalHold:
    """This process's hold on one interval. If the process dies, others see that the interval's end was missed.

    Call `begin` and `end` inside `TrackedTree.locked_snapshot`, and `close` in any case.
    """

    interval: Interval
    """Set by `begin`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._claim = "interval-" + os.urandom(8).hex()
        self.close = context.store.locks.claim(self._claim)

    def begin(
        self,
        now: Snapshot,
        step_for: Callable[[Snapshot, Entry | None], StepRow],
        *,
        save: Collection[str],
        protect: bool,
        evidence: Evidence | None = None,
    ) -> StepRow:
        """Open the interval, and return its step.

        Args:
            now: The snapshot that has just been taken.
            step_for: Finds or adds the step, given `now` and the tree with the ignored data in it, if any.
            save: Files to cover even if they are ignored.
            protect: Save ignored data first.
            evidence: What is known of the tool that is about to run.
        """
        # What is recorded may delete the environment that these are in, and the end needs them to store content.
        import pyfastcdc  # noqa: F401
        import zstandard  # noqa: F401

        store = self._context.store
        tree = self._context.tree
        whole_tree = tree.protect_data(now) if protect else tree.record_data()
        with store.transaction(durable=True):
            row = step_for(now, whole_tree)
            interval = Interval(
                row.number, self._claim, now.heads, 0, is_protected=protect, evidence=evidence
            )
            self.interval = tree.open_interval(interval, whole_tree or now.tree, save)
        return row

    def end(self, now: Snapshot) -> None:
        """Close the interval, unless it has been closed already."""
        self._context.tree.close_interval(self.interval, now, uncertain=False)


def abandon_step(context: Context, step: str | Step) -> None:
    """Close the open intervals of a step whose real ends were missed, and mark their changes as uncertain."""
    store = context.store
    number = find_step(store, step).number
    with context.tree.locked_snapshot() as now:
        context.tree.record_data()
        for interval in store.steps.intervals():
            if interval.step == number:
                with store.transaction(durable=True):
                    has_records = bool(set_uncertain(store, interval, is_uncertain=True))
                    context.tree.close_interval(interval, now, uncertain=has_records or bool(interval.saved))


def records_of_interval(store: Store, interval: Interval) -> list[RecordRow]:
    """Return the records of the outside changes that an interval was given, oldest first."""
    return [row for row in store.records.of_steps([interval.step]) if row.interval == interval.claim]


def set_uncertain(store: Store, interval: Interval, *, is_uncertain: bool) -> list[RecordRow]:
    """Mark an interval's records as uncertain, or as certain, and return them. A transaction must be open."""
    records = records_of_interval(store, interval)
    for record in records:
        if record.uncertain != is_uncertain:
            record.uncertain = is_uncertain
            store.records.save(record)
    return records


def add_recording_step(
    context: Context,
    author: str | None,
    label: str | None,
    now: Snapshot,
    whole_tree: Entry | None,
    *,
    conversation: str | None = None,
) -> StepRow:
    """Add a step that has changed nothing yet. Inside another recording, it is part of that one."""
    steps = context.store.steps
    parent = enclosing_step(context)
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
        conversation=conversation,
        draft_name=context.tree.draft_name,
    )
    return steps.add(row)


def _step_to_extend(context: Context, step: str | Step, author: str | None) -> StepRow:
    row = find_step(context.store, step)
    if row.draft != context.store.scope.draft:
        raise InvalidArgumentError(f"{step} is not in this history, so it cannot be extended here.")
    if row.kind != StepKind.RECORDING:
        raise InvalidArgumentError(f"{step} was not made by record() or run, so it cannot be extended.")
    if (author or context.actor.author) not in (None, row.author):
        raise InvalidArgumentError(f"{step} belongs to another author.")
    return row
