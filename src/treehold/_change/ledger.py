"""Entering mutations and checkpoints in history."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from treehold._change.changeset import describe, summarize
from treehold._change.filechange import Contents
from treehold._change.plan import Plan
from treehold._change.quota import Quota
from treehold._change.writer import Writer
from treehold._errors import CorruptStoreError
from treehold._observe.observer import Observation, Observer
from treehold._observe.shadow import Known, shadowed
from treehold._store.checkpoints import CheckpointRow, Origin, Summary
from treehold._store.compare import differences
from treehold._store.entries import Entry
from treehold._store.records import Body, Recording, RecordKind, RecordRow
from treehold._store.steps import StepRow
from treehold._store.store import Store


class Attribution(NamedTuple):
    kind: RecordKind
    label: str | None
    author: str | None
    parent: int | None
    recording: Recording
    noted: Callable[[int], None] | None = None
    """It is told the number of the step, in the transaction that adds it."""


class Ledger:
    """The turn must be held for each method."""

    def __init__(self, store: Store, observer: Observer, writer: Writer, quota: Quota) -> None:
        self._quota = quota
        self._store = store
        self._observer = observer
        self._writer = writer

    def write(
        self,
        plan: Plan,
        attribution: Attribution,
        also: Callable[[RecordRow, Observation], None] | None = None,
    ) -> StepRow:
        """Write a plan as one step. `also` stores whatever must stand or fall with it."""
        store, trees = self._store, plan.source.trees
        kind, label, author, parent, recording, noted = attribution
        self._quota.look_at_arrivals(plan)
        before = self._observer.accept_seen(plan.source)
        known = Known(before.tree, store.state.get().shadow)
        after, shadow = outcome = _outcome(plan, known)
        if kind is not RecordKind.UNDO:
            self._quota.check(plan, known, outcome)
        step = StepRow(
            kind, author, label, parent, before.tree, after, before.heads, before.heads, recording=recording
        )

        def commit() -> None:
            store.state.update(latest=after, shadow=shadow)
            store.steps.add(step)
            if noted is not None:
                noted(step.number)
            row = RecordRow(kind, step.number, author, bool(plan.actions), recording=recording)
            store.records.add(row, Body(plan.deltas, plan.moves))
            if parent is not None:
                store.steps.reach(parent, after, before.heads)
            if also is not None:
                also(row, Observation(after, before.heads))

        if plan.actions:
            self._writer.write(plan, "edit" if kind is RecordKind.APPLY else kind, commit)
        else:
            trees.intake.flush()
            with store.transaction(durable=True):
                commit()
        return step

    def predict(self, plan: Plan) -> None:
        """Raise what `write` would for a quota, storing nothing."""
        if self._quota.limits:
            self._quota.look_at_arrivals(plan)
            trees, state, seen = plan.source.trees, self._store.state.get(), plan.source.seen
            tree = trees.graft(state.latest, seen)
            deltas = differences(trees, state.latest, tree)
            known = Known(tree, shadowed(trees, Known(state.latest, state.shadow), tree, deltas, seen))
            self._quota.check(plan, known, _outcome(plan, known))

    def checkpoint(
        self,
        state: Observation,
        label: str | None,
        origin: Origin,
        author: str | None,
        source: int | None = None,
    ) -> CheckpointRow:
        store = self._store
        parent = store.checkpoints.newest()
        summary = self.summary(None if parent is None else parent.tree, state.tree)
        number, sequence = None if parent is None else parent.number, store.records.last_sequence()
        row = CheckpointRow(state.tree, label, origin, summary, state.heads, number, sequence, author, source)
        with store.transaction(durable=True):
            return store.checkpoints.add(row)

    def summary(self, old: Entry | None, new: Entry) -> Summary:
        if old is not None:
            # Damage to an old checkpoint must not stand in the way of a new one.
            with contextlib.suppress(CorruptStoreError):
                deltas = list(differences(self._store.trees, old, new))
                return summarize(describe(Contents(self._store.objects), deltas, skipped={}))
        files, directories, _ = new.totals or (0, 0, 0)
        return Summary(added=files, directories=directories)


def _outcome(plan: Plan, before: Known) -> Known:
    trees, written = plan.source.trees, {delta.path: delta.after for delta in plan.deltas} | plan.unentered
    tree = trees.graft(before.tree, written)
    return Known(tree, shadowed(trees, before, tree, plan.deltas, written, plan.moves))
