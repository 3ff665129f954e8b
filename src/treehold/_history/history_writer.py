"""Applying a plan to the disk and recording it as a step, and adding checkpoints."""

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
    """Applies plans as steps, and adds checkpoints. The write lock must be held for each method."""

    def __init__(self, context: Context) -> None:
        self._resources = context.resources
        self._actor = context.actor
        self._store = context.store

    def write(
        self,
        plan: Plan,
        kind: RecordKind,
        label: str | None,
        *,
        author: str | None = None,
        also: Callable[[RecordRow, Snapshot], None] | None = None,
    ) -> StepRow:
        """Apply a plan to the disk and add it to history as one step, wholly or not at all.

        Args:
            plan: The plan. It has been authorized already.
            kind: What kind of mutation it is. An undo is exempt from quotas.
            label: The step's label.
            author: Who it is credited to. By default, the actor.
            also: Stores whatever must stand or fall with the step, in the same database transaction. It is
                given the new record and the state after it.
        """
        store = self._store
        quota = self._actor.quota
        recording = self._resources.recording
        author, parent = self._attribute(kind, author or self._actor.author)

        quota.scan_moved_in(plan)
        # Outside changes that planning came upon get a record of their own first.
        before = self._resources.snapshotter.record_outside_changes(plan.source)
        is_protected = self._resources.record_data() is not None
        sized_before = SizedTree(before.tree, store.state.get().ignored_sizes)
        after = _after_plan(plan, sized_before)
        if kind is not RecordKind.UNDO:
            quota.check(plan, sized_before, after)
        step = StepRow(
            kind=kind,
            author=author,
            label=label,
            parent=parent,
            before=before.tree,
            after=after.tree,
            heads_before=before.heads,
            heads_after=before.heads,
            recording=recording,
        )

        note_written = self._resources.protector.after_plan(plan) if is_protected else None

        def commit() -> None:
            store.state.update(latest=after.tree, ignored_sizes=after.ignored_sizes)
            store.steps.add(step)
            if self._actor.on_step is not None:
                self._actor.on_step(step.number)
            record = RecordRow(kind, step.number, author, changed=bool(plan.actions), recording=recording)
            store.records.add(record, RecordBody(plan.deltas, plan.moves))
            if note_written is not None:
                note_written()
            if parent is not None:
                store.steps.set_end_state(parent, after.tree, before.heads)
            if also is not None:
                also(record, Snapshot(after.tree, before.heads))

        if plan.actions:
            self._resources.writer.write(plan, "edit" if kind is RecordKind.APPLY else kind, commit)
        else:
            plan.source.trees.buffer.flush()
            with store.transaction(durable=True):
                commit()
        return step

    def check_quota(self, plan: Plan) -> None:
        """Raise the `QuotaError` that `write` would raise, if any, and store nothing."""
        quota = self._actor.quota
        if not quota.limits:
            return
        quota.scan_moved_in(plan)
        trees = plan.source.trees
        state = self._store.state.get()
        known = SizedTree(state.latest, state.ignored_sizes)
        tree = trees.graft(known.tree, plan.source.seen)
        deltas = diff_trees(trees, known.tree, tree)
        before = SizedTree(tree, update_ignored_sizes(trees, known, tree, deltas, plan.source.seen))
        quota.check(plan, before, _after_plan(plan, before))

    def checkpoint(
        self,
        state: Snapshot,
        label: str | None,
        origin: Origin,
        author: str | None,
        source: int | None = None,
    ) -> CheckpointRow:
        """Add a durable checkpoint of a snapshot. `source` is the checkpoint that a restore went back to."""
        store = self._store
        parent = store.checkpoints.newest()
        row = CheckpointRow(
            tree=state.tree,
            label=label,
            origin=origin,
            summary=self.summary(None if parent is None else parent.tree, state.tree),
            heads=state.heads,
            parent=None if parent is None else parent.number,
            sequence=store.records.last_sequence(),
            author=author,
            source=source,
        )
        with store.transaction(durable=True):
            return store.checkpoints.add(row)

    def summary(self, old: Entry | None, new: Entry) -> Summary:
        """Count the changes between two trees. With no old tree, everything counts as added."""
        if old is not None:
            # Damage to an old checkpoint must not stand in the way of a new one.
            with contextlib.suppress(CorruptStoreError):
                deltas = list(diff_trees(self._store.trees, old, new))
                return summarize(build_changeset(ContentSource(self._store.objects), deltas, skipped={}))
        files, directories, _ = new.totals or (0, 0, 0)
        return Summary(added=files, directories=directories)

    def _attribute(self, kind: RecordKind, author: str | None) -> tuple[str | None, int | None]:
        """Return the author of a mutation, and the step that it is part of.

        That is the step that it runs inside, or else the newest recording that may be its author's.
        """
        parent = enclosing_step(self._resources)
        if parent is None and kind not in (RecordKind.UNDO, RecordKind.REDO):
            parent = self._newest_recording_by(author)
        if author is None and parent is not None:
            outer = self._store.steps.get(parent)
            author = None if outer is None else outer.author
        return author, parent

    def _newest_recording_by(self, author: str | None) -> int | None:
        for interval in reversed(live_intervals(self._store)):
            step = self._store.steps.get(interval.step)
            if step is None or not interval.may_run_anything:
                continue
            takes_any_author = interval.evidence is not None and interval.evidence.may_call_treehold
            if takes_any_author or author in (None, step.author):
                return step.number
        return None


def _after_plan(plan: Plan, before: SizedTree) -> SizedTree:
    """Return what the last known tree will be once a plan has been applied."""
    trees = plan.source.trees
    written = {delta.path: delta.after for delta in plan.deltas} | plan.ignored_directory_modes
    tree = trees.graft(before.tree, written)
    return SizedTree(tree, update_ignored_sizes(trees, before, tree, plan.deltas, written, plan.moves))
