"""Committing a transaction to its parent."""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from treehold._disk.disk_cache import DiskCache, race_error
from treehold._errors import Conflict, ConflictError, ConflictKind, NotFoundError
from treehold._history.applied import Applied
from treehold._history.history_writer import HistoryWriter
from treehold._history.mutation import authorize_plan
from treehold._history.result_builder import ResultBuilder
from treehold._objects.diff import diff_trees, flatten
from treehold._objects.entry import Delta, Entry, Move, is_saved_file, same_entry
from treehold._objects.tree import Trees
from treehold._paths.names import enclosing, outermost
from treehold._plan.apply_delta import DeltaApplier
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import make_plan
from treehold._policy.authorizer import Authorizer
from treehold._results.skipped import Reason
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.checkpoints import CheckpointRow, Origin
from treehold._store.tables.records import RecordKind, RecordRow
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._transaction import rows
from treehold._transaction.deferred_requests import requests_of_commit
from treehold._transaction.merge import Strategy, as_conflict, commit_conflict_error, merged_with
from treehold._transaction.merge_trees import is_drafted
from treehold._transaction.state import TransactionState
from treehold._transaction.update import real_moves


def commit(
    draft: TransactionState,
    strategy: Strategy,
    paths: Collection[str] | None,
    *,
    keep_open: bool,
) -> Applied:
    context = draft.context
    with context.snapshotter.locked_snapshot() as now:
        disk, whole = context.snapshotter.disk_cache(), draft.row
        for path in paths or ():
            if not any(disk.trees.lookup(tree, path) for tree in (whole.base, whole.tree)):
                raise NotFoundError("it is neither in the draft nor in its base.", path=path)
        row = whole if paths is None else rows.restricted(disk.trees, whole, paths)
        parent, merged = merged_with(draft, row, now.tree, disk, strategy)
        if merged.conflicts:
            raise _disputed(draft, disk, merged.conflicts)
        planned = MutableTree(disk)
        replay = plan_commit(planned, context.authorizer, row, parent, merged.tree)
        _check_unobstructed(draft, replay.conflicts)
        plan = make_plan(planned)
        authorizer = context.authorizer_for(row.author)
        requests = requests_of_commit(authorizer, plan, row.deferred_requests)
        authorize_plan(
            authorizer,
            ResultBuilder(context),
            plan,
            requests,
            dry_run=False,
            check_quota=HistoryWriter(context).check_quota,
        )
        made: list[CheckpointRow] = []

        def settle(record: RecordRow | None, after: Snapshot) -> None:
            if keep_open:
                context.store.transactions.save(
                    rows.after_commit(whole, row, record.sequence if record else None)
                )
            else:
                context.store.transactions.drop(whole.number)
            if record is not None:
                state = Snapshot(context.snapshotter.mask_unavailable(after.tree), now.heads)
                made.append(
                    HistoryWriter(context).checkpoint(state, row.label, Origin.TRANSACTION, record.author)
                )

        skipped = replay.skipped | draft.left_out
        if not plan.actions:
            disk.trees.buffer.flush()
            with context.store.transaction(durable=True):
                settle(None, now)
            return ResultBuilder(context).planned(plan, skipped)
        label = row.label or f"commit {row.name or 'a transaction'}"
        step = HistoryWriter(context).write(plan, RecordKind.COMMIT, label, author=row.author, also=settle)
        return ResultBuilder(context).planned(plan, skipped, step, made[0])


def _disputed(draft: TransactionState, disk: DiskCache, conflicts: list[StoredConflict]) -> ConflictError:
    """They are noted, so that a resolution is made against the parent's side that the caller saw."""
    if conflicts[0].kind is ConflictKind.PARENT_CHANGED:
        hint = "Rebase the draft, or commit it with another strategy."
    else:
        hint = "The draft is intact. Resolve each path, and commit again."
        # One that stands is replaced only by itself: it may hold the base of one that was found elsewhere.
        found = {(each.path, each.is_standing): each for each in (*draft.row.conflicts, *conflicts)}
        draft.save(replace(draft.row, conflicts=list(found.values())), disk.trees)
    return commit_conflict_error(
        (as_conflict(disk.trees.objects, draft.context.authorizer, each) for each in conflicts), hint
    )


def _check_unobstructed(draft: TransactionState, conflicts: dict[str, ConflictKind]) -> None:
    lasting = (ConflictKind.IN_USE, ConflictKind.STRUCTURAL)
    if changed := [path for path, kind in conflicts.items() if kind not in lasting]:
        draft.context.snapshotter.invalidate(changed)
        raise race_error(changed[0])
    if conflicts:
        hint = "The draft is intact. Clear the way in the parent, and commit again."
        raise commit_conflict_error((Conflict(path, kind) for path, kind in conflicts.items()), hint)


def plan_commit(
    draft: MutableTree, authorizer: Authorizer, row: TransactionRow, parent: Entry, merged: Entry
) -> DeltaApplier:
    """Make `draft`, whose tree is `parent`, match `merged`. Whatever it could not write is among the conflicts."""
    trees, replay = draft.trees, DeltaApplier(draft)
    moves = _renames(trees, row.moves, parent, merged)
    deltas = [each for each in diff_trees(trees, parent, merged) if is_drafted(each)]
    for delta in deltas:
        if delta.is_change:
            authorizer.check_writable(delta.path)
    deltas = [
        Delta(path, *map(_plain, sides))
        for path, *sides in _with_carried(trees, deltas, moves, parent, merged)
    ]
    replay.apply(deltas, replay.possible(moves, deltas))
    for path, reason in replay.skipped.items():
        if reason is Reason.BLOCKED:
            replay.conflicts[path] = ConflictKind.STRUCTURAL
    destinations = {move.destination for move in moves}
    for path, before, after in () if replay.conflicts else deltas:
        if after is not None:
            is_checked = after.is_saved
        else:  # a directory may stay for what is omitted in it, and a move may bring an omitted namesake
            is_checked = bool(before and before.id) and not enclosing(path, destinations)
        if is_checked and not same_entry(draft.save_entry(path), after):
            replay.conflicts[path] = ConflictKind.STALE
    if not replay.conflicts:
        _link(draft, row.hard_links)
    return replay


def _renames(trees: Trees, moves: list[Move], parent: Entry, merged: Entry) -> list[Move]:
    """A directory cannot be renamed onto one that holds something unsaved."""
    moves = real_moves(trees, moves, parent, merged)
    sources = {move.source for move in moves}
    return [
        move
        for move in moves
        if (occupant := trees.lookup(parent, move.destination)) is None
        or all(
            entry.is_saved or enclosing(path, sources)
            for path, entry in flatten(trees, occupant, move.destination)
        )
    ]


def _with_carried(
    trees: Trees, deltas: list[Delta], moves: list[Move], old: Entry, new: Entry
) -> Iterable[Delta]:
    """A replay must be told of all that lies at either end of a move, changed or not."""
    listed = {delta.path: delta for delta in deltas}
    for end in outermost({end for move in moves for end in move}):
        before, after = (
            {} if (top := trees.lookup(tree, end)) is None else dict(flatten(trees, top, end))
            for tree in (old, new)
        )
        listed |= {path: Delta(path, before.get(path), after.get(path)) for path in before | after}
    return listed.values()


def _plain(entry: Entry | None) -> Entry | None:
    """The draft means its change to a kept-aside file as much as any other."""
    return entry.with_exclusion(None) if entry is not None and entry.id else entry


def _link(draft: MutableTree, hard_links: Mapping[str, str]) -> None:
    for path, first in hard_links.items():
        link, node = draft.node(path), draft.node(first)
        if (
            link
            and node
            and link.origin is None
            and is_saved_file(link.entry)
            and same_entry(link.entry, draft.save_entry(first))
        ):
            node.hard_link_group = link.hard_link_group = node.hard_link_group or [node]
            node.hard_link_group.append(link)
