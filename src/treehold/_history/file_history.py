"""Tracing one file back through history, across its renames, and across deletions that were undone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treehold._objects.diff import compose_deltas
from treehold._objects.entry import Delta, Entry, Move
from treehold._objects.renames import pair_moves
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, Recording, RecordKind, RecordRow

REVERTING_KINDS = (RecordKind.UNDO, RecordKind.REDO, RecordKind.RESTORE)


class FileEdit(NamedTuple):
    """What one record did to a file. If it renamed the file, `before` is what was under the old name."""

    record: RecordRow
    before: Entry | None
    after: Entry | None
    path: str
    """The file's path after the record."""
    old_path: str


def trace_file(store: Store, path: str, before: int | None = None) -> Iterator[FileEdit]:
    """Yield what happened to the file that was at a path before some record, newest first, back to its creation."""
    current: str | None = path
    while current is not None:
        name = current
        current = None
        for record in store.records.at_path(name, beneath=False, before=before):
            body = store.records.body(record.sequence)
            delta = next((delta for delta in body.deltas if delta.path == name), None)
            if delta is None:
                continue
            source = _source_of(store, record, body, delta)
            old = source or delta
            yield FileEdit(record, old.before, delta.after, name, old.path)
            if source is not None:
                current = source.path
                before = record.sequence
                break
            if delta.before is None and delta.after is not None and record.kind not in REVERTING_KINDS:
                return


def _source_of(store: Store, record: RecordRow, body: RecordBody, delta: Delta) -> Delta | None:
    """Return the delta of the path from which a record renamed a file, if it did."""
    if delta.after is None:
        return None
    source = _paired_with(store, record, delta, body.deltas, body.moves)
    if source is not None or delta.before is not None or record.step is None:
        return source
    # One tool of a turn may write the new file, and another remove the old one.
    bodies = [store.records.body(other.sequence) for other in store.records.of_steps([record.step])]
    if len(bodies) == 1:
        return None
    return _paired_with(store, record, delta, compose_deltas(other.deltas for other in bodies), ())


def _paired_with(
    store: Store, record: RecordRow, delta: Delta, deltas: list[Delta], moves: Sequence[Move]
) -> Delta | None:
    removed = {other.path: other for other in deltas if other.after is None and other.before is not None}
    if not removed:
        return None
    # A file that is renamed over another is known only by a real move, or by identical content.
    can_compare = delta.before is None and record.recording == Recording.FULL
    candidates = [*removed.values(), delta._replace(before=None)]
    source = pair_moves(candidates, moves, objects=store.objects if can_compare else None).get(delta.path)
    return None if source is None else removed[source]
