"""Merging a draft with its parent, and describing the conflicts."""

from collections.abc import Iterable
from enum import StrEnum

from treehold._disk.disk_cache import DiskCache
from treehold._errors import Conflict, ConflictError, ConflictKind
from treehold._history.follow_renames import renames_since
from treehold._objects.blobs import Objects
from treehold._objects.entry import Entry, ExclusionReason, Kind, is_saved_file
from treehold._plan.apply_delta import describe_conflicts
from treehold._policy.authorizer import Authorizer
from treehold._results.file_change import MAX_TEXT_BYTES, ContentSource, Effect, FileChange
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._text.encoding import decode
from treehold._text.merge import with_markers
from treehold._transaction import rows
from treehold._transaction.merge_trees import Merged, merge_trees
from treehold._transaction.state import TransactionState


class Strategy(StrEnum):
    MERGE = "merge"
    FILES = "files"
    STRICT = "strict"


def merged_with(
    draft: TransactionState, row: TransactionRow, now: Entry, disk: DiskCache, strategy: Strategy
) -> tuple[Entry, Merged]:
    """The parent's side, and the merge. The turn must be held."""
    parent = rows.parent_side(row, now, disk)
    if strategy is Strategy.STRICT and (changes := rows.parent_changes(disk.trees, row, parent)):
        return parent, Merged(parent, changes)
    renames = renames_since(draft.context.store, row.sequence, row.commits)
    return parent, merge_trees(disk.trees, row, parent, renames, by_line=strategy is Strategy.MERGE)


def conflicts(draft: TransactionState) -> list[Conflict]:
    """Of those that a commit or a rebase has found, the ones that still stand."""
    context, found = (
        draft.context,
        {path for each in draft.row.conflicts for path in (each.path, each.base_path)},
    )
    if not found:
        return []
    with context.snapshotter.locked_snapshot() as now:
        disk = context.snapshotter.disk_cache()
        conflicts = merged_with(draft, draft.row, now.tree, disk, Strategy.MERGE)[1].conflicts
        return [
            as_conflict(disk.trees.objects, draft.context.authorizer, each)
            for each in conflicts
            if found & {each.path, each.base_path}
        ]


_EXPLANATIONS = {
    ConflictKind.BOTH_MODIFIED: "was changed on both sides",
    ConflictKind.BOTH_CREATED: "was made on both sides, differently",
    ConflictKind.MODIFIED_AND_DELETED: "was changed on one side and deleted on the other",
    ConflictKind.STRUCTURAL: "was removed or replaced on one side, and holds changes on the other",
    ConflictKind.PARENT_CHANGED: "has changed in the parent",
    ConflictKind.IN_USE: "is open for writing in another program",
}


def as_conflict(objects: Objects, authorizer: Authorizer, conflict: StoredConflict) -> Conflict:
    """Kept-aside files have no diffs here either."""
    sides = conflict.base, conflict.draft, conflict.parent
    if not all(map(authorizer.may_read, {*conflict.paths, conflict.base_path})) or any(
        side and not (is_saved_file(side) and side.exclusion is not ExclusionReason.KEPT_ASIDE)
        for side in sides
    ):
        return Conflict(conflict.path, conflict.kind)
    draft_diff, parent_diff = (
        FileChange(
            conflict.path, Kind.FILE, Effect.MODIFIED, None, conflict.base, side, ContentSource(objects)
        ).diff
        for side in sides[1:]
    )
    merged = None
    if conflict.draft and conflict.parent and all(side.size <= MAX_TEXT_BYTES for side in sides if side):
        texts = [each.text for side in sides if (each := decode(objects.read(side.id) if side else b""))]
        merged = with_markers(texts[0], texts[1], texts[2], ("draft", "parent")) if len(texts) == 3 else None
    return Conflict(conflict.path, conflict.kind, parent_diff, draft_diff, merged)


def commit_conflict_error(conflicts: Iterable[Conflict], hint: str) -> ConflictError:
    ordered = sorted(conflicts, key=lambda each: each.path)
    return ConflictError(
        f"cannot commit: {describe_conflicts(ordered, _EXPLANATIONS)}. Nothing was written.",
        ordered,
        hint=hint,
    )
