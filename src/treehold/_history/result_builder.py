"""From rows of the store to results."""

import functools
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from treehold._context.context import Context
from treehold._disk.symlinks import try_resolve_links
from treehold._disk.view import TreeView
from treehold._edit.batch import EditBatch
from treehold._history.applied import Applied
from treehold._history.effects import Effects
from treehold._objects.blobs import Objects
from treehold._objects.diff import compose_deltas, diff_trees, omissions
from treehold._objects.entry import Delta, Entry, Move
from treehold._paths.names import ROOT, enclosing, outermost
from treehold._plan.plan import Plan
from treehold._policy.requests import Operation, Request
from treehold._policy.rules import DENY
from treehold._results.changeset import ChangeSet, build_changeset
from treehold._results.file_change import MAX_TEXT_BYTES, ContentSource, Omission
from treehold._results.history import Checkpoint, Record, Step
from treehold._results.skipped import Reason, Skipped, as_skipped, skip_reasons
from treehold._store.tables.checkpoints import CheckpointRow
from treehold._store.tables.records import Recording, RecordKind, RecordRow
from treehold._store.tables.steps import StepKind, StepRow
from treehold._writer.stage import check_content


class ResultBuilder:
    def __init__(self, context: Context) -> None:
        self._store = context.store
        self.authorizer = context.authorizer
        self._layout = context.layout

    def changes(
        self,
        deltas: Sequence[Delta],
        moves: Sequence[Move] = (),
        skipped: Mapping[str, Reason] | None = None,
        *,
        show_aside: bool = False,
        objects: Objects | None = None,
        max_text_bytes: int = MAX_TEXT_BYTES,
        withheld: Omission | None = None,
        is_own: bool = False,
    ) -> ChangeSet:
        """The caller is told of each path of its `own` change, even one that it may not otherwise see."""
        state, now = self._store.state, time.time()
        authorizer, may_read = (
            self.authorizer,
            None if self.authorizer.policy.allows_everything else self.authorizer.may_read,
        )
        contents = ContentSource(
            objects or self._store.objects,
            max_text_bytes,
            withheld,
            lambda: state.get().gc_time >= now,
            may_read,
        )
        shown = deltas if is_own else authorizer.visible_deltas(deltas)
        return build_changeset(
            contents, shown, moves, skipped and self._shown(skipped), show_aside=show_aside
        )

    def for_approval(self, plan: Plan) -> ChangeSet:
        """The person who is asked sees all that is not denied outright."""
        policy, author = self.authorizer.policy, self.authorizer.author
        contents = ContentSource(
            plan.source.trees.objects,
            may_read=lambda path, _: policy.effect(Request(Operation.READ_FILE, (path,), author)) != DENY,
        )
        return build_changeset(contents, plan.deltas, plan.moves, {}, show_aside=True)

    def _shown(self, reasons: Mapping[str, Reason]) -> dict[str, Reason]:
        return {path: reason for path, reason in reasons.items() if self.authorizer.may_show(path)}

    def difference(
        self, old: Entry, new: Entry, paths: set[str] | None, max_text_bytes: int, moves: Sequence[Move] = ()
    ) -> ChangeSet:
        trees = self._store.trees
        if paths is not None:
            paths = {
                try_resolve_links(TreeView(trees, tree), path, self._layout)
                for path in paths
                for tree in (old, new)
            }
        deltas = [
            delta
            for path in outermost({ROOT} if paths is None else paths)
            for delta in diff_trees(trees, trees.lookup(old, path), trees.lookup(new, path), path)
        ]
        return self.changes(deltas, moves, skip_reasons(deltas, None), max_text_bytes=max_text_bytes)

    def omitted(self, tree: Entry) -> tuple[Skipped, ...]:
        return as_skipped(
            self._shown({path: Reason(exclusion) for path, exclusion in omissions(self._store.trees, tree)})
        )

    def checkpoint(self, row: CheckpointRow, known: tuple[Skipped, ...] | None = None) -> Checkpoint:
        parent = None if row.parent is None else f"c{row.parent}"
        omitted = functools.partial(self.omitted, row.tree) if known is None else lambda: known
        return Checkpoint(
            f"c{row.number}", row.label, row.origin, row.summary, parent, row.author, _when(row.time), omitted
        )

    def step(self, row: StepRow, changes: ChangeSet | None = None) -> Step:
        """Given its `changes`, the step is a mutation that has only just been made."""
        is_undone = is_recording = False
        if changes is None:
            records = [record for record in self._records(row.number) if record.changed]
            is_undone = bool(records) and not any(map(Effects(self._store).is_in_effect, records))
            is_recording = any(interval.step == row.number for interval in self._store.steps.intervals())
        return Step(
            f"s{row.number}",
            StepKind(row.kind),
            row.label,
            row.author,
            None if row.parent is None else f"s{row.parent}",
            _when(row.time),
            row.uncertain,
            is_undone,
            is_recording,
            lambda: self.step_changes(row.number) if changes is None else changes,
            functools.partial(self.omitted, row.after),
        )

    def complete(self, step: Step, number: int) -> None:
        """Bring the step that `record()` handed out up to its end, in a form that outlives the workspace."""
        row = self._store.steps.get(number)
        assert row is not None
        vars(step).update(
            vars(self.step(row)), changes=self.step_changes(number), omitted=self.omitted(row.after)
        )

    def step_changes(
        self, number: int, paths: set[str] | None = None, max_text_bytes: int = MAX_TEXT_BYTES
    ) -> ChangeSet:
        records = self._records(number)
        if records and records[0].kind == RecordKind.RECOVERY:
            return self.record(records[0]).changes
        bodies = [self._store.records.body(record.sequence) for record in records]
        deltas = [
            each
            for each in compose_deltas(body.deltas for body in bodies)
            if paths is None or enclosing(each.path, paths)
        ]
        return self.changes(
            deltas,
            [move for body in bodies for move in body.moves],
            show_aside=all(record.kind == RecordKind.APPLY for record in records),
            max_text_bytes=max_text_bytes,
        )

    def record(self, row: RecordRow) -> Record:
        skipped = None
        if row.kind == RecordKind.RECOVERY:
            skipped = dict.fromkeys(row.left_alone, Reason.CHANGED_SINCE) | dict.fromkeys(
                row.rescued, Reason.RESCUED
            )
        deltas, moves, _ = self._store.records.body(row.sequence)
        changes = self.changes(
            deltas,
            moves,
            skipped,
            show_aside=row.kind == RecordKind.APPLY,
            withheld=None if row.recording == Recording.FULL else Omission.NOT_RECORDED,
        )
        step = None if row.step is None else f"s{row.step}"
        return Record(
            row.sequence,
            step,
            _when(row.time),
            RecordKind(row.kind),
            row.author,
            changes,
            row.uncertain,
            row.overlapping,
        )

    def nothing_applied(self, skipped: Mapping[str, Reason]) -> Applied:
        return Applied((), (), as_skipped(self._shown(skipped)))

    def planned(
        self,
        plan: Plan,
        skipped: Mapping[str, Reason],
        step: StepRow | None = None,
        checkpoint: CheckpointRow | None = None,
        *,
        reverted: tuple[Step, ...] = (),
        edits: EditBatch | None = None,
        withheld: Omission | None = None,
    ) -> Applied:
        """The result of a plan. Without a `step` it was not written, and its new content is only in the plan."""
        if step is None:
            check_content(plan.source.trees, plan.actions)
        objects = plan.source.trees.objects if step is None else None
        changes = self.changes(
            plan.deltas,
            plan.moves,
            skipped,
            show_aside=edits is not None,
            objects=objects,
            withheld=withheld,
            is_own=True,
        )
        return Applied(
            changes._changes,
            changes.kept_aside,
            changes.skipped,
            None if step is None else self.step(step, changes),
            None if checkpoint is None else self.checkpoint(checkpoint),
            () if edits is None else tuple(edits.failures),
            reverted,
            (*(() if edits is None else edits.editor.notes), *plan.notes),
        )

    def _records(self, step: int) -> list[RecordRow]:
        return self._store.records.of_steps(self._store.steps.with_descendants(step))


def _when(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
