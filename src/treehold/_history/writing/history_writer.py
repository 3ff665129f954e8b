"""Applying a plan to the disk and recording it as a step, and adding checkpoints."""

import contextlib
from collections.abc import Callable, Sequence

from treehold._context.context import Context
from treehold._errors import CorruptStoreError
from treehold._history.writing.current_step import enclosing_step, live_intervals
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry
from treehold._plan.plan import Plan
from treehold._policy.requests import Request
from treehold._results.changeset import build_changeset, summarize
from treehold._results.file_change import ContentSource
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.checkpoints import CheckpointRow, Origin, Summary
from treehold._store.tables.records import RecordBody, RecordKind, RecordRow
from treehold._store.tables.steps import StepRow


class HistoryWriter:
    """Applies plans as steps, and adds checkpoints. The write lock must be held for each method."""

    def __init__(self, context: Context) -> None:
        self._context = context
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
        requests: Sequence[Request] | None = None,
    ) -> StepRow:
        """Apply a plan to the disk or to a draft, and add it to history as one step, wholly or not at all.

        Args:
            plan: The plan. It has been authorized already.
            kind: What kind of mutation it is. An undo is exempt from quotas.
            label: The step's label.
            author: Who it is credited to. By default, the actor.
            also: Stores whatever must stand or fall with the step, in the same database transaction. It is
                given the new record and the state after it.
            requests: The permissions that the plan's edits needed, which a draft keeps for its commit. By
                default, they are worked out from its changes.
        """
        store = self._store
        recording = self._context.resources.recording
        author, parent = self._attribute(kind, author or self._actor.author)

        before, after, apply = self._context.tree.prepare_write(plan, kind, requests)
        step = StepRow(
            kind=kind,
            author=author,
            label=label,
            parent=parent,
            before=before.tree,
            after=after,
            heads_before=before.heads,
            heads_after=before.heads,
            recording=recording,
            draft_name=self._context.tree.draft_name,
        )

        def commit() -> None:
            store.steps.add(step)
            if self._actor.on_step is not None:
                self._actor.on_step(step.number)
            record = RecordRow(kind, step.number, author, changed=bool(plan.actions), recording=recording)
            store.records.add(record, RecordBody(plan.deltas, plan.moves))
            if parent is not None:
                store.steps.set_end_state(parent, after, before.heads)
            if also is not None:
                also(record, Snapshot(after, before.heads))

        apply(commit)
        return step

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
        parent = enclosing_step(self._context)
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
