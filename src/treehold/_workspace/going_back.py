"""Restore, undo and redo."""

from treehold._arguments import check_text
from treehold._context.resources import Core
from treehold._disk.disk_cache import race_error
from treehold._disk.symlinks import try_resolve_links
from treehold._disk.view import DiskView, TreeView
from treehold._errors import ConflictKind, InvalidArgumentError, NotPermittedError
from treehold._history.applied import Applied
from treehold._history.mutation import authorize_plan, run_mutation
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import find_step, resolve_revision
from treehold._paths.names import Paths
from treehold._plan.apply_delta import conflict_error
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import make_plan
from treehold._results.history import Checkpoint, Revision, Step
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.checkpoints import CheckpointRow, Origin
from treehold._store.tables.records import RecordKind, RecordRow
from treehold._undo.git_head import check_restore
from treehold._undo.restore import plan_restore
from treehold._undo.select_steps import Selection, StepSelector
from treehold._undo.undo import Reversing


class GoingBack:
    _core: Core
    _present: ResultBuilder

    def restore(
        self,
        revision: str | Checkpoint | Step,
        *,
        paths: Paths = None,
        dry_run: bool = False,
        force: bool = False,
    ) -> Applied:
        """Make the tree, or `paths`, match a revision. It is a step, so it can be undone."""
        named, name = self._core.paths(paths), resolve_revision(self._core.store, revision).name
        return run_mutation(self._core, lambda: self._restore(name, named, dry_run, force))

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
        sequence = 0 if since is None else resolve_revision(core.store, since).sequence

        def select(selector: StepSelector) -> Selection:
            if row is not None:
                return selector.step(row)
            if by is None and since is None:
                return selector.latest(core.author, core.enclosing_step())
            return selector.all_by(by or core.author, sequence)

        return run_mutation(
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

        def select(selector: StepSelector) -> Selection:
            return selector.latest_undo(self._core.author)

        return run_mutation(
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
        return run_mutation(self._core, reversing.run)

    def _selecting(self, paths: Paths) -> set[str] | None:
        """History knows a path that goes through a link by where it leads."""
        core, named = self._core, self._core.paths(paths)
        return named and named | {
            try_resolve_links(DiskView(core.filesystem), path, core.layout) for path in named
        }

    def _restore(self, revision: str, paths: set[str] | None, dry_run: bool, force: bool) -> Applied:
        core = self._core
        with core.snapshotter.locked_snapshot() as now:
            # Found again under the turn, which keeps compaction away from it.
            target, tree = resolve_revision(core.store, revision), MutableTree(core.snapshotter.disk_cache())
            if paths is not None:
                view = TreeView(core.store.trees, target.tree)
                paths = {try_resolve_links(view, path, core.layout) for path in paths}
            replay = plan_restore(tree, now.tree, target.tree, paths)
            if changed := [
                path for path, kind in replay.conflicts.items() if kind is not ConflictKind.IN_USE
            ]:
                core.snapshotter.invalidate(changed)
                raise race_error(changed[0])
            if replay.conflicts:
                raise conflict_error(
                    "restore", replay.conflicts, "Close that program, or name the other paths."
                )
            plan = make_plan(tree)
            if not force:
                check_restore(target.heads, now.heads, (delta.path for delta in plan.deltas))
            authorize_plan(
                core.authorizer, self._present, plan, dry_run=dry_run, predict=core.ledger.check_quota
            )
            if dry_run:
                return self._present.planned(plan, replay.skipped)
            made: list[CheckpointRow] = []

            def take_checkpoint(_: RecordRow | None, after: Snapshot) -> None:
                state = Snapshot(core.snapshotter.mask_unavailable(after.tree), now.heads)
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
