"""Ending a draft's conflict: with one whole side, with one side of each conflicting part, or with new content."""

from typing import NamedTuple

from msgspec.structs import replace

from treehold._disk.disk_cache import DiskCache
from treehold._errors import ConflictKind, InvalidArgumentError, NotFoundError
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry, is_saved_file, same_entry
from treehold._paths.names import ROOT, is_within, relocate
from treehold._plan.merge_entry import merge_mode
from treehold._policy.authorizer import Authorizer
from treehold._policy.requests import Operation
from treehold._results.transactions import DroppedChange, Resolution, Side, Strategy
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._text.diff import format_hunk
from treehold._text.document import Document
from treehold._text.encoding import decode, encode_new
from treehold._text.markers import parse_markers
from treehold._text.merge import MAX_MERGE_BYTES, Decide, decided_lines, missing_clean_changes
from treehold._transaction.merging import transitions
from treehold._transaction.merging.conflicts import (
    lines_of,
    may_show_content,
    merge_conflicting_file,
    resolving_file,
)
from treehold._transaction.merging.markers import marker_conflicts
from treehold._transaction.merging.merge import merge_with_parent
from treehold._transaction.state import TransactionState


class Preference(NamedTuple):
    """The choice of a side for only the parts of a file that conflict."""

    side: Side


Choice = Side | Preference | str | bytes


def resolve(state: TransactionState, path: str, choice: Choice) -> Resolution:
    """End the conflict at a path. Call this inside `state.locked()`."""
    context = state.context
    with context.snapshotter.locked_snapshot() as now:
        disk = context.snapshotter.new_disk_cache()
        conflict = _find_conflict(state, path, now.tree, disk)
        context.authorizer.check_writable(conflict.path)
        if isinstance(choice, str | bytes):
            context.authorizer.raise_if_denied(Operation.WRITE_FILE, conflict.path)
        for old_path in conflict.paths - {conflict.path}:
            context.authorizer.raise_if_denied(Operation.READ_FILE, old_path)

        # The draft may have been edited since the conflict was found.
        conflict = replace(conflict, draft=disk.trees.lookup(state.row.tree, conflict.draft_path))
        if conflict.kind is ConflictKind.PARENT_CHANGED and isinstance(choice, Preference):
            # Nothing conflicts, so there is nothing to decide.
            return Resolution(conflict.path)
        chosen = _chosen_entry(disk, conflict, choice)
        dropped = _dropped_changes(disk, context.authorizer, conflict, chosen)
        state.save_rebased(transitions.resolved(disk.trees, state.row, conflict, chosen), disk.trees)
        return Resolution(conflict.path, dropped)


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
    kind = ConflictKind.PARENT_CHANGED
    if any(marked.path == path for marked in marker_conflicts(disk.trees, row, state.context.authorizer)):
        # The markers hold the parent's side as it was at the base. What it has done since is still to be merged.
        kind = ConflictKind.MARKERS
        parent = base
    return StoredConflict.at(path, kind, base, parent, draft)


def _as_last_reported(row: TransactionRow, conflict: StoredConflict) -> StoredConflict:
    """Return a conflict with the sides that the caller was last shown, if it has been reported."""
    for reported in reversed(row.conflicts):
        if reported.paths == conflict.paths and reported.is_standing == conflict.is_standing:
            return reported
    return conflict


def _chosen_entry(disk: DiskCache, conflict: StoredConflict, choice: Choice) -> Entry | None:
    """Return what is to be at the path of a conflict."""
    if not isinstance(choice, Side | Preference):
        return _file_with_content(disk, conflict, choice)
    side = choice.side if isinstance(choice, Preference) else choice
    if conflict.kind is ConflictKind.MARKERS and choice is not Side.PARENT:
        decided = _without_markers(disk, conflict.draft, side)
        if decided is None:
            raise InvalidArgumentError(
                "its conflict markers do not say clearly where each side begins and ends.",
                path=conflict.path,
                hint="Edit the file, and remove them.",
            )
        return decided

    whole = conflict.draft if side is Side.DRAFT else conflict.parent
    if isinstance(choice, Side) or whole is None:
        return whole
    merged = merge_conflicting_file(disk, conflict, _taking(side))
    if conflict.draft is None or conflict.parent is None:
        return whole
    if not (is_saved_file(conflict.draft) and is_saved_file(conflict.parent)):
        return whole
    base_mode = None if conflict.base is None else conflict.base.mode
    mode = merge_mode(base_mode, conflict.draft.mode, conflict.parent.mode)
    return (merged or whole).with_mode(whole.mode if mode is None else mode)


def _taking(side: Side) -> Decide:
    return lambda part: part.ours if side is Side.DRAFT else part.theirs


def _without_markers(disk: DiskCache, marked: Entry | None, side: Side) -> Entry | None:
    """Return a file with one side of each conflict that is marked in it, or None if the markers are unclear."""
    decoded = None if marked is None else decode(disk.trees.objects.read(marked.id))
    stretches = None if decoded is None else parse_markers(decoded.exact)
    if decoded is None or stretches is None:
        return None
    data = decoded.encode("".join(decided_lines(stretches, _taking(side))))
    return resolving_file(disk, data, None, [marked])


def _file_with_content(disk: DiskCache, conflict: StoredConflict, content: str | bytes) -> Entry:
    """Return the file that has this content. Text takes the encoding and the line endings of the existing file."""
    sides = [conflict.draft, conflict.parent]
    if isinstance(content, str):
        model = next((side for side in (*sides, conflict.base) if side and is_saved_file(side)), None)
        document = Document.of(disk.trees.objects.read(model.id)) if model and model.size else None
        content = encode_new(content) if document is None else document.rewritten(content)
    return resolving_file(disk, content, conflict.base, sides)


def _dropped_changes(
    disk: DiskCache, authorizer: Authorizer, conflict: StoredConflict, chosen: Entry | None
) -> tuple[DroppedChange, ...]:
    """Return the changes at a path that would have merged cleanly, and that `chosen` lacks."""
    if conflict.kind is not ConflictKind.PARENT_CHANGED:
        return _dropped_from_file(disk, authorizer, conflict, chosen)
    # Nothing conflicts, so every change at the path or beneath it is a clean one.
    sides = (conflict.base, conflict.draft, conflict.parent, chosen)
    paths = {
        delta.path
        for side in (conflict.draft, conflict.parent)
        for delta in diff_trees(disk.trees, conflict.base, side, conflict.path)
        if delta.is_change
    }
    dropped: list[DroppedChange] = []
    for path in sorted(paths):
        inner_path = relocate(path, conflict.path, ROOT)
        base, draft, parent, kept = (side and disk.trees.lookup(side, inner_path) for side in sides)
        inner = StoredConflict.at(path, conflict.kind, base, parent, draft)
        changes = _dropped_from_entry(disk, authorizer, inner, kept)
        is_shown = authorizer.may_show(path)
        dropped += [
            change if is_shown else DroppedChange(conflict.path, change.side, None, None)
            for change in changes
        ]
    return tuple(dropped)


def _dropped_from_entry(
    disk: DiskCache, authorizer: Authorizer, conflict: StoredConflict, chosen: Entry | None
) -> tuple[DroppedChange, ...]:
    """Return what `chosen` lacks of the changes to an entry that is in no conflict: by line, or else whole."""
    base = conflict.base
    versions = (base, conflict.draft, conflict.parent, chosen)
    is_text = None not in versions and lines_of(disk.trees.objects, versions, MAX_MERGE_BYTES) is not None
    if is_text and disk.coverage.merges_by_line(conflict.path):
        return _dropped_from_file(disk, authorizer, conflict, chosen)

    def differ(one: Entry | None, other: Entry | None) -> bool:
        return not same_entry(one and one.shallow(), other and other.shallow())

    return tuple(
        DroppedChange(conflict.path, side, None, None)
        for side, entry in ((Side.DRAFT, conflict.draft), (Side.PARENT, conflict.parent))
        if differ(base, entry) and differ(entry, chosen)
    )


def _dropped_from_file(
    disk: DiskCache, authorizer: Authorizer, conflict: StoredConflict, chosen: Entry | None
) -> tuple[DroppedChange, ...]:
    """Return the changes to a file's lines and mode that would have merged cleanly, and that `chosen` lacks."""
    base, draft, parent = conflict.base, conflict.draft, conflict.parent
    if conflict.kind is ConflictKind.MARKERS:
        # With the parent's side of each marked part, the file differs from the base by the draft's clean changes.
        draft = _without_markers(disk, draft, Side.PARENT)
    if base is None or draft is None or parent is None or chosen is None:
        return ()
    if not all(is_saved_file(entry) for entry in (base, draft, parent, chosen)):
        return ()

    dropped = []
    mode = merge_mode(base.mode, draft.mode, parent.mode)
    if mode is not None and mode != chosen.mode:
        side = Side.DRAFT if mode == draft.mode else Side.PARENT
        dropped.append(
            DroppedChange(conflict.path, side, None, f"old mode {base.mode:o}\nnew mode {mode:o}\n")
        )
    versions = lines_of(disk.trees.objects, (base, draft, parent, chosen), MAX_MERGE_BYTES)
    if versions is None or not disk.coverage.merges_by_line(conflict.path):
        return tuple(dropped)

    may_show = may_show_content(authorizer, {*conflict.paths, conflict.base_path}, (base, draft, parent))
    base_lines, draft_lines, parent_lines, _ = versions
    for is_ours, block in missing_clean_changes(*versions):
        side, lines = (Side.DRAFT, draft_lines) if is_ours else (Side.PARENT, parent_lines)
        diff = format_hunk([block], base_lines, lines, extent=block) if may_show else None
        dropped.append(DroppedChange(conflict.path, side, block.new_start + 1, diff))
    return tuple(dropped)
