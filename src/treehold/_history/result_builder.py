"""Turning the store's rows and a mutation's plan into the values that callers get."""

import functools
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from treehold._context.context import Context
from treehold._disk.symlinks import try_resolve_links
from treehold._disk.view import TreeView
from treehold._history.effects import Effects
from treehold._history.net_change import net_deltas
from treehold._history.protected_data import DataChanges
from treehold._history.pulls import PullEffects
from treehold._objects.blobs import Objects
from treehold._objects.diff import diff_trees, omissions
from treehold._objects.entry import Delta, Entry, Kind, Move
from treehold._paths.names import ROOT, enclosing, outermost
from treehold._plan.plan import Plan
from treehold._policy.requests import Operation, Request
from treehold._policy.rules import DENY
from treehold._results.changeset import ChangeSet, build_changeset
from treehold._results.file_change import MAX_TEXT_BYTES, ContentSource, Omission
from treehold._results.history import Checkpoint, Record, Step
from treehold._results.hunk import Hunk, parse_hunk_id
from treehold._results.skipped import Reason, Skipped, as_skipped, skip_reasons
from treehold._store.tables.checkpoints import CheckpointRow
from treehold._store.tables.records import Recording, RecordKind, RecordRow
from treehold._store.tables.steps import StepKind, StepRow

if TYPE_CHECKING:
    from treehold._edit.batch import EditBatch
    from treehold._history.applied import Applied


class ResultBuilder:
    """Builds public results for one actor, leaving out the paths and content that its rules hide."""

    def __init__(self, context: Context) -> None:
        self.authorizer = context.authorizer
        self._store = context.store
        self._layout = context.layout

    # Changes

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
        pairs_similar: bool = False,
    ) -> ChangeSet:
        """Return the change set for some deltas.

        Args:
            deltas: The paths before and after.
            moves: The renames that are known.
            skipped: What to report as skipped. By default, the omitted entries that differ.
            show_aside: List kept-aside files as ordinary changes.
            objects: Where their content is, if not in the store.
            max_text_bytes: A file that is larger than this gets no text diff.
            withheld: Show no diff at all, for this reason.
            is_own: The actor made these changes, and so is told of every path, even one that its rules hide.
            pairs_similar: Show a file that was renamed and edited as moved, which takes reading some files.
        """
        state = self._store.state
        now = time.time()
        contents = ContentSource(
            objects or self._store.objects,
            max_text_bytes,
            withheld,
            was_compacted=lambda: state.get().gc_time >= now,
            may_read=None if self.authorizer.policy.allows_everything else self.authorizer.may_read,
        )
        if not is_own:
            deltas = self.authorizer.visible_deltas(deltas)
        if skipped:
            skipped = self._visible(skipped)
        return build_changeset(
            contents, deltas, moves, skipped, show_aside=show_aside, pairs_similar=pairs_similar
        )

    def for_approval(self, plan: Plan) -> ChangeSet:
        """Return a plan's changes for the person who is asked, who sees all that is not denied outright."""

        def may_read(path: str, kind: Kind) -> bool:
            request = Request(Operation.READ_FILE, (path,), self.authorizer.author)
            return self.authorizer.policy.effect(request) != DENY

        contents = ContentSource(plan.source.trees.objects, may_read=may_read)
        return build_changeset(contents, plan.deltas, plan.moves, skipped={}, show_aside=True)

    def difference(
        self,
        old: Entry,
        new: Entry,
        paths: set[str] | None,
        max_text_bytes: int,
        moves: Sequence[Move] = (),
        data: DataChanges | None = None,
    ) -> ChangeSet:
        """Return the changes between two trees, and those to `data`, at `paths` or everywhere."""
        trees = self._store.trees
        tops = {ROOT}
        if paths is not None:
            # A path may go through a symlink that leads to different places in the two trees.
            tops = {
                try_resolve_links(TreeView(trees, tree), path, self._layout)
                for path in paths
                for tree in (old, new)
            }
        deltas: list[Delta] = []
        for top in outermost(tops):
            deltas += diff_trees(trees, trees.lookup(old, top), trees.lookup(new, top), top)
        if data is None:
            skipped = skip_reasons(deltas, None)
        else:
            deltas, skipped = data.added_to(deltas, tops)
        return self.changes(deltas, moves, skipped, max_text_bytes=max_text_bytes, pairs_similar=True)

    def step_changes(
        self, number: int, paths: set[str] | None = None, max_text_bytes: int = MAX_TEXT_BYTES
    ) -> ChangeSet:
        """Return the net changes of a step and of the steps that are part of it."""
        records = self._records_of(number)
        if records and records[0].kind == RecordKind.RECOVERY:
            return self.record(records[0]).changes
        bodies = [self._store.records.body(record.sequence) for record in records]
        return self.net_changes(
            [body.deltas for body in bodies],
            [move for body in bodies for move in body.moves],
            paths,
            max_text_bytes,
            show_aside=all(record.kind == RecordKind.APPLY for record in records),
        )

    def net_changes(
        self,
        oldest_first: Sequence[list[Delta]],
        moves: Sequence[Move],
        paths: set[str] | None,
        max_text_bytes: int,
        *,
        show_aside: bool = False,
    ) -> ChangeSet:
        """Return the net effect of the deltas of some records, at `paths` or everywhere."""
        trees = self._store.builder()
        deltas = net_deltas(trees.buffer, oldest_first)
        if paths is not None:
            deltas = [delta for delta in deltas if enclosing(delta.path, paths)]
        return self.changes(
            deltas,
            moves,
            show_aside=show_aside,
            objects=trees.objects,
            max_text_bytes=max_text_bytes,
            pairs_similar=True,
        )

    def hunks_in_effect(self, number: int) -> tuple[Hunk, ...]:
        """Return the hunks of a step that have not been taken back. One that partly has is split."""
        effects = Effects(self._store)
        paths = set()
        reverted: dict[tuple[str, str], set[int]] = {}
        for record in self._records_of(number):
            paths |= {delta.path for delta in effects.remaining(record, with_conflicts=True).deltas}
            reverted |= effects.reverted_blocks(record)

        def is_in_effect(hunk: Hunk) -> bool:
            key, starts = parse_hunk_id(hunk)
            return not any(start in (starts or ()) for start in reverted.get((hunk.path, key), ()))

        changes = self.step_changes(number)
        hunks: list[Hunk] = []
        for change in (*changes, *changes.kept_aside):
            for hunk in change.hunks if change.path in paths else ():
                hunks += [hunk] if is_in_effect(hunk) else filter(is_in_effect, hunk.split())
        return tuple(hunks)

    def omitted(self, tree: Entry) -> tuple[Skipped, ...]:
        """Return the paths that a tree did not save."""
        reasons = {path: Reason(exclusion) for path, exclusion in omissions(self._store.trees, tree)}
        return as_skipped(self._visible(reasons))

    def _omitted_by(self, step: StepRow) -> tuple[Skipped, ...]:
        if step.unprotected is None:
            return self.omitted(step.after)
        return as_skipped(self._visible({path: Reason(reason) for path, reason in step.unprotected.items()}))

    # History

    def checkpoint(self, row: CheckpointRow, omitted: tuple[Skipped, ...] | None = None) -> Checkpoint:
        """Return the public form of a checkpoint. Unless `omitted` is given, it is computed on demand."""
        return Checkpoint(
            id=f"c{row.number}",
            label=row.label,
            origin=row.origin,
            summary=row.summary,
            parent=None if row.parent is None else f"c{row.parent}",
            author=row.author,
            time=_as_datetime(row.time),
            _omitted=lambda: self.omitted(row.tree) if omitted is None else omitted,
            source=None if row.source is None else f"c{row.source}",
        )

    def step(self, row: StepRow, changes: ChangeSet | None = None) -> Step:
        """Return the public form of a step. Give `changes` for a mutation that has only just been made."""
        is_undone = False
        is_recording = False
        is_uncertain = row.uncertain
        is_partly_undone = False
        if changes is None:
            effects = Effects(self._store)
            records = [record for record in self._records_of(row.number) if record.changed]
            is_undone = bool(records) and not any(
                effects.is_in_effect(record, with_conflicts=True) for record in records
            )
            is_partly_undone = not is_undone and not all(map(effects.is_untouched, records))
            if row.kind == StepKind.PULL and records:
                pull = PullEffects(self._store, row)
                is_undone = not pull.remaining(with_conflicts=True)
                is_partly_undone = not is_undone and (is_partly_undone or bool(pull.separate_paths))
            is_uncertain = is_uncertain or any(record.uncertain for record in records)
            is_recording = self._store.steps.is_recording(row.number)
        commits = [] if row.draft is None else self._store.steps.commits_of(row.number)
        return Step(
            id=f"s{row.number}",
            kind=StepKind(row.kind),
            label=row.label,
            author=row.author,
            parent=None if row.parent is None else f"s{row.parent}",
            time=_as_datetime(row.time),
            uncertain=is_uncertain,
            undone=is_undone,
            recording=is_recording,
            _changes=lambda: self.step_changes(row.number) if changes is None else changes,
            _omitted=functools.partial(self._omitted_by, row),
            partly_undone=is_partly_undone,
            _origin=functools.partial(self._origin_of, row),
            _hunks=functools.partial(self.hunks_in_effect, row.number),
            draft=row.draft_name,
            commit=f"s{commits[-1]}" if commits else None,
        )

    def update_ended_step(self, step: Step, number: int) -> None:
        """Update the step that `record()` handed out, now that its block has ended.

        Its lazy properties are filled too, so that they can be read after the workspace is closed.
        """
        row = self._store.steps.get(number)
        assert row is not None
        origin = self._origin_of(row)
        vars(step).update(
            vars(self.step(row)),
            changes=self.step_changes(number),
            omitted=self._omitted_by(row),
            _origin=lambda: origin,
        )

    def record(self, row: RecordRow) -> Record:
        """Return the public form of a record."""
        skipped = None
        if row.kind == RecordKind.RECOVERY:
            skipped = dict.fromkeys(row.left_alone, Reason.CHANGED_SINCE)
            skipped |= dict.fromkeys(row.rescued, Reason.RESCUED)
        body = self._store.records.body(row.sequence)
        deltas = body.deltas
        if row.is_superseded:
            skipped = {}  # What it took for lost may have been saved.
        elif row.has_data:
            # The records that it supersedes have told of the covered paths.
            deltas = [delta for delta in deltas if delta.is_kept_aside or not delta.is_known]
        changes = self.changes(
            deltas,
            body.moves,
            skipped,
            show_aside=row.kind == RecordKind.APPLY,
            withheld=None if row.recording == Recording.FULL else Omission.NOT_RECORDED,
        )
        return Record(
            sequence=row.sequence,
            step=None if row.step is None else f"s{row.step}",
            time=_as_datetime(row.time),
            kind=RecordKind(row.kind),
            author=row.author,
            changes=changes,
            uncertain=row.uncertain,
            overlapping=row.overlapping,
        )

    # Mutations. Most commands make none, so their code is imported late.

    def nothing_applied(self, skipped: Mapping[str, Reason]) -> "Applied":
        """Return the result of a mutation that found nothing to do."""
        from treehold._history.applied import Applied

        return Applied((), kept_aside=(), skipped=as_skipped(self._visible(skipped)))

    def applied(
        self,
        plan: Plan,
        skipped: Mapping[str, Reason],
        step: StepRow | None = None,
        checkpoint: CheckpointRow | None = None,
        *,
        reverted: tuple[Step, ...] = (),
        edits: "EditBatch | None" = None,
        withheld: Omission | None = None,
        dry_run: bool = False,
    ) -> "Applied":
        """Return the result of a plan. Without a `step` it was not written, as in a dry run."""
        from treehold._history.applied import Applied
        from treehold._writer.content import check_content

        objects = None
        if step is None:
            # A dry run fails as the real write would. Its new content is only in the plan's buffer.
            check_content(plan.source.trees, plan.actions)
            objects = plan.source.trees.objects
        changes = self.changes(
            plan.deltas,
            plan.moves,
            skipped,
            show_aside=edits is not None,
            objects=objects,
            withheld=withheld,
            is_own=True,
        )
        edit_notes = () if edits is None else edits.editor.notes
        added = None if step is None else self.step(step, changes)
        is_in_draft = step is not None and step.draft is not None
        return Applied(
            tuple(changes),
            kept_aside=changes.kept_aside,
            skipped=changes.skipped,
            step=None if is_in_draft else added,
            draft_step=added if is_in_draft else None,
            checkpoint=None if checkpoint is None else self.checkpoint(checkpoint),
            failures=() if edits is None else tuple(edits.failures),
            reverted=reverted,
            _is_dry_run=dry_run,
            notes=(*edit_notes, *plan.notes),
            _idle_edits=() if edits is None else edits.idle_edits(),
        )

    def _origin_of(self, step: StepRow) -> tuple[str | None, int | None]:
        """Return the id of the conversation that made a step, and the number of the message."""
        if step.conversation is not None:
            return step.conversation, None
        event = self._store.conversations.event_of_step(step.number)
        return (None, None) if event is None else (event.conversation, event.message)

    def _visible(self, reasons: Mapping[str, Reason]) -> dict[str, Reason]:
        return {path: reason for path, reason in reasons.items() if self.authorizer.may_show(path)}

    def _records_of(self, step: int) -> list[RecordRow]:
        return self._store.records.of_steps(self._store.steps.with_descendants(step))


def _as_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
