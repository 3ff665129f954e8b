"""Finding where a file has gone since a record changed it."""

import contextlib

from treehold._change.pairing import pair_moves
from treehold._change.selection import Selection
from treehold._fs.protocol import FileSystem
from treehold._observe.capture import stat_or_none
from treehold._store.entries import Delta, Kind
from treehold._store.store import Store


def is_edit(delta: Delta) -> bool:
    return delta.is_change and all(
        side is not None and side.kind is Kind.FILE for side in (delta.before, delta.after)
    )


def missing_files(filesystem: FileSystem, selection: Selection) -> dict[str, int]:
    """The files that the selection edited and that are no longer there, each with the last record that did."""
    edited = {
        delta.path: record.sequence
        for record, body in reversed(list(zip(selection.records, selection.bodies, strict=True)))
        for delta in body.deltas
        if is_edit(delta)
    }
    missing = {}
    for path, sequence in edited.items():
        with contextlib.suppress(OSError):
            if stat_or_none(filesystem, path) is None:
                missing[path] = sequence
    return missing


def trace(store: Store, missing: dict[str, int]) -> dict[str, str]:
    """Where later records moved those files to."""
    places = {path: path for path in missing}
    for record in store.records.scan(min(missing.values()), backward=False) if missing else ():
        destinations = {
            source: destination
            for destination, source in pair_moves(*store.records.body(record.sequence)[:2]).items()
        }
        for path, place in places.items():
            if record.sequence > missing[path]:
                places[path] = destinations.get(place, place)
    return {path: place for path, place in places.items() if place != path}
