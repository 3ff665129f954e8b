"""Rebasing a draft, and resolving its conflicts."""

from enum import StrEnum

from msgspec.structs import replace

from treehold._disk.disk_cache import DiskCache
from treehold._edit.text import utf8
from treehold._errors import ConflictKind, InvalidArgumentError, NotFoundError
from treehold._objects.entry import Entry, Kind, is_saved_file
from treehold._objects.tree import TreeBuilder
from treehold._paths.names import is_within
from treehold._policy.requests import Operation
from treehold._store.tables.transactions import StoredConflict
from treehold._text.document import Document
from treehold._transaction import rows
from treehold._transaction.merge import Strategy, merged_with
from treehold._transaction.state import TransactionState


def rebase(draft: TransactionState) -> None:
    context = draft.context
    with context.snapshotter.locked_snapshot(complete=True) as now:
        disk = context.snapshotter.disk_cache()
        row = rows.rebased(
            disk.trees, draft.row, *merged_with(draft, draft.row, now.tree, disk, Strategy.MERGE)
        )
        draft.save(
            replace(row, heads=now.heads, commits=[], sequence=context.store.records.last_sequence()),
            disk.trees,
        )


class Side(StrEnum):
    DRAFT = "draft"
    PARENT = "parent"


def resolve(draft: TransactionState, path: str, choice: Side | str | bytes) -> None:
    """`choice` is a side, or else content."""
    context = draft.context
    with context.snapshotter.locked_snapshot() as now:
        disk = context.snapshotter.disk_cache()
        conflict = _find(draft, path, now.tree, disk)
        context.authorizer.check_writable(conflict.path)
        if not isinstance(choice, Side):
            context.authorizer.raise_if_denied(Operation.WRITE_FILE, conflict.path)
        for source in conflict.paths - {conflict.path}:
            context.authorizer.raise_if_denied(Operation.READ_FILE, source)
        own = disk.trees.lookup(draft.row.tree, conflict.draft_path)
        if isinstance(choice, Side):
            chosen = own if choice is Side.DRAFT else conflict.parent
        else:
            chosen = _with_content(disk.trees, choice, conflict.base, own, conflict.parent)
        draft.save(rows.resolved(disk.trees, draft.row, conflict, chosen), disk.trees)


def _find(draft: TransactionState, path: str, now: Entry, disk: DiskCache) -> StoredConflict:
    """The conflict as the caller was told of it; or else as it is now; or else the path's three sides."""
    row = draft.row
    parent, merged = merged_with(draft, row, now, disk, Strategy.MERGE)
    for conflict in merged.conflicts:
        if path in conflict.paths:
            told = (
                each
                for each in reversed(row.conflicts)
                if (each.paths, each.is_standing) == (conflict.paths, conflict.is_standing)
            )
            return next(told, conflict)
    for conflict in merged.conflicts:
        if is_within(path, conflict.path) or is_within(conflict.path, path):
            raise InvalidArgumentError(
                f"the conflict is at {conflict.path}.", path=path, hint="Resolve that path."
            )
    base, theirs, own = (disk.trees.lookup(tree, path) for tree in (row.base, parent, row.tree))
    if not any(side and side.is_saved for side in (base, theirs, own)):
        raise NotFoundError("it is neither in the draft nor in the parent.", path=path)
    if any(side and not side.is_saved for side in (theirs, own)):
        raise InvalidArgumentError("it is not in conflict.", path=path)
    return StoredConflict(path, ConflictKind.PARENT_CHANGED, base, theirs, own, path, path, path)


def _with_content(
    trees: TreeBuilder, content: str | bytes, base: Entry | None, *sides: Entry | None
) -> Entry:
    """Text takes the encoding and the line endings of the file. A mode that either side has changed is kept."""
    files = [side for side in (*sides, base) if side and is_saved_file(side)]
    if isinstance(content, str):
        document = Document.of(trees.objects.read(files[0].id)) if files and files[0].size else None
        content = utf8(content) if document is None else document.rewritten(content)
    modes = [file.mode for file in files if not base or file.mode != base.mode] + [
        file.mode for file in files
    ]
    return Entry(
        Kind.FILE,
        [*modes, 0o644][0],
        len(content),
        trees.buffer.add(content),
        files[0].exclusion if files else None,
    )
