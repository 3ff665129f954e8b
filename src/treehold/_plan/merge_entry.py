"""The three-way merge of one entry: its content, its mode, and its text line by line.

Two drivers use this rule. `_plan/apply_delta.py` visits only the paths of a recorded change, for undo and
restore. `_transaction/merging/merge_trees.py` compares stored trees, for commit and rebase.
"""

from collections.abc import Callable

from treehold._objects.buffer import WriteBuffer
from treehold._objects.entry import Entry, Kind, same_content
from treehold._text.merge import MAX_MERGE_BYTES, merge_bytes


def merge_mode(base: int | None, ours: int, theirs: int) -> int | None:
    """Return the mode of the side that changed it, or None if both changed it differently."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    return None


def merge_entry(
    buffer: WriteBuffer,
    base: Entry,
    ours: Entry,
    theirs: Entry,
    *,
    by_line: Callable[[], bool],
    save_ours: Callable[[], Entry | None] | None = None,
) -> Entry | None:
    """Return an entry with the changes of both sides, or None if they conflict.

    Args:
        buffer: Where content is read from, and where merged text is added.
        base: The entry that both sides started from. It must be saved.
        ours: The side that is being merged into.
        theirs: The other side. It must be saved, and all three must be of one kind.
        by_line: Returns whether the file may be merged line by line. It is called only if both sides changed its
            content.
        save_ours: Saves our side's content, and returns its entry. It is called only if that content is not
            saved yet and its lines are needed.
    """
    mode = merge_mode(base.mode, ours.mode, theirs.mode)
    if mode is None:
        return None
    if same_content(base, theirs) or same_content(ours, theirs):
        return ours.with_mode(mode)
    if same_content(base, ours):
        return theirs.with_mode(mode)

    if ours.kind is not Kind.FILE or max(base.size, ours.size, theirs.size) > MAX_MERGE_BYTES:
        return None
    if not by_line():
        return None
    if not ours.id and save_ours is not None:
        ours = save_ours() or ours
    if not ours.id or ours.size > MAX_MERGE_BYTES:
        return None
    data = merge_bytes(buffer.read(base.id), buffer.read(ours.id), buffer.read(theirs.id))
    if data is None:
        return None
    return Entry(Kind.FILE, mode, len(data), buffer.add(data), ours.exclusion)
