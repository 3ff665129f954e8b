"""Carrying out an undo or a redo."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from treehold._context.resources import Core
from treehold._errors import UnsupportedError
from treehold._history.applied import Applied
from treehold._history.follow_renames import follow_missing_files
from treehold._history.mutation import authorize_plan
from treehold._history.result_builder import ResultBuilder
from treehold._paths.names import ROOT
from treehold._plan.apply_delta import conflict_error
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan, make_plan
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


@dataclass(frozen=True)
class Reversing:
    core: Core
    present: ResultBuilder
    kind: RecordKind
    select: Callable[[StepSelector], Selection]
    paths: set[str] | None
    skip_conflicts: bool
    dry_run: bool
    force: bool

    def run(self) -> Applied:
        """It walks the tree only if a step is still recording, or if a file may have been moved away."""
        core = self.core
        if core.recording is not Recording.FULL:
            raise UnsupportedError(
                f"this workspace has recording={core.recording.value!r}, which gives up undo."
            )
        if not core.store.steps.intervals():
            with core.snapshotter.write_lock():
                selection = self.select(StepSelector(core.store, self.paths))
                if not missing_files(core.filesystem, selection):
                    return self._reverse(selection, {})
        with core.snapshotter.locked_snapshot():
            selection = self.select(StepSelector(core.store, self.paths))
            return self._reverse(
                selection, follow_missing_files(core.store, missing_files(core.filesystem, selection))
            )

    def _reverse(self, selection: Selection, moved: Mapping[str, str]) -> Applied:
        skipped = dict.fromkeys(selection.uncertain, Reason.UNCERTAIN)
        skipped |= {ROOT: Reason.COMPACTED} if selection.is_cut else {}
        if not selection.records:
            return self.present.nothing_applied(skipped)
        self._check(selection)
        paths = None if self.paths is None else with_moves(self.paths, selection.bodies)
        plan, left = self._plan(selection, paths, moved, skipped)
        step = None if self.dry_run else self._write(plan, selection, paths, left)
        return self.present.planned(
            plan, skipped, step, reverted=tuple(map(self.present.step, selection.steps))
        )

    def _check(self, selection: Selection) -> None:
        for record in selection.records:
            if record.recording != Recording.FULL:
                raise UnsupportedError(
                    f"s{record.step} was made with recording={record.recording!r}, which gives up undo."
                )
        for step, body in () if self.force else selection.bodies_by_step():
            check_undo(self.core.filesystem, step, (delta.path for delta in body.deltas))

    def _plan(
        self,
        selection: Selection,
        paths: set[str] | None,
        moved: Mapping[str, str],
        skipped: dict[str, Reason],
    ) -> tuple[Plan, set[str]]:
        """The plan, and the paths that it leaves as conflicts. Adds to `skipped`."""
        disk, left = self.core.snapshotter.disk_cache(), set[str]()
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
        predict = None if self.kind is RecordKind.UNDO else self.core.ledger.check_quota
        authorize_plan(self.core.authorizer, self.present, plan, dry_run=self.dry_run, predict=predict)
        # Once the obstacle is gone, asking for the step by its id tries these again.
        return plan, left | {path for path, reason in replay.skipped.items() if reason in _WORTH_ANOTHER_TRY}

    def _write(self, plan: Plan, selection: Selection, paths: set[str] | None, left: set[str]) -> StepRow:
        def mark_reversed(by: RecordRow, _: Snapshot) -> None:
            reversal = Reversal(by.sequence, None if paths is None else sorted(paths), sorted(left))
            for record in selection.records:
                self.core.store.records.add_reversal(record.sequence, reversal)

        return self.core.ledger.write(
            plan, self.core.attribution(self.kind, selection.label(self.kind)), mark_reversed
        )
