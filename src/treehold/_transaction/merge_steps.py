"""Putting a draft's steps beneath the commit that brings them into the workspace."""

from collections.abc import Set

from treehold._transaction.state import TransactionState


def merge_steps(state: TransactionState, commit: int, paths: Set[str], *, is_whole: bool) -> None:
    """Note which steps a commit holds. Call this in the database transaction that adds the commit's step.

    A step is beneath every commit that writes one of its paths, up to the first that leaves nothing in the draft.
    That one also takes the steps that no commit has had, such as those that were undone.

    Args:
        state: The transaction that is being committed.
        commit: The number of the commit's step.
        paths: The paths that it writes.
        is_whole: Whether it has all the draft's changes.
    """
    history = state.history
    row = history.steps.get(commit)
    assert row is not None
    row.merged = state.row.scope.up_to(history.steps.last_number(), history.records.last_sequence())
    history.steps.save(row)

    merged: set[int] = set()
    for record in history.records.scan(state.row.committed_through, backward=False):
        if record.step is None or record.step in merged:
            continue
        is_left_over = is_whole and not history.steps.commits_of(record.step)
        if is_left_over or any(delta.path in paths for delta in history.records.body(record.sequence).deltas):
            merged.update(step.number for step in history.steps.with_ancestors(record.step))
    history.steps.add_merged(commit, merged)
