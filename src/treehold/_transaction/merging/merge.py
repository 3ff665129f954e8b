"""Merging a draft with its parent by a strategy, and describing the conflicts to the caller."""

import functools
from collections.abc import Iterable

from treehold._disk.disk_cache import DiskCache
from treehold._errors import Conflict, ConflictError, ConflictKind
from treehold._history.follow_renames import RenameHistory
from treehold._objects.entry import Entry
from treehold._plan.apply_delta import describe_conflicts
from treehold._results.transactions import Strategy
from treehold._store.tables.transactions import TransactionRow
from treehold._transaction.merging.conflicts import public_conflict
from treehold._transaction.merging.merge_trees import MergeResult, merge_trees
from treehold._transaction.merging.parent_side import parent_changes, parent_side
from treehold._transaction.state import TransactionState

_EXPLANATIONS = {
    ConflictKind.BOTH_MODIFIED: "was changed on both sides",
    ConflictKind.BOTH_CREATED: "was made on both sides, differently",
    ConflictKind.MODIFIED_AND_DELETED: "was changed on one side and deleted on the other",
    ConflictKind.STRUCTURAL: "was removed or replaced on one side, and holds changes on the other",
    ConflictKind.PARENT_CHANGED: "has changed in the parent",
    ConflictKind.MARKERS: "still has conflict markers",
    ConflictKind.IN_USE: "is open for writing in another program",
}


def merge_with_parent(
    state: TransactionState, row: TransactionRow, snapshot: Entry, disk: DiskCache, strategy: Strategy
) -> tuple[Entry, MergeResult]:
    """Return the parent's tree, and the result of merging `row` into it. The write lock must be held.

    The parent's tree is `snapshot`, together with the omitted entries that the merge has to compare.
    """
    parent = parent_side(row, snapshot, disk)
    if strategy is Strategy.STRICT:
        conflicts = parent_changes(disk.trees, row, parent)
        if conflicts:
            return parent, MergeResult(parent, conflicts)
    history = RenameHistory(state.context.store, by_content=False)
    # The moves that this transaction has committed itself are already in its base.
    parent_renames = functools.partial(history.follow, after=row.sequence, without=frozenset(row.commits))

    def by_line(path: str) -> bool:
        return strategy is Strategy.MERGE and disk.coverage.merges_by_line(path)

    return parent, merge_trees(disk.trees, row, parent, parent_renames, by_line=by_line)


def known_conflicts(state: TransactionState) -> list[Conflict]:
    """Return the conflicts that a commit or a rebase has found, and that a merge would still have."""
    context = state.context
    known_paths = {path for conflict in state.row.conflicts for path in (conflict.path, conflict.base_path)}
    if not known_paths:
        return []
    with context.snapshotter.locked_snapshot() as now:
        disk = context.snapshotter.new_disk_cache()
        _, merged = merge_with_parent(state, state.row, now.tree, disk, Strategy.MERGE)
        return [
            public_conflict(disk.trees.objects, context.authorizer, conflict)
            for conflict in merged.conflicts
            if conflict.path in known_paths or conflict.base_path in known_paths
        ]


def commit_conflict_error(conflicts: Iterable[Conflict], hint: str) -> ConflictError:
    """Return the error for a commit that met conflicts."""
    ordered = sorted(conflicts, key=lambda conflict: conflict.path)
    return ConflictError(
        f"cannot commit: {describe_conflicts(ordered, _EXPLANATIONS)}. Nothing was written.",
        ordered,
        hint=hint,
    )
