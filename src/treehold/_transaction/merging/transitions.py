"""What becomes of a transaction's row in a rebase, a resolution or a partial commit.

These functions return new rows. None of them saves one.
"""

from collections.abc import Collection

from msgspec.structs import replace

from treehold._errors import ConflictKind
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry, is_saved_directory
from treehold._objects.renames import pair_moves
from treehold._objects.tree import TreeBuilder, Trees
from treehold._paths.names import enclosing, is_within, outermost
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._transaction.graft import graft_with_parents
from treehold._transaction.merging.merge_trees import MergeResult
from treehold._transaction.update import valid_moves

_MODE_CONFLICTS = (ConflictKind.BOTH_MODIFIED, ConflictKind.BOTH_CREATED)
"""Between two directories, these kinds of conflict are about the mode alone."""


def rebased(trees: TreeBuilder, row: TransactionRow, parent: Entry, merged: MergeResult) -> TransactionRow:
    """Return the row with `parent` as its base and the merge as its draft.

    Where there is a conflict, the draft keeps its own side, and the conflict becomes a standing one.
    """
    own_sides = {
        conflict.parent_path: trees.lookup(row.tree, conflict.parent_path) for conflict in merged.conflicts
    }
    for conflict in merged.conflicts:
        draft = conflict.draft
        if draft is not None and is_saved_directory(draft) and is_saved_directory(conflict.parent):
            draft = draft.shallow()  # Only the mode is in conflict, so the merged children stay.
        own_sides[conflict.path] = draft
    tree = graft_with_parents(trees, merged.tree, own_sides, model=row.tree)
    standing = [
        replace(conflict, draft_path=conflict.path, base_path=conflict.parent_path, is_standing=True)
        for conflict in merged.conflicts
    ]
    moves = valid_moves(trees, row.moves, parent, tree)
    return replace(row, base=parent, tree=tree, moves=moves, conflicts=standing)


def resolved(
    trees: TreeBuilder, row: TransactionRow, conflict: StoredConflict, chosen: Entry | None
) -> TransactionRow:
    """Return the row with a conflict ended in favour of `chosen`.

    The parent's side, as the conflict has it, becomes the base. So what the parent has done since is still merged.
    """
    parent = conflict.parent
    is_about_mode = (
        is_saved_directory(parent) and is_saved_directory(chosen) and conflict.kind in _MODE_CONFLICTS
    )
    if parent is not None and chosen is not None and is_about_mode:
        parent = parent.shallow()
        chosen = chosen.shallow()

    vacated: dict[str, Entry | None] = {}
    if conflict.draft_path != conflict.path:
        vacated[conflict.draft_path] = None  # The parent renamed the file.
    base = graft_with_parents(trees, row.base, vacated | {conflict.parent_path: parent}, model=row.tree)
    tree = graft_with_parents(trees, row.tree, vacated | {conflict.path: chosen}, model=base)

    moves = row.moves
    if chosen == parent:
        moves = [move for move in moves if not is_within(move.source, conflict.path)]

    def is_ended(other: StoredConflict) -> bool:
        if {other.path, other.base_path} & {conflict.path, conflict.base_path}:
            return True
        return not is_about_mode and is_within(other.path, conflict.path)

    remaining = [other for other in row.conflicts if not is_ended(other)]
    return replace(
        row, base=base, tree=tree, moves=valid_moves(trees, moves, base, tree), conflicts=remaining
    )


def restricted(trees: TreeBuilder, row: TransactionRow, paths: Collection[str]) -> TransactionRow:
    """Return the row with only the draft's changes at `paths`. Naming either end of a move names both."""
    named = _with_related_paths(trees, row, paths)
    in_draft = {path: trees.lookup(row.tree, path) for path in outermost(named)}
    changed = {path: entry for path, entry in in_draft.items() if entry != trees.lookup(row.base, path)}
    return replace(
        row,
        tree=graft_with_parents(trees, row.base, changed, model=row.tree),
        moves=[move for move in row.moves if enclosing(move.source, named)],
        conflicts=[conflict for conflict in row.conflicts if enclosing(conflict.path, named)],
    )


def _with_related_paths(trees: Trees, row: TransactionRow, paths: Collection[str]) -> set[str]:
    """Return these paths, and all that moves and conflicts tie to them, directly or through one another."""
    detected = pair_moves(diff_trees(trees, row.base, row.tree), row.moves)
    groups: list[Collection[str]] = [*row.moves, *detected.items()]
    groups += [conflict.paths for conflict in row.conflicts]
    named = set(paths)

    def overlaps_named(path: str) -> bool:
        return enclosing(path, named) is not None or any(is_within(other, path) for other in named)

    while True:
        count = len(named)
        for group in groups:
            if any(overlaps_named(path) for path in group):
                named.update(group)
        if len(named) == count:
            return named


def after_commit(row: TransactionRow, committed: TransactionRow, sequence: int | None) -> TransactionRow:
    """Return the row of a transaction that stays open after a commit.

    What was committed joins the base. The draft still does not see the parent's own changes.

    Args:
        row: The whole transaction.
        committed: The part of it that was committed.
        sequence: The number of the commit's record, or None if nothing had to be written.
    """
    return replace(
        row,
        base=committed.tree,
        commits=[*row.commits, sequence] if sequence and committed.moves else row.commits,
        moves=[move for move in row.moves if move not in committed.moves],
        conflicts=[conflict for conflict in row.conflicts if conflict not in committed.conflicts],
        deferred_requests=[] if committed.tree == row.tree else row.deferred_requests,
    )
