"""Committing a transaction: merge the draft with the parent, and write the difference as one step."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from treehold._disk.disk_cache import DiskCache, race_error
from treehold._errors import Conflict, ConflictError, ConflictKind
from treehold._history.applied import Applied
from treehold._history.result_builder import ResultBuilder
from treehold._history.writing.history_writer import HistoryWriter
from treehold._history.writing.run_mutation import authorize_plan
from treehold._objects.diff import diff_trees, flatten
from treehold._objects.entry import Delta, Entry, Move, is_saved_file, same_entry
from treehold._objects.tree import Trees
from treehold._paths.names import enclosing, outermost
from treehold._plan.apply_delta import DeltaApplier
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan, make_plan
from treehold._policy.authorizer import Authorizer
from treehold._results.hunk import HunkName
from treehold._results.skipped import Reason
from treehold._results.transactions import Strategy
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.checkpoints import CheckpointRow, Origin
from treehold._store.tables.records import RecordKind, RecordRow
from treehold._store.tables.steps import StepRow
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._transaction.committing.deferred_requests import requests_of_commit
from treehold._transaction.committing.merge_steps import merge_steps
from treehold._transaction.committing.partial import with_only_hunks, with_only_paths
from treehold._transaction.merging import transitions
from treehold._transaction.merging.conflicts import public_conflict
from treehold._transaction.merging.markers import marker_conflicts
from treehold._transaction.merging.merge import commit_conflict_error, merge_with_parent
from treehold._transaction.merging.merge_trees import is_draft_change
from treehold._transaction.state import TransactionState
from treehold._transaction.update import valid_moves

_NOT_RACES = (ConflictKind.IN_USE, ConflictKind.STRUCTURAL)
"""The conflicts that writing a clean merge can meet even if the disk has not changed since the snapshot."""


def commit(
    state: TransactionState,
    strategy: Strategy,
    *,
    paths: Collection[str] | None,
    hunks: Sequence[HunkName] | None,
    keep_open: bool,
    dry_run: bool,
) -> Applied:
    """Write a draft's changes, or only some paths or hunks of them, to the workspace.

    Call this inside `state.committing()`, or for a dry run inside `state.locked()`.
    """
    context = state.context
    results = ResultBuilder(context)
    with context.snapshotter.locked_snapshot() as now:
        disk = context.snapshotter.new_disk_cache()
        row = state.row
        if paths is not None:
            row = with_only_paths(disk.trees, row, paths)
        elif hunks is not None:
            row = with_only_hunks(disk.trees, row, hunks, results)
        marked = marker_conflicts(disk.trees, row, context.authorizer)
        if marked:
            raise commit_conflict_error(marked, "The draft is intact. Edit each file, and commit again.")
        parent, merged = merge_with_parent(state, row, now.tree, disk, strategy)
        if merged.conflicts:
            raise _report_conflicts(state, disk, merged.conflicts, dry_run=dry_run)

        planned = MutableTree(disk)
        applier = _plan_commit(planned, context.authorizer, row, parent, merged.tree)
        _check_unobstructed(state, applier.conflicts)
        plan = make_plan(planned)

        authorizer = context.authorizer_for(row.author)
        requests = requests_of_commit(authorizer, plan, row.deferred_requests)
        check_quota = context.tree.check_quota
        authorize_plan(authorizer, results, plan, requests, dry_run=dry_run, check_quota=check_quota)

        skipped = applier.skipped | state.left_out
        if dry_run:
            return results.applied(plan, skipped, dry_run=True)
        step, checkpoint = _write(state, row, plan, now, keep_open=keep_open)
        return results.applied(plan, skipped, step, checkpoint)


def _write(
    state: TransactionState, committed: TransactionRow, plan: Plan, now: Snapshot, *, keep_open: bool
) -> tuple[StepRow | None, CheckpointRow | None]:
    """Write the plan, and update or drop the transaction's row with it. An empty plan makes no step."""
    context = state.context
    history = HistoryWriter(context)
    checkpoint: CheckpointRow | None = None
    is_whole = committed.tree == state.row.tree

    def update_row(sequence: int | None) -> None:
        if keep_open:
            row = transitions.after_commit(state.row, committed, sequence)
            if is_whole and sequence is not None:
                row.committed_through = sequence
            context.store.transactions.save(row)
        else:
            context.store.transactions.drop(state.row)

    def update_row_and_take_checkpoint(record: RecordRow, after: Snapshot) -> None:
        nonlocal checkpoint
        update_row(record.sequence)
        assert record.step is not None
        written = {delta.path for delta in plan.deltas}
        merge_steps(state, record.step, written, after.tree, is_whole=is_whole)
        snapshot = Snapshot(context.snapshotter.mask_unavailable(after.tree), now.heads)
        checkpoint = history.checkpoint(snapshot, committed.label, Origin.TRANSACTION, record.author)

    if not plan.actions:
        plan.source.trees.buffer.flush()
        with context.store.transaction(durable=True):
            update_row(sequence=None)
        return None, None
    label = committed.label or f"commit {committed.name or 'a transaction'}"
    step = history.write(
        plan, RecordKind.COMMIT, label, author=committed.author, also=update_row_and_take_checkpoint
    )
    return step, checkpoint


def _report_conflicts(
    state: TransactionState, disk: DiskCache, conflicts: list[StoredConflict], *, dry_run: bool
) -> ConflictError:
    """Store a merge's conflicts in the row, except in a dry run, and return the error for them.

    They are stored so that a resolution is made against the parent's side as the caller saw it.
    """
    if conflicts[0].kind is ConflictKind.PARENT_CHANGED:
        hint = "Rebase the draft, or commit it with another strategy."
    elif dry_run:
        hint = "Rebase the draft, and resolve each path."
    else:
        hint = "The draft is intact. Resolve each path, and commit again."
        # A standing conflict is replaced only by itself, because it may hold the base of one found elsewhere.
        latest = {
            (conflict.path, conflict.is_standing): conflict for conflict in (*state.row.conflicts, *conflicts)
        }
        state.save(replace(state.row, conflicts=list(latest.values())), disk.trees)
    authorizer = state.context.authorizer
    return commit_conflict_error(
        (public_conflict(disk.trees.objects, authorizer, conflict) for conflict in conflicts), hint
    )


def _check_unobstructed(state: TransactionState, conflicts: dict[str, ConflictKind]) -> None:
    """Raise if the merged tree could not be applied to the disk."""
    changed = [path for path, kind in conflicts.items() if kind not in _NOT_RACES]
    if changed:
        state.context.snapshotter.invalidate(changed)
        raise race_error(changed[0])
    if conflicts:
        hint = "The draft is intact. Clear the way in the parent, and commit again."
        raise commit_conflict_error((Conflict(path, kind) for path, kind in conflicts.items()), hint)


def _plan_commit(
    planned: MutableTree, authorizer: Authorizer, row: TransactionRow, parent: Entry, merged: Entry
) -> DeltaApplier:
    """Make `planned`, whose snapshot is `parent`, match `merged`. What cannot be written is a conflict."""
    trees = planned.trees
    moves = _moves_to_make(trees, row.moves, parent, merged)
    deltas = [delta for delta in diff_trees(trees, parent, merged) if is_draft_change(delta)]
    for delta in deltas:
        if delta.is_change:
            authorizer.check_writable(delta.path)
    deltas = [
        Delta(path, _as_ordinary(before), _as_ordinary(after))
        for path, before, after in _with_moved_paths(trees, deltas, moves, parent, merged)
    ]

    applier = DeltaApplier(planned)
    applier.apply(deltas, applier.possible_moves(moves, deltas))
    for path, reason in applier.skipped.items():
        if reason is Reason.BLOCKED:
            applier.conflicts[path] = ConflictKind.STRUCTURAL
    if not applier.conflicts:
        applier.conflicts |= dict.fromkeys(_stale_paths(planned, deltas, moves), ConflictKind.STALE)
    if not applier.conflicts:
        _make_hard_links(planned, row.hard_links)
    return applier


def _stale_paths(planned: MutableTree, deltas: list[Delta], moves: list[Move]) -> list[str]:
    """Return the paths that did not come out as the merge has them, because the disk has changed meanwhile."""
    destinations = {move.destination for move in moves}
    stale = []
    for path, before, after in deltas:
        if after is not None:
            must_match = after.is_saved
        else:
            # A directory may stay for what is omitted in it, and a move may bring an omitted entry of that name.
            must_match = bool(before and before.id) and not enclosing(path, destinations)
        if must_match and not same_entry(planned.save_entry(path), after):
            stale.append(path)
    return stale


def _moves_to_make(trees: Trees, moves: list[Move], parent: Entry, merged: Entry) -> list[Move]:
    """Return the draft's moves that can be made as renames. None can replace something that is unsaved."""
    moves = valid_moves(trees, moves, parent, merged)
    sources = {move.source for move in moves}

    def is_free(destination: str) -> bool:
        entries = _entries_at(trees, parent, destination)
        return all(entry.is_saved or enclosing(path, sources) for path, entry in entries.items())

    return [move for move in moves if is_free(move.destination)]


def _with_moved_paths(
    trees: Trees, deltas: list[Delta], moves: list[Move], old: Entry, new: Entry
) -> Iterable[Delta]:
    """Return the deltas, and one for every path at either end of a move, which `DeltaApplier` needs."""
    by_path = {delta.path: delta for delta in deltas}
    for end in outermost({end for move in moves for end in move}):
        before = _entries_at(trees, old, end)
        after = _entries_at(trees, new, end)
        by_path |= {path: Delta(path, before.get(path), after.get(path)) for path in before | after}
    return by_path.values()


def _entries_at(trees: Trees, tree: Entry, path: str) -> dict[str, Entry]:
    """Return all that a tree has at and beneath a path."""
    top = trees.lookup(tree, path)
    return {} if top is None else dict(flatten(trees, top, path))


def _as_ordinary(entry: Entry | None) -> Entry | None:
    """Drop a saved entry's exclusion reason. A draft means its change to a kept-aside file like any other."""
    return entry.with_exclusion(None) if entry is not None and entry.id else entry


def _make_hard_links(planned: MutableTree, hard_links: Mapping[str, str]) -> None:
    """Turn the new files that the draft made as hard links into links, where they still equal their originals."""
    for link_path, original_path in hard_links.items():
        link = planned.node(link_path)
        original = planned.node(original_path)
        if link is None or original is None or link.origin is not None or not is_saved_file(link.entry):
            continue
        if same_entry(link.entry, planned.save_entry(original_path)):
            group = original.hard_link_group or [original]
            group.append(link)
            original.hard_link_group = group
            link.hard_link_group = group
