"""Listing a draft's pending changes, path by path."""

import os

from treehold._objects.diff import diff_trees, omissions
from treehold._objects.entry import Kind
from treehold._paths.names import enclosing, parent
from treehold._results.page import Page
from treehold._results.skipped import Reason, as_skipped
from treehold._results.transactions import PathState, PathStatus
from treehold._transaction.checkout import paths_tied_to_location
from treehold._transaction.merging.markers import marker_conflicts
from treehold._transaction.merging.merge import known_conflicts
from treehold._transaction.merging.merge_trees import is_draft_change
from treehold._transaction.state import TransactionState


def draft_status(state: TransactionState) -> Page[PathStatus]:
    """Return the paths that a draft has changed, without those that the caller's rules hide.

    The page's `skipped` names what the checkout holds, or held, that is no part of the draft. Its `incomplete`
    names what the draft has and the checkout lacks.
    """
    statuses = _changed_paths(state) | _conflicted_paths(state)
    skipped = state.left_out | paths_tied_to_location(state)
    not_checked_out: dict[str, Reason] = {}
    checkout = state.checkout
    if checkout is not None:
        skipped = dict.fromkeys(checkout.row.dropped, Reason.DROPPED) | skipped
        for path, exclusion in omissions(state.context.store.trees, state.row.tree):
            if not enclosing(path, checkout.row.shared):
                not_checked_out[path] = Reason(exclusion)
        not_checked_out |= dict.fromkeys(checkout.row.hidden, Reason.DENIED)

    may_show = state.context.authorizer.may_show
    return Page(
        tuple(statuses[path] for path in sorted(filter(may_show, statuses), key=os.fsencode)),
        skipped=as_skipped({path: reason for path, reason in skipped.items() if may_show(path)}),
        incomplete=as_skipped({path: reason for path, reason in not_checked_out.items() if may_show(path)}),
    )


def _changed_paths(state: TransactionState) -> dict[str, PathStatus]:
    """Return the draft's changes. A directory that was added or removed with its children is not listed."""
    row = state.row
    deltas = list(filter(is_draft_change, diff_trees(state.context.store.trees, row.base, row.tree)))
    parents = {parent(delta.path) for delta in deltas}
    statuses = {}
    for path, before, after in deltas:
        if path in parents and (before is None or after is None):
            continue
        if after is not None:
            statuses[path] = PathStatus(path, after.kind, PathState.DRAFT)
        elif before is not None:
            statuses[path] = PathStatus(path, before.kind, PathState.DELETED)
    return statuses


def _conflicted_paths(state: TransactionState) -> dict[str, PathStatus]:
    trees = state.context.store.trees
    statuses = {}
    marked = marker_conflicts(trees, state.row, state.context.authorizer)
    for conflict in (*marked, *known_conflicts(state)):
        entry = trees.lookup(state.row.tree, conflict.path) or trees.lookup(state.row.base, conflict.path)
        kind = Kind.FILE if entry is None else entry.kind
        statuses[conflict.path] = PathStatus(conflict.path, kind, PathState.CONFLICT, conflict)
    return statuses
