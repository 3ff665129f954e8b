"""What becomes of a transaction's base and draft in a rebase, a resolution, and a commit of some paths."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from treehold._disk.disk_cache import DiskCache
from treehold._errors import ConflictKind
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Delta, Entry, is_saved_directory
from treehold._objects.renames import pair_moves
from treehold._objects.tree import TreeBuilder, Trees
from treehold._paths.names import enclosing, is_within, outermost
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._transaction.graft import omitted_at, pinned, placed
from treehold._transaction.merge_trees import Merged, is_drafted
from treehold._transaction.update import real_moves

_ABOUT_MODE = (ConflictKind.BOTH_MODIFIED, ConflictKind.BOTH_CREATED)


def parent_side(row: TransactionRow, observed: Entry, disk: DiskCache) -> Entry:
    """The parent's tree, with what the disk holds at the omitted paths that the draft has changed."""
    trees = disk.trees
    deltas = list(_to_compare(trees, row))
    disputed = [Delta(path, each.parent, each.draft) for each in row.conflicts for path in each.paths]
    found = omitted_at(trees, observed, deltas + disputed, disk)
    for path, before, after in deltas:
        # All that a directory holds is in the way of a file, so all of it counts.
        is_replaced = before and before.is_directory and after and not after.is_directory
        if is_replaced and (now := disk.entry(path)) and now.is_directory:
            found = {each: entry for each, entry in found.items() if not is_within(each, path)}
            found[path] = disk.save_entry(path)
    return pinned(trees, observed, found, disk)


def _to_compare(trees: Trees, row: TransactionRow) -> Iterator[Delta]:
    """An omitted entry that has been moved is not compared: not where it was, and not with what it displaced."""
    for path, before, after in filter(is_drafted, diff_trees(trees, row.base, row.tree)):
        if before is not None and not before.is_saved:
            yield Delta(path, before, None)
        elif before is not None and after is not None and not after.is_saved:
            yield from diff_trees(trees, trees.lookup(row.base, path), None, path)
        else:
            yield Delta(path, before, after)
    # A rename displaces all that is there, even what it replaces with the same.
    for _, destination in row.moves:
        yield from diff_trees(trees, trees.lookup(row.base, destination), None, destination)


def parent_changes(trees: Trees, row: TransactionRow, parent: Entry) -> list[StoredConflict]:
    """Each of them is a conflict to a strict commit."""
    return [
        StoredConflict(
            path, ConflictKind.PARENT_CHANGED, before, after, trees.lookup(row.tree, path), path, path, path
        )
        for path, before, after in diff_trees(trees, row.base, parent)
        if Delta(path, before, after).is_change
    ]


def rebased(trees: TreeBuilder, row: TransactionRow, parent: Entry, merged: Merged) -> TransactionRow:
    """Where there is a conflict, the draft keeps its own side."""
    kept = {each.parent_path: trees.lookup(row.tree, each.parent_path) for each in merged.conflicts}
    for each in merged.conflicts:
        is_about_mode = is_saved_directory(each.parent) and is_saved_directory(each.draft)
        kept[each.path] = each.draft.shallow() if each.draft and is_about_mode else each.draft
    tree = placed(trees, merged.tree, kept, row.tree)
    return replace(
        row,
        base=parent,
        tree=tree,
        moves=real_moves(trees, row.moves, parent, tree),
        conflicts=[
            replace(each, draft_path=each.path, base_path=each.parent_path, is_standing=True)
            for each in merged.conflicts
        ],
    )


def resolved(
    trees: TreeBuilder, row: TransactionRow, conflict: StoredConflict, chosen: Entry | None
) -> TransactionRow:
    """The parent's side, as the dispute has it, becomes the base. So what the parent has done since is not lost."""
    seen = conflict.parent
    is_whole_side = not (
        is_saved_directory(seen) and is_saved_directory(chosen) and conflict.kind in _ABOUT_MODE
    )
    if seen and chosen and not is_whole_side:
        seen, chosen = seen.shallow(), chosen.shallow()
    gone: dict[str, Entry | None] = (
        {} if conflict.draft_path == conflict.path else {conflict.draft_path: None}
    )
    base = placed(trees, row.base, gone | {conflict.parent_path: seen}, row.tree)
    tree = placed(trees, row.tree, gone | {conflict.path: chosen}, base)
    moves = [move for move in row.moves if chosen != seen or not is_within(move.source, conflict.path)]
    ended = {conflict.base_path, conflict.path}
    conflicts = [
        each
        for each in row.conflicts
        if not (
            each.path in ended
            or each.base_path in ended
            or (is_whole_side and is_within(each.path, conflict.path))
        )
    ]
    return replace(row, base=base, tree=tree, moves=real_moves(trees, moves, base, tree), conflicts=conflicts)


def restricted(trees: TreeBuilder, row: TransactionRow, paths: Collection[str]) -> TransactionRow:
    """The draft with only its changes at `paths`. Naming either end of a move names both."""
    named, count = set(paths), -1
    found = pair_moves(diff_trees(trees, row.base, row.tree), row.moves).items()
    while count != (count := len(named)):
        for ends in (*row.moves, *found, *(each.paths for each in row.conflicts)):
            if any(enclosing(end, named) or any(is_within(path, end) for path in named) for end in ends):
                named.update(ends)
    entries = {path: trees.lookup(row.tree, path) for path in outermost(named)}
    changed = {path: entry for path, entry in entries.items() if entry != trees.lookup(row.base, path)}
    tree = placed(trees, row.base, changed, row.tree)
    return replace(
        row,
        tree=tree,
        moves=[move for move in row.moves if enclosing(move.source, named)],
        conflicts=[each for each in row.conflicts if enclosing(each.path, named)],
    )


def after_commit(row: TransactionRow, committed: TransactionRow, record: int | None) -> TransactionRow:
    """What was written out is owed no more. The draft still does not see the parent's own changes."""
    return replace(
        row,
        base=committed.tree,
        commits=[*row.commits, record] if record and committed.moves else row.commits,
        moves=[move for move in row.moves if move not in committed.moves],
        conflicts=[each for each in row.conflicts if each not in committed.conflicts],
        deferred_requests=[] if committed.tree == row.tree else row.deferred_requests,
    )
