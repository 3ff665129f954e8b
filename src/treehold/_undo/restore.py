"""Restoring an earlier revision."""

from collections.abc import Collection

from treehold._context.context import Context
from treehold._disk.disk_cache import race_error
from treehold._disk.symlinks import try_resolve_links
from treehold._disk.view import TreeView
from treehold._errors import ConflictKind, NotFoundError
from treehold._history.applied import Applied
from treehold._history.history_writer import HistoryWriter
from treehold._history.mutation import authorize_plan, run_mutation
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import resolve_revision
from treehold._objects.diff import diff_trees, omissions
from treehold._objects.entry import Delta, Entry, ExclusionReason
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, Paths, enclosing, outermost, parent, self_and_ancestors
from treehold._plan.apply_delta import DeltaApplier, conflict_error
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import make_plan
from treehold._results.history import Checkpoint, Step
from treehold._results.skipped import Reason
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.checkpoints import CheckpointRow, Origin
from treehold._store.tables.records import RecordKind, RecordRow
from treehold._undo.git_head import check_restore


def restore(
    context: Context,
    revision: str | Checkpoint | Step,
    *,
    paths: Paths,
    dry_run: bool,
    force: bool,
) -> Applied:
    """Make the tree, or `paths`, match a revision. It is a step, so it can be undone."""
    named, name = context.layout.normalize_all(paths), resolve_revision(context.store, revision).name
    return run_mutation(context, lambda: _restore(context, name, named, dry_run, force))


def _restore(context: Context, revision: str, paths: set[str] | None, dry_run: bool, force: bool) -> Applied:
    with context.snapshotter.locked_snapshot() as now:
        # Found again under the turn, which keeps compaction away from it.
        target, planned = (
            resolve_revision(context.store, revision),
            MutableTree(context.snapshotter.disk_cache()),
        )
        if paths is not None:
            view = TreeView(context.store.trees, target.tree)
            paths = {try_resolve_links(view, path, context.layout) for path in paths}
        replay = plan_restore(planned, now.tree, target.tree, paths)
        if changed := [path for path, kind in replay.conflicts.items() if kind is not ConflictKind.IN_USE]:
            context.snapshotter.invalidate(changed)
            raise race_error(changed[0])
        if replay.conflicts:
            raise conflict_error("restore", replay.conflicts, "Close that program, or name the other paths.")
        plan = make_plan(planned)
        if not force:
            check_restore(target.heads, now.heads, (delta.path for delta in plan.deltas))
        authorize_plan(
            context.authorizer,
            ResultBuilder(context),
            plan,
            dry_run=dry_run,
            check_quota=HistoryWriter(context).check_quota,
        )
        if dry_run:
            return ResultBuilder(context).planned(plan, replay.skipped)
        made: list[CheckpointRow] = []

        def take_checkpoint(_: RecordRow | None, after: Snapshot) -> None:
            state = Snapshot(context.snapshotter.mask_unavailable(after.tree), now.heads)
            made.append(
                HistoryWriter(context).checkpoint(
                    state, None, Origin.RESTORE, context.actor.author, target.checkpoint
                )
            )

        step = None
        if plan.actions:
            step = HistoryWriter(context).write(
                plan, RecordKind.RESTORE, f"restore {target.name}", also=take_checkpoint
            )
        else:
            take_checkpoint(None, now)
        return ResultBuilder(context).planned(plan, replay.skipped, step, made[0])


def plan_restore(
    tree: MutableTree, current: Entry, target: Entry, paths: Collection[str] | None
) -> DeltaApplier:
    """Make `draft`, whose tree is `current`, match `target` at `paths`, wherever both sides are known."""
    trees, replay = tree.trees, DeltaApplier(tree)
    named = frozenset((ROOT,) if paths is None else paths)
    deltas: list[Delta] = []
    directories: dict[str, Entry] = {}
    for path in outermost(named):
        now, then = trees.lookup(current, path), trees.lookup(target, path)
        if now is not None and not now.is_saved and then is not None and tree.entry(path) is None:
            now = None  # it lies in an ignored directory, but the disk can say that it is not there
        if now is None and then is None:
            raise NotFoundError("it is neither in that revision nor in the tree.", path=path)
        if then is not None and then.is_saved:
            deltas += _way_to(trees, current, target, path, directories)
        deltas += diff_trees(trees, now, then, path)
        for side in filter(None, (now, then)):
            replay.skipped |= {inner: Reason(exclusion) for inner, exclusion in omissions(trees, side, path)}
    wanted = []
    for delta in dict.fromkeys(deltas):
        if delta.is_change and delta.is_kept_aside and delta.path not in named:
            replay.skipped[delta.path] = Reason.KEPT_ASIDE
        elif delta.is_change:
            wanted.append(delta)
    left_alone = {path for path, reason in replay.skipped.items() if reason is Reason.KEPT_ASIDE}
    replay.apply(
        [delta for delta in wanted if not enclosing(delta.path, left_alone)], directories=directories
    )
    for path, reason in replay.skipped.items():
        if reason is Reason.CHANGED_SINCE:
            raise race_error(path)
    return replay


def _way_to(
    trees: Trees, current: Entry, target: Entry, path: str, directories: dict[str, Entry]
) -> list[Delta]:
    """Note the directories above a named path. A file that stands where one of them was must go."""
    deltas = []
    for above in self_and_ancestors(parent(path)):
        now, then = trees.lookup(current, above), trees.lookup(target, above)
        if then is not None:
            directories[above] = then.shallow()
            if (
                now is not None
                and not now.is_directory
                and now.exclusion in (None, ExclusionReason.KEPT_ASIDE)
            ):
                deltas.append(Delta(above, now, then.shallow()))
    return deltas
