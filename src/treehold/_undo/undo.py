"""Carrying out an undo or a redo."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from treehold._arguments import check_text
from treehold._context.context import Context
from treehold._disk.symlinks import try_resolve_links
from treehold._disk.view import DiskView
from treehold._errors import InvalidArgumentError, NotPermittedError, UnsupportedError
from treehold._history.applied import Applied
from treehold._history.current_step import enclosing_step
from treehold._history.follow_renames import follow_missing_files
from treehold._history.history_writer import HistoryWriter
from treehold._history.mutation import authorize_plan, run_mutation
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import find_step, resolve_revision
from treehold._paths.names import ROOT, Paths
from treehold._plan.apply_delta import conflict_error
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan, make_plan
from treehold._results.history import Revision, Step
from treehold._results.skipped import Reason
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.records import Recording, RecordKind, RecordRow, Reversal
from treehold._store.tables.steps import StepRow
from treehold._undo.git_head import check_undo
from treehold._undo.plan_undo import missing_files, plan_undo, with_moves
from treehold._undo.select_steps import Selection, StepSelector

_WORTH_ANOTHER_TRY = (
    Reason.READ_ONLY,
    Reason.BLOCKED,
    Reason.IN_USE,
    Reason.OVERSIZE,
    Reason.NO_ROOM,
    Reason.CHANGED_SINCE,
)


def undo(
    context: Context,
    step: str | Step | None,
    *,
    by: str | None,
    since: Revision,
    paths: Paths,
    skip_conflicts: bool,
    dry_run: bool,
    force: bool,
) -> Applied:
    """Take back a step, by default the latest in effect; or all that were made `by` someone or `since` then.

    If there is nothing to take back, the result has nothing in `reverted`.
    """
    named = _selecting(context, paths)
    check_text("by", by)
    if step is not None and (by is not None or since is not None):
        raise InvalidArgumentError("give either a step, or by and since.")
    row = None if step is None else find_step(context.store, step)
    if (
        context.actor.author is not None
        and (by or context.actor.author if row is None else row.author) != context.actor.author
    ):
        raise NotPermittedError(
            f"a workspace opened by {context.actor.author!r} undoes only that author's steps."
        )
    sequence = 0 if since is None else resolve_revision(context.store, since).sequence

    def select(selector: StepSelector) -> Selection:
        if row is not None:
            return selector.step(row)
        if by is None and since is None:
            return selector.latest(context.actor.author, enclosing_step(context.resources))
        return selector.all_by(by or context.actor.author, sequence)

    return run_mutation(
        context,
        Reversing(
            context,
            RecordKind.UNDO,
            select,
            paths=named,
            skip_conflicts=skip_conflicts,
            dry_run=dry_run,
            force=force,
        ).run,
    )


def redo(context: Context, *, paths: Paths, skip_conflicts: bool, dry_run: bool, force: bool) -> Applied:
    """Take back the latest undo that is still in effect."""
    named = _selecting(context, paths)

    def select(selector: StepSelector) -> Selection:
        return selector.latest_undo(context.actor.author)

    return run_mutation(
        context,
        Reversing(
            context,
            RecordKind.REDO,
            select,
            paths=named,
            skip_conflicts=skip_conflicts,
            dry_run=dry_run,
            force=force,
        ).run,
    )


def undo_steps(context: Context, steps: list[int]) -> Applied:
    reversing = Reversing(
        context,
        RecordKind.UNDO,
        lambda selector: selector.these(steps),
    )
    return run_mutation(context, reversing.run)


def _selecting(context: Context, paths: Paths) -> set[str] | None:
    """History knows a path that goes through a link by where it leads."""
    named = context.layout.normalize_all(paths)
    return named and named | {
        try_resolve_links(DiskView(context.filesystem), path, context.layout) for path in named
    }


@dataclass(frozen=True)
class Reversing:
    context: Context
    kind: RecordKind
    select: Callable[[StepSelector], Selection]
    paths: set[str] | None = None
    skip_conflicts: bool = False
    dry_run: bool = False
    force: bool = False

    def run(self) -> Applied:
        """It walks the tree only if a step is still recording, or if a file may have been moved away."""
        context = self.context
        if context.resources.recording is not Recording.FULL:
            raise UnsupportedError(
                f"this workspace has recording={context.resources.recording.value!r}, which gives up undo."
            )
        if not context.store.steps.intervals():
            with context.snapshotter.write_lock():
                selection = self.select(StepSelector(context.store, self.paths))
                if not missing_files(context.filesystem, selection):
                    return self._reverse(selection, {})
        with context.snapshotter.locked_snapshot():
            selection = self.select(StepSelector(context.store, self.paths))
            return self._reverse(
                selection, follow_missing_files(context.store, missing_files(context.filesystem, selection))
            )

    def _reverse(self, selection: Selection, moved: Mapping[str, str]) -> Applied:
        skipped = dict.fromkeys(selection.uncertain, Reason.UNCERTAIN)
        skipped |= {ROOT: Reason.COMPACTED} if selection.is_cut else {}
        if not selection.records:
            return ResultBuilder(self.context).nothing_applied(skipped)
        self._check(selection)
        paths = None if self.paths is None else with_moves(self.paths, selection.bodies)
        plan, left = self._plan(selection, paths, moved, skipped)
        step = None if self.dry_run else self._write(plan, selection, paths, left)
        return ResultBuilder(self.context).planned(
            plan, skipped, step, reverted=tuple(map(ResultBuilder(self.context).step, selection.steps))
        )

    def _check(self, selection: Selection) -> None:
        for record in selection.records:
            if record.recording != Recording.FULL:
                raise UnsupportedError(
                    f"s{record.step} was made with recording={record.recording!r}, which gives up undo."
                )
        for step, body in () if self.force else selection.bodies_by_step():
            check_undo(self.context.filesystem, step, (delta.path for delta in body.deltas))

    def _plan(
        self,
        selection: Selection,
        paths: set[str] | None,
        moved: Mapping[str, str],
        skipped: dict[str, Reason],
    ) -> tuple[Plan, set[str]]:
        """The plan, and the paths that it leaves as conflicts. Adds to `skipped`."""
        disk, left = self.context.snapshotter.disk_cache(), set[str]()
        while True:
            tree = MutableTree(disk)
            replay = plan_undo(tree, selection.joined(), paths, left, moved)
            if not replay.conflicts:
                break
            if not self.skip_conflicts or replay.conflicts.keys() <= left:
                hint = "Pass --skip-conflicts (skip_conflicts=True) to take back the rest and leave these."
                raise conflict_error(self.kind, replay.conflicts, hint)
            left |= replay.conflicts.keys() | {
                path for path, place in moved.items() if place in replay.conflicts
            }
            left = with_moves(left, selection.bodies)
        skipped |= replay.skipped | dict.fromkeys(left, Reason.CONFLICT)
        plan = make_plan(tree)
        check_quota = None if self.kind is RecordKind.UNDO else HistoryWriter(self.context).check_quota
        authorize_plan(
            self.context.authorizer,
            ResultBuilder(self.context),
            plan,
            dry_run=self.dry_run,
            check_quota=check_quota,
        )
        # Once the obstacle is gone, asking for the step by its id tries these again.
        return plan, left | {path for path, reason in replay.skipped.items() if reason in _WORTH_ANOTHER_TRY}

    def _write(self, plan: Plan, selection: Selection, paths: set[str] | None, left: set[str]) -> StepRow:
        def mark_reversed(by: RecordRow, _: Snapshot) -> None:
            reversal = Reversal(by.sequence, None if paths is None else sorted(paths), sorted(left))
            for record in selection.records:
                self.context.store.records.add_reversal(record.sequence, reversal)

        return HistoryWriter(self.context).write(
            plan, self.kind, selection.label(self.kind), also=mark_reversed
        )
