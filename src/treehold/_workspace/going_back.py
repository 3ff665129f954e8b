"""Restore, undo and redo."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from treehold._change.changeset import ChangeSet
from treehold._change.draft import Draft
from treehold._change.heads import check_restore, check_undo
from treehold._change.plan import Plan, make_plan
from treehold._change.restore import plan_restore
from treehold._change.selection import Selection, Selector
from treehold._change.skipped import Reason
from treehold._change.staging import check_content
from treehold._change.undo import plan_undo, with_moves
from treehold._errors import (
    Conflict,
    ConflictError,
    ConflictKind,
    InvalidArgumentError,
    NotPermittedError,
)
from treehold._observe.observer import Observation
from treehold._store.checkpoints import CheckpointRow, Origin
from treehold._store.records import RecordKind, RecordRow, Reversal
from treehold._workspace.core import Core
from treehold._workspace.history import Paths
from treehold._workspace.options import check_text
from treehold._workspace.presenter import Presenter
from treehold._workspace.results import Applied, Checkpoint, Revision, Step
from treehold._workspace.revisions import State, find_state, find_step

T = TypeVar("T")
_ATTEMPTS = 4
_EXPLANATIONS = {
    ConflictKind.BOTH_MODIFIED: "was changed again since",
    ConflictKind.BOTH_CREATED: "was made again since, differently",
    ConflictKind.MODIFIED_AND_DELETED: "was changed or deleted since",
    ConflictKind.STRUCTURAL: "has become a file or a directory that is in the way",
    ConflictKind.IN_USE: "is open for writing in another program",
}


def retrying(attempt: Callable[[], T]) -> T:
    """Plan again if another program changed a path between our plan and our write."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return attempt()
        except ConflictError as error:
            if any(conflict.kind is not ConflictKind.STALE for conflict in error.conflicts):
                raise
    return attempt()


class GoingBack:
    _core: Core
    _present: Presenter

    def restore(
        self,
        revision: str | Checkpoint | Step,
        *,
        paths: Paths = None,
        dry_run: bool = False,
        force: bool = False,
    ) -> Applied:
        """Make the tree, or `paths`, match a revision. It is a step, so it can be undone."""
        named, target = self._core.paths(paths), find_state(self._core.store, revision)
        return retrying(lambda: self._restore(target, named, dry_run, force))

    def undo(
        self,
        step: str | Step | None = None,
        /,
        *,
        by: str | None = None,
        since: Revision = None,
        paths: Paths = None,
        skip_conflicts: bool = False,
        dry_run: bool = False,
        force: bool = False,
    ) -> Applied:
        """Take back a step, by default the latest in effect; or all that were made `by` someone or `since` then.

        If there is nothing to take back, the result has nothing in `reverted`.
        """
        core, named = self._core, self._core.paths(paths)
        check_text("by", by)
        if step is not None and (by is not None or since is not None):
            raise InvalidArgumentError("give either a step, or by and since.")
        row = None if step is None else find_step(core.store, step)
        if core.author is not None and (by or core.author if row is None else row.author) != core.author:
            raise NotPermittedError(f"a workspace opened by {core.author!r} undoes only that author's steps.")
        sequence = 0 if since is None else find_state(core.store, since).sequence

        def select(selector: Selector) -> Selection:
            if row is not None:
                return selector.step(row)
            if by is None and since is None:
                return selector.latest(core.author, core.enclosing_step())
            return selector.all_by(by or core.author, sequence)

        return retrying(lambda: self._reverse(RecordKind.UNDO, select, named, skip_conflicts, dry_run, force))

    def redo(
        self, *, paths: Paths = None, skip_conflicts: bool = False, dry_run: bool = False, force: bool = False
    ) -> Applied:
        """Take back the latest undo that is still in effect."""
        named = self._core.paths(paths)

        def select(selector: Selector) -> Selection:
            return selector.latest_undo(self._core.author)

        return retrying(lambda: self._reverse(RecordKind.REDO, select, named, skip_conflicts, dry_run, force))

    def _restore(self, target: State, paths: set[str] | None, dry_run: bool, force: bool) -> Applied:
        core = self._core
        with core.observer.observed() as now:
            draft = Draft(core.observer.live())
            replay = plan_restore(draft, now.tree, target.tree, paths)
            if replay.conflicts:
                raise _conflict_error(
                    "restore", replay.conflicts, "Close that program, or name the other paths."
                )
            plan = make_plan(draft)
            core.gate.check_plan(plan)
            if not force:
                check_restore(target.heads, now.heads, (delta.path for delta in plan.deltas))
            if dry_run:
                return self._present.applied(self._preview(plan, replay.skipped))
            made: list[CheckpointRow] = []

            def take_checkpoint(_: RecordRow | None, after: Observation) -> None:
                state = Observation(after.tree, now.heads)
                made.append(
                    core.ledger.checkpoint(state, None, Origin.RESTORE, core.author, target.checkpoint)
                )

            step = None
            if plan.actions:
                step = core.ledger.write(
                    plan, core.attribution(RecordKind.RESTORE, f"restore {target.name}"), take_checkpoint
                )
            else:
                take_checkpoint(None, now)
        return self._present.applied(
            self._present.changes(plan.deltas, plan.moves, replay.skipped), step, made[0]
        )

    def _reverse(
        self,
        kind: RecordKind,
        select: Callable[[Selector], Selection],
        paths: set[str] | None,
        skip_conflicts: bool,
        dry_run: bool,
        force: bool,
    ) -> Applied:
        core, store = self._core, self._core.store
        # A step that is still recording has changes that only a walk will find.
        with core.observer.observed() if store.steps.intervals() else core.observer.turn():
            selection = select(Selector(store, paths))
            skipped = dict.fromkeys(selection.uncertain, Reason.UNCERTAIN)
            if not selection.records:
                return self._present.applied(self._present.changes([], [], skipped))
            if not force:
                for step, body in selection.bodies_by_step():
                    check_undo(core.filesystem, step, (delta.path for delta in body.deltas))
            paths = None if paths is None else with_moves(paths, selection.bodies)
            plan, left = self._plan_reversal(kind, selection, paths, skip_conflicts, skipped)
            if dry_run:
                changes, step_row = self._preview(plan, skipped), None
            else:

                def mark_reversed(by: RecordRow, _: Observation) -> None:
                    reversal = Reversal(by.sequence, None if paths is None else sorted(paths), sorted(left))
                    for record in selection.records:
                        store.records.add_reversal(record.sequence, reversal)

                step_row = core.ledger.write(
                    plan, core.attribution(kind, selection.label(kind)), mark_reversed
                )
                changes = self._present.changes(plan.deltas, plan.moves, skipped)
            return self._present.applied(
                changes, step_row, reverted=tuple(map(self._present.step, selection.steps))
            )

    def _plan_reversal(
        self,
        kind: RecordKind,
        selection: Selection,
        paths: set[str] | None,
        skip_conflicts: bool,
        skipped: dict[str, Reason],
    ) -> tuple[Plan, set[str]]:
        """The plan, and the paths that it leaves as conflicts. Adds to `skipped`."""
        live, left = self._core.observer.live(), set[str]()
        while True:
            draft = Draft(live)
            replay = plan_undo(draft, selection.bodies, paths, left)
            if not replay.conflicts:
                break
            if not skip_conflicts or replay.conflicts.keys() <= left:
                hint = "Pass --skip-conflicts (skip_conflicts=True) to take back the rest and leave these."
                raise _conflict_error(kind, replay.conflicts, hint)
            left = with_moves(left | replay.conflicts.keys(), selection.bodies)
        skipped |= replay.skipped | dict.fromkeys(left, Reason.CONFLICT)
        plan = make_plan(draft)
        self._core.gate.check_plan(plan)
        return plan, left

    def _preview(self, plan: Plan, skipped: Mapping[str, Reason]) -> ChangeSet:
        check_content(plan.source.trees, plan.actions)
        return self._present.changes(plan.deltas, plan.moves, skipped, objects=plan.source.trees.objects)


def _conflict_error(action: str, conflicts: Mapping[str, ConflictKind], hint: str) -> ConflictError:
    paths = sorted(conflicts)
    named = "; ".join(f"{path} {_EXPLANATIONS[conflicts[path]]}" for path in paths[:10])
    more = f"; and {len(paths) - 10} more" if len(paths) > 10 else ""
    return ConflictError(
        f"cannot {action}: {named}{more}. Nothing was written.",
        [Conflict(path, conflicts[path]) for path in paths],
        hint=hint,
    )
