"""Restoring an earlier revision: the difference from the current tree to that one is applied to the disk."""

from collections.abc import Collection

from treehold._context.context import Context
from treehold._disk.disk_cache import DiskCache, race_error
from treehold._disk.symlinks import try_resolve_links
from treehold._disk.view import TreeView
from treehold._errors import ConflictKind, NotFoundError
from treehold._history.applied import Applied
from treehold._history.protected_data import whole_tree
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import resolve_revision
from treehold._history.writing.history_writer import HistoryWriter
from treehold._history.writing.run_mutation import authorize_plan, run_mutation
from treehold._objects.diff import diff_trees, flatten, omissions
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, Paths, enclosing, outermost, parent, self_and_ancestors
from treehold._plan.apply_delta import DeltaApplier, conflict_error
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import make_plan
from treehold._results.history import Checkpoint, Step
from treehold._results.skipped import Reason
from treehold._snapshot.snapshotter import Snapshot
from treehold._sqlite_files import database_files, main_file
from treehold._store.tables.checkpoints import CheckpointRow, Origin
from treehold._store.tables.records import RecordKind, RecordRow
from treehold._undo.databases import deltas_to_restore, find_databases, is_open
from treehold._undo.git_head import check_restore
from treehold._undo.plan_undo import set_aside


def restore(
    context: Context,
    revision: str | Checkpoint | Step,
    *,
    paths: Paths,
    dry_run: bool,
    force: bool,
) -> Applied:
    """Make the tree, or `paths`, match a revision, and take a checkpoint. It is a step, so it can be undone."""
    named = context.layout.normalize_all(paths)
    name = resolve_revision(context.store, revision).name
    return run_mutation(context, lambda: _attempt_restore(context, name, named, dry_run=dry_run, force=force))


def _attempt_restore(
    context: Context, revision: str, paths: set[str] | None, *, dry_run: bool, force: bool
) -> Applied:
    results = ResultBuilder(context)
    history = HistoryWriter(context)
    with context.snapshotter.locked_snapshot() as now:
        # The revision is resolved again under the write lock, which keeps compaction from dropping it.
        target = resolve_revision(context.store, revision)
        planned = MutableTree(context.snapshotter.new_disk_cache())
        if paths is not None:
            view = TreeView(context.store.trees, target.tree)
            paths = {try_resolve_links(view, path, context.layout) for path in paths}
        whole = whole_tree(context.store, target)
        data_paths = set() if whole is None else _omitted_paths(context.store.trees, target.tree, paths or ())
        if whole is not None and data_paths:
            current = context.resources.protector.begin(now.heads)
            applier = _plan_restore(planned, current, whole, paths, data_paths, whole)
        else:
            applier = _plan_restore(planned, now.tree, target.tree, paths, data_paths, whole or target.tree)
        _check_no_conflicts(context, applier.conflicts)

        plan = make_plan(planned)
        set_aside(
            plan,
            {delta.path for delta in plan.deltas if enclosing(delta.path, data_paths)}.union(paths or ()),
            wanted=lambda path: context.store.trees.lookup(whole or target.tree, path),
        )
        if whole is not None:
            _tell_of_saved_data(context.store.trees, whole, data_paths, applier.skipped)
        if not force:
            check_restore(target.heads, now.heads, (delta.path for delta in plan.deltas))
        authorize_plan(
            context.authorizer, results, plan, dry_run=dry_run, check_quota=context.tree.check_quota
        )
        if dry_run:
            return results.applied(plan, applier.skipped, dry_run=True)

        checkpoint: CheckpointRow | None = None

        def take_checkpoint(_: RecordRow | None, after: Snapshot) -> None:
            nonlocal checkpoint
            snapshot = Snapshot(context.snapshotter.mask_unavailable(after.tree), now.heads)
            checkpoint = history.checkpoint(
                snapshot,
                label=None,
                origin=Origin.RESTORE,
                author=context.actor.author,
                source=target.checkpoint,
            )

        step = None
        if plan.actions:
            step = history.write(plan, RecordKind.RESTORE, f"restore {target.name}", also=take_checkpoint)
        else:
            take_checkpoint(None, now)
        return results.applied(plan, applier.skipped, step, checkpoint)


def _omitted_paths(trees: Trees, tree: Entry, paths: Collection[str]) -> set[str]:
    """Return those of some paths that a tree did not save."""
    entries = {path: trees.lookup(tree, path) for path in paths}
    return {path for path, entry in entries.items() if entry is not None and not entry.is_saved}


def _tell_of_saved_data(
    trees: Trees, whole: Entry, data_paths: Collection[str], skipped: dict[str, Reason]
) -> None:
    """Report as kept aside the ignored paths that were not named, but that would come back if they were."""
    for path, reason in skipped.items():
        if reason is not Reason.IGNORED or enclosing(path, data_paths):
            continue
        top = trees.lookup(whole, path)
        if top is not None and any(entry.id for _, entry in flatten(trees, top, path)):
            skipped[path] = Reason.KEPT_ASIDE


def _check_no_conflicts(context: Context, conflicts: dict[str, ConflictKind]) -> None:
    """Raise if there is a conflict. Unless its file is in use, the disk has changed since the snapshot."""
    changed = [path for path, kind in conflicts.items() if kind is not ConflictKind.IN_USE]
    if changed:
        context.snapshotter.invalidate(changed)
        raise race_error(changed[0])
    if conflicts:
        raise conflict_error("restore", conflicts, "Close that program, or name the other paths.")


def _plan_restore(
    planned: MutableTree,
    current: Entry,
    target: Entry,
    paths: Collection[str] | None,
    data_paths: Collection[str],
    whole_target: Entry,
) -> DeltaApplier:
    """Make `planned`, whose snapshot is `current`, match `target` at `paths`, wherever both sides are known.

    All that is kept aside beneath `data_paths` is restored too. `whole_target` is `target` with whatever ignored data
    was saved for it, and has the side files of databases.
    """
    trees = planned.trees
    applier = DeltaApplier(planned)
    named = frozenset((ROOT,) if paths is None else paths)
    deltas: list[Delta] = []
    directories: dict[str, Entry] = {}
    for path in outermost(named):
        now = trees.lookup(current, path)
        then = trees.lookup(target, path)
        if now is not None and not now.is_saved and then is not None and planned.entry(path) is None:
            now = None  # It lies in an ignored directory, but the disk can say that it is not there.
        if now is None and then is None:
            raise NotFoundError("it is neither in that revision nor in the tree.", path=path)
        if then is not None and then.is_saved:
            ancestors = _ancestors_in(trees, target, path)
            directories |= ancestors
            deltas += _replace_files_with(trees, current, ancestors)
        deltas += diff_trees(trees, now, then, path)
        for side in (now, then):
            if side is not None:
                for omitted, exclusion in omissions(trees, side, path):
                    applier.skipped[omitted] = Reason(exclusion)

    # A kept-aside file is restored only if it is named itself, or is in ignored data that is named.
    wanted = []
    for delta in dict.fromkeys(deltas):
        if not delta.is_change:
            continue
        if delta.is_kept_aside and delta.path not in named and not enclosing(delta.path, data_paths):
            applier.skipped[delta.path] = Reason.KEPT_ASIDE
        else:
            wanted.append(delta)
    wanted = _with_whole_databases(planned.source, wanted, named, whole_target, applier.skipped)
    kept_aside = {path for path, reason in applier.skipped.items() if reason is Reason.KEPT_ASIDE}
    applier.apply(
        [delta for delta in wanted if not enclosing(delta.path, kept_aside)], directories=directories
    )

    for path, reason in applier.skipped.items():
        if reason is Reason.CHANGED_SINCE:
            raise race_error(path)
    return applier


def _with_whole_databases(
    disk: DiskCache, deltas: list[Delta], named: Collection[str], target: Entry, skipped: dict[str, Reason]
) -> list[Delta]:
    """Return the deltas with all the files of each SQLite database among them, or none. Update `skipped`."""
    # A database that is named may differ only in its log, so it counts even if it has no delta.
    named_files = [path for name in named if name != ROOT for path in database_files(main_file(name))]
    entries = {path: disk.trees.lookup(target, path) for path in named_files}
    unchanged = [Delta(path, entry, entry) for path, entry in entries.items() if _is_file(entry)]
    databases = find_databases(disk, deltas + unchanged)
    whole = [delta for delta in deltas if main_file(delta.path) not in databases]
    for database in databases:
        own = deltas_to_restore(disk, database, target)
        if own is None:
            skipped[database] = Reason.IN_USE if is_open(disk, database) else Reason.DATABASE
            continue
        whole += own
        for delta in own:
            skipped.pop(delta.path, None)
    return whole


def _is_file(entry: Entry | None) -> bool:
    return entry is not None and entry.kind is Kind.FILE


def _ancestors_in(trees: Trees, tree: Entry, path: str) -> dict[str, Entry]:
    """Return the directories above a path, as a tree has them."""
    ancestors = {}
    for ancestor in self_and_ancestors(parent(path)):
        entry = trees.lookup(tree, ancestor)
        if entry is not None:
            ancestors[ancestor] = entry.shallow()
    return ancestors


def _replace_files_with(trees: Trees, current: Entry, directories: dict[str, Entry]) -> list[Delta]:
    """Return a delta for each of these directories whose path now holds a saved file or link."""
    deltas = []
    for path, directory in directories.items():
        now = trees.lookup(current, path)
        if now is not None and not now.is_directory and now.exclusion in (None, ExclusionReason.KEPT_ASIDE):
            deltas.append(Delta(path, now, directory))
    return deltas
