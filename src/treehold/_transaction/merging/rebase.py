"""Rebasing a draft onto its parent."""

from msgspec.structs import replace

from treehold._results.transactions import Strategy
from treehold._transaction.merging import transitions
from treehold._transaction.merging.markers import with_markers
from treehold._transaction.merging.merge import merge_with_parent
from treehold._transaction.state import TransactionState


def rebase(state: TransactionState, *, markers: bool) -> None:
    """Make the parent the new base, and the merge the new draft. Call this inside `state.locked()`."""
    context = state.context
    with context.snapshotter.locked_snapshot(complete=True) as now:
        disk = context.snapshotter.new_disk_cache()
        parent, merged = merge_with_parent(state, state.row, now.tree, disk, Strategy.MERGE)
        row = transitions.rebased(disk.trees, state.row, parent, merged)
        if markers:
            row = with_markers(row, disk, context.authorizer)
        row = replace(row, heads=now.heads, commits=[], sequence=context.store.records.last_sequence())
        state.save_rebased(row, disk.trees)
