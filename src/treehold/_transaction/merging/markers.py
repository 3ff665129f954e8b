"""Conflict markers in a draft: writing them in place of conflicts, and finding the files that still have them."""

from msgspec.structs import replace

from treehold._disk.disk_cache import DiskCache
from treehold._errors import Conflict, ConflictKind
from treehold._objects.blobs import Objects
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry, is_saved_file
from treehold._objects.tree import Trees
from treehold._policy.authorizer import Authorizer
from treehold._policy.requests import Operation
from treehold._store.tables.transactions import TransactionRow
from treehold._text.encoding import decode
from treehold._text.markers import count_markers, marked_lines, parse_markers
from treehold._text.merge import MAX_MERGE_BYTES
from treehold._transaction.merging import transitions
from treehold._transaction.merging.conflicts import (
    conflict_hunks,
    may_show_conflict,
    may_show_content,
    merge_conflicting_file,
)


def with_markers(row: TransactionRow, disk: DiskCache, authorizer: Authorizer) -> TransactionRow:
    """Return a rebased row in which each conflict between two texts has become markers in the draft's file."""
    for conflict in row.conflicts:
        if not may_show_conflict(authorizer, conflict):
            continue
        if not authorizer.may(Operation.WRITE_FILE, conflict.path):
            continue
        marked = merge_conflicting_file(disk, conflict, marked_lines)
        # The markers in a larger file would not be found again.
        if marked is not None and marked.size <= MAX_MERGE_BYTES:
            row = replace(transitions.resolved(disk.trees, row, conflict, marked), has_had_markers=True)
    return row


def marker_conflicts(trees: Trees, row: TransactionRow, authorizer: Authorizer) -> list[Conflict]:
    """Return a conflict for each file to which the draft has added markers.

    Every changed file is read, because a marked file may have been moved or copied.
    """
    if not row.has_had_markers:
        return []
    deltas = list(diff_trees(trees, row.base, row.tree))
    old_contents = {delta.before.id for delta in deltas if delta.before is not None}
    conflicts = []
    for path, before, after in deltas:
        if after is None or after.id in old_contents:
            continue
        text = _text_of(trees.objects, after)
        if count_markers(text) <= count_markers(_text_of(trees.objects, before)):
            continue
        if may_show_content(authorizer, [path], [after]):
            hunks = conflict_hunks(parse_markers(text) or [])
            conflicts.append(Conflict(path, ConflictKind.MARKERS, merged=text, hunks=hunks))
        else:
            conflicts.append(Conflict(path, ConflictKind.MARKERS))
    return conflicts


def _text_of(objects: Objects, entry: Entry | None) -> str:
    """Return a file's text. It is empty for anything that could not have been merged by line."""
    if entry is None or not is_saved_file(entry) or entry.size > MAX_MERGE_BYTES:
        return ""
    decoded = decode(objects.read(entry.id))
    return "" if decoded is None else decoded.text
