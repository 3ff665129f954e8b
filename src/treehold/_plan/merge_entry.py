"""The three-way merge of one entry."""

from treehold._objects.buffer import WriteBuffer
from treehold._objects.entry import Entry, Kind
from treehold._text.merge import MAX_MERGE_BYTES, merge_bytes


def merge_text(buffer: WriteBuffer, base: Entry, ours: Entry, theirs: Entry) -> Entry | None:
    """Three saved files, merged by line, with our mode. None if that cannot be done."""
    if max(base.size, ours.size, theirs.size) > MAX_MERGE_BYTES:
        return None
    data = merge_bytes(*(buffer.read(side.id) for side in (base, ours, theirs)))
    return None if data is None else Entry(Kind.FILE, ours.mode, len(data), buffer.add(data), ours.exclusion)
