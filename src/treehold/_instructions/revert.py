"""Undoing the steps of a conversation wherever they are in effect: in open drafts, and in the workspace."""

from treehold._context.context import Context
from treehold._history.applied import Applied
from treehold._transaction.draft_tree import draft_context
from treehold._transaction.state import TransactionState
from treehold._undo.undo import undo_steps


def undo_everywhere(context: Context, numbers: list[int], *, dry_run: bool) -> Applied:
    """Undo some steps, with one undo in each history that has any of them.

    Each undo is tried before the first is made, so that a conflict in one leaves all as they are.
    """
    undos = _steps_by_history(context, numbers)
    if len(undos) > 1 and not dry_run:
        for target, own in undos:
            undo_steps(target, own, dry_run=True)
    results = [undo_steps(target, own, dry_run=dry_run) for target, own in undos]
    return results[0] if len(results) == 1 else _combine(results)


def _steps_by_history(context: Context, numbers: list[int]) -> list[tuple[Context, list[int]]]:
    """Return the histories in which to undo, each with its steps. Those of a discarded draft are in none."""
    store = context.store
    rows = {number: store.steps.get(number) for number in numbers}
    drafted = {number: row.draft for number, row in rows.items() if row is not None and row.draft is not None}
    undos = []
    for transaction in store.transactions.all() if drafted else ():
        scope = transaction.scope
        # A fork that the conversation never worked in is somebody else's to change.
        if scope.draft in drafted.values():
            own = [number for number, draft in drafted.items() if scope.has_step(draft, number)]
            undos.append((draft_context(TransactionState(context, transaction.number)), own))
    in_workspace = [number for number in numbers if number not in drafted or store.steps.commits_of(number)]
    if in_workspace or not undos:
        undos.append((context, in_workspace))
    return undos


def _combine(results: list[Applied]) -> Applied:
    """Return one result with the changes of several. The workspace's, if it has one, is the last."""
    changes = {change.path: change for result in results for change in result}
    reverted = {step.id: step for result in results for step in result.reverted}
    return Applied(
        tuple(changes[path] for path in sorted(changes)),
        kept_aside=tuple(change for result in results for change in result.kept_aside),
        skipped=tuple(dict.fromkeys(item for result in results for item in result.skipped)),
        step=results[-1].step,
        draft_step=next((result.draft_step for result in results if result.draft_step is not None), None),
        reverted=tuple(sorted(reverted.values(), key=lambda step: step.time, reverse=True)),
        notes=tuple(note for result in results for note in result.notes),
        _is_dry_run=results[0]._is_dry_run,
    )
