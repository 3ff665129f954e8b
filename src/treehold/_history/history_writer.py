"""Entering mutations and checkpoints in history."""

import contextlib
from collections.abc import Callable

from treehold._context.context import Context
from treehold._errors import CorruptStoreError
from treehold._history.current_step import enclosing_step, live_intervals
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry
from treehold._plan.plan import Plan
from treehold._results.changeset import build_changeset, summarize
from treehold._results.file_change import ContentSource
from treehold._snapshot.ignored_sizes import SizedTree, update_ignored_sizes
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.checkpoints import CheckpointRow, Origin, Summary
from treehold._store.tables.records import RecordBody, RecordKind, RecordRow
from treehold._store.tables.steps import StepRow


class HistoryWriter:
    """Adds steps and checkpoints to history. The write lock must be held for each method."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._quota = context.actor.quota
        self._store = context.store
        self._snapshotter = context.snapshotter
        self._writer = context.resources.writer

    def write(
        self,
        plan: Plan,
        kind: RecordKind,
        label: str | None,
        *,
        author: str | None = None,
        also: Callable[[RecordRow, Snapshot], None] | None = None,
    ) -> StepRow:
        """Write a plan as one step. `also` stores whatever must stand or fall with it."""
        store, trees = self._store, plan.source.trees
        recording, noted = self._context.resources.recording, self._context.actor.on_step
        author, parent = self._attribute(kind, author or self._context.actor.author)
        self._quota.look_at_arrivals(plan)
        before = self._snapshotter.accept_seen(plan.source)
        known = SizedTree(before.tree, store.state.get().ignored_sizes)
        after, shadow = outcome = _outcome(plan, known)
        if kind is not RecordKind.UNDO:
            self._quota.check(plan, known, outcome)
        step = StepRow(
            kind, author, label, parent, before.tree, after, before.heads, before.heads, recording=recording
        )

        def commit() -> None:
            store.state.update(latest=after, ignored_sizes=shadow)
            store.steps.add(step)
            if noted is not None:
                noted(step.number)
            row = RecordRow(kind, step.number, author, bool(plan.actions), recording=recording)
            store.records.add(row, RecordBody(plan.deltas, plan.moves))
            if parent is not None:
                store.steps.set_end_state(parent, after, before.heads)
            if also is not None:
                also(row, Snapshot(after, before.heads))

        if plan.actions:
            self._writer.write(plan, "edit" if kind is RecordKind.APPLY else kind, commit)
        else:
            trees.buffer.flush()
            with store.transaction(durable=True):
                commit()
        return step

    def _attribute(self, kind: RecordKind, author: str | None) -> tuple[str | None, int | None]:
        """Return the author of a mutation, and the step that it is part of.

        That is the step that it runs inside, or else the newest recording that may be its author's.
        """
        steps = self._store.steps
        parent = enclosing_step(self._context.resources)
        if parent is None and kind not in (RecordKind.UNDO, RecordKind.REDO):
            recording = (steps.get(each.step) for each in reversed(live_intervals(self._store)))
            parent = next((step.number for step in recording if step and author in (None, step.author)), None)
        if author is None and parent is not None and (outer := steps.get(parent)):
            author = outer.author
        return author, parent

    def check_quota(self, plan: Plan) -> None:
        """Raise what `write` would for a quota, storing nothing."""
        if self._quota.limits:
            self._quota.look_at_arrivals(plan)
            trees, state, seen = plan.source.trees, self._store.state.get(), plan.source.seen
            tree = trees.graft(state.latest, seen)
            deltas = diff_trees(trees, state.latest, tree)
            known = SizedTree(
                tree,
                update_ignored_sizes(trees, SizedTree(state.latest, state.ignored_sizes), tree, deltas, seen),
            )
            self._quota.check(plan, known, _outcome(plan, known))

    def checkpoint(
        self,
        state: Snapshot,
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
                deltas = list(diff_trees(self._store.trees, old, new))
                return summarize(build_changeset(ContentSource(self._store.objects), deltas, skipped={}))
        files, directories, _ = new.totals or (0, 0, 0)
        return Summary(added=files, directories=directories)


def _outcome(plan: Plan, before: SizedTree) -> SizedTree:
    trees, written = plan.source.trees, {delta.path: delta.after for delta in plan.deltas} | plan.unentered
    tree = trees.graft(before.tree, written)
    return SizedTree(tree, update_ignored_sizes(trees, before, tree, plan.deltas, written, plan.moves))
