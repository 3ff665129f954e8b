"""Restore, undo and redo."""

from treehold._change.draft import Draft
from treehold._change.heads import check_restore
from treehold._change.plan import make_plan
from treehold._change.replay import conflict_error
from treehold._change.restore import plan_restore
from treehold._change.selection import Selection, Selector
from treehold._errors import ConflictKind, InvalidArgumentError, NotPermittedError
from treehold._observe.live import stale
from treehold._observe.observer import Observation
from treehold._observe.views import DiskView, TreeView, resolved_in
from treehold._store.checkpoints import CheckpointRow, Origin
from treehold._store.records import RecordKind, RecordRow
from treehold._workspace.core import Core
from treehold._workspace.history import Paths
from treehold._workspace.mutating import admit, mutating
from treehold._workspace.options import check_text
from treehold._workspace.presenter import Presenter
from treehold._workspace.results import Applied, Checkpoint, Revision, Step
from treehold._workspace.reversing import Reversing
from treehold._workspace.revisions import find_state, find_step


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
        named, name = self._core.paths(paths), find_state(self._core.store, revision).name
        return mutating(self._core, lambda: self._restore(name, named, dry_run, force))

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
        core, named = self._core, self._selecting(paths)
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

        return mutating(
            self._core,
            Reversing(
                core, self._present, RecordKind.UNDO, select, named, skip_conflicts, dry_run, force
            ).run,
        )

    def redo(
        self, *, paths: Paths = None, skip_conflicts: bool = False, dry_run: bool = False, force: bool = False
    ) -> Applied:
        """Take back the latest undo that is still in effect."""
        named = self._selecting(paths)

        def select(selector: Selector) -> Selection:
            return selector.latest_undo(self._core.author)

        return mutating(
            self._core,
            Reversing(
                self._core, self._present, RecordKind.REDO, select, named, skip_conflicts, dry_run, force
            ).run,
        )

    def _undo_all(self, steps: list[int]) -> Applied:
        reversing = Reversing(
            self._core,
            self._present,
            RecordKind.UNDO,
            lambda selector: selector.these(steps),
            None,
            False,
            False,
            False,
        )
        return mutating(self._core, reversing.run)

    def _selecting(self, paths: Paths) -> set[str] | None:
        """History knows a path that goes through a link by where it leads."""
        core, named = self._core, self._core.paths(paths)
        return named and named | {resolved_in(DiskView(core.filesystem), path, core.layout) for path in named}

    def _restore(self, revision: str, paths: set[str] | None, dry_run: bool, force: bool) -> Applied:
        core = self._core
        with core.observer.observed() as now:
            # Found again under the turn, which keeps compaction away from it.
            target, draft = find_state(core.store, revision), Draft(core.observer.live())
            if paths is not None:
                view = TreeView(core.store.trees, target.tree)
                paths = {resolved_in(view, path, core.layout) for path in paths}
            replay = plan_restore(draft, now.tree, target.tree, paths)
            if changed := [
                path for path, kind in replay.conflicts.items() if kind is not ConflictKind.IN_USE
            ]:
                core.observer.look_again(changed)
                raise stale(changed[0])
            if replay.conflicts:
                raise conflict_error(
                    "restore", replay.conflicts, "Close that program, or name the other paths."
                )
            plan = make_plan(draft)
            if not force:
                check_restore(target.heads, now.heads, (delta.path for delta in plan.deltas))
            admit(core.gate, self._present, plan, dry_run=dry_run, predict=core.ledger.predict)
            if dry_run:
                return self._present.planned(plan, replay.skipped)
            made: list[CheckpointRow] = []

            def take_checkpoint(_: RecordRow | None, after: Observation) -> None:
                state = Observation(core.observer.veiled(after.tree), now.heads)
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
            return self._present.planned(plan, replay.skipped, step, made[0])
