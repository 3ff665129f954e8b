"""Rebasing a draft onto its parent, and resolving its conflicts."""

from msgspec.structs import replace

from treehold._disk.disk_cache import DiskCache
from treehold._errors import ConflictKind, InvalidArgumentError, NotFoundError
from treehold._objects.entry import Entry, Kind, is_saved_file
from treehold._objects.tree import TreeBuilder
from treehold._paths.names import is_within
from treehold._policy.requests import Operation
from treehold._results.transactions import Side, Strategy
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._text.document import Document
from treehold._text.encoding import encode_new
from treehold._transaction import transitions
from treehold._transaction.merge import merge_with_parent
from treehold._transaction.state import TransactionState

_DEFAULT_FILE_MODE = 0o644


def rebase(state: TransactionState) -> None:
    """Make the parent the new base, and the merge the new draft. Call this inside `state.locked()`."""
    context = state.context
    with context.snapshotter.locked_snapshot(complete=True) as now:
        disk = context.snapshotter.new_disk_cache()
        parent, merged = merge_with_parent(state, state.row, now.tree, disk, Strategy.MERGE)
        row = transitions.rebased(disk.trees, state.row, parent, merged)
        row = replace(row, heads=now.heads, commits=[], sequence=context.store.records.last_sequence())
        state.save(row, disk.trees)


def resolve(state: TransactionState, path: str, choice: Side | str | bytes) -> None:
    """End the conflict at a path with one side, or with this content. Call this inside `state.locked()`."""
    context = state.context
    with context.snapshotter.locked_snapshot() as now:
        disk = context.snapshotter.new_disk_cache()
        conflict = _find_conflict(state, path, now.tree, disk)
        context.authorizer.check_writable(conflict.path)
        if not isinstance(choice, Side):
            context.authorizer.raise_if_denied(Operation.WRITE_FILE, conflict.path)
        for old_path in conflict.paths - {conflict.path}:
            context.authorizer.raise_if_denied(Operation.READ_FILE, old_path)

        # The draft may have been edited since the conflict was found.
        draft = disk.trees.lookup(state.row.tree, conflict.draft_path)
        if isinstance(choice, Side):
            chosen = draft if choice is Side.DRAFT else conflict.parent
        else:
            chosen = _file_with_content(disk.trees, choice, conflict.base, draft, conflict.parent)
        state.save(transitions.resolved(disk.trees, state.row, conflict, chosen), disk.trees)


def _find_conflict(state: TransactionState, path: str, snapshot: Entry, disk: DiskCache) -> StoredConflict:
    """Return the conflict at a path. If the path merges cleanly, return its three sides as a conflict."""
    row = state.row
    parent_tree, merged = merge_with_parent(state, row, snapshot, disk, Strategy.MERGE)
    for conflict in merged.conflicts:
        if path in conflict.paths:
            return _as_last_reported(row, conflict)
    for conflict in merged.conflicts:
        if is_within(path, conflict.path) or is_within(conflict.path, path):
            raise InvalidArgumentError(
                f"the conflict is at {conflict.path}.", path=path, hint="Resolve that path."
            )

    base = disk.trees.lookup(row.base, path)
    parent = disk.trees.lookup(parent_tree, path)
    draft = disk.trees.lookup(row.tree, path)
    if not any(side and side.is_saved for side in (base, parent, draft)):
        raise NotFoundError("it is neither in the draft nor in the parent.", path=path)
    if any(side and not side.is_saved for side in (parent, draft)):
        raise InvalidArgumentError("it is not in conflict.", path=path)
    return StoredConflict(
        path,
        ConflictKind.PARENT_CHANGED,
        base,
        parent,
        draft,
        parent_path=path,
        draft_path=path,
        base_path=path,
    )


def _as_last_reported(row: TransactionRow, conflict: StoredConflict) -> StoredConflict:
    """Return a conflict with the sides that the caller was last shown, if it has been reported."""
    for reported in reversed(row.conflicts):
        if reported.paths == conflict.paths and reported.is_standing == conflict.is_standing:
            return reported
    return conflict


def _file_with_content(
    trees: TreeBuilder, content: str | bytes, base: Entry | None, draft: Entry | None, parent: Entry | None
) -> Entry:
    """Return the file that resolves a conflict with this content.

    Text takes the encoding and the line endings of the existing file. A mode that either side changed is kept.
    """
    files = [side for side in (draft, parent, base) if side and is_saved_file(side)]
    model = files[0] if files else Entry(Kind.FILE, _DEFAULT_FILE_MODE)
    if isinstance(content, str):
        document = Document.of(trees.objects.read(model.id)) if model.size else None
        content = encode_new(content) if document is None else document.rewritten(content)
    changed_modes = [file.mode for file in files if base is None or file.mode != base.mode]
    mode = changed_modes[0] if changed_modes else model.mode
    return Entry(Kind.FILE, mode, len(content), trees.buffer.add(content), model.exclusion)
