"""Putting a draft's steps beneath the commit that brings them into the workspace."""

from collections.abc import Set

from treehold._objects.diff import compose_deltas
from treehold._objects.entry import Delta, Entry, same_entry
from treehold._objects.tree import Trees
from treehold._transaction.state import TransactionState


def merge_steps(
    state: TransactionState, commit: int, paths: Set[str], tree: Entry, *, is_whole: bool
) -> None:
    """Note which steps a commit holds. Call this in the database transaction that adds the commit's step.

    A step is beneath every commit that writes one of its paths, up to the first that leaves nothing in the draft.
    That one also takes the steps that no commit has had, such as those that were undone.

    Args:
        state: The transaction that is being committed.
        commit: The number of the commit's step.
        paths: The paths that it writes.
        tree: The workspace after it.
        is_whole: Whether it has all the draft's changes.
    """
    history = state.history
    merged: set[int] = set()
    changes: list[tuple[int, list[Delta]]] = []
    for record in history.records.scan(state.row.committed_through, backward=False):
        if record.step is None:
            continue
        deltas = history.records.body(record.sequence).deltas
        changes.append((record.step, deltas))
        if record.step in merged:
            continue
        is_left_over = is_whole and not history.steps.commits_of(record.step)
        if is_left_over or any(delta.path in paths for delta in deltas):
            merged.update(step.number for step in history.steps.with_ancestors(record.step))
    history.steps.add_merged(commit, merged)

    unwritten = {delta.path for step, deltas in changes if step in merged for delta in deltas} - paths
    if is_whole and unwritten:
        net = compose_deltas(deltas for _, deltas in changes)
        unwritten &= {delta.path for delta in net if _has_parent_version(history.trees, delta, tree)}
    row = history.steps.get(commit)
    assert row is not None
    row.merged = state.row.scope.up_to(history.steps.last_number(), history.records.last_sequence())
    row.withheld = sorted(unwritten)
    history.steps.save(row)


def _has_parent_version(trees: Trees, net: Delta, tree: Entry) -> bool:
    """Return whether the parent's version stands in place of the steps' net change to a path that was not written.

    It does not if the steps cancel each other out there, or if the file has been committed under another name.
    """
    if same_entry(net.before, net.after):
        return False
    return net.after is None or trees.lookup(tree, net.path) is not None
