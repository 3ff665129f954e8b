"""Planning an undo: each record is replayed backwards, newest first."""

import contextlib
from collections.abc import Collection, Mapping, Sequence

from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem
from treehold._objects.blobs import CHUNK_SIZE
from treehold._objects.entry import Delta, Entry, Kind, Move, same_entry
from treehold._objects.renames import Relocation, pair_moves
from treehold._paths.names import enclosing
from treehold._plan.apply_delta import DeltaApplier
from treehold._plan.mutable_tree import MutableTree
from treehold._store.tables.records import RecordBody
from treehold._text.encoding import is_text
from treehold._undo.select_steps import Selection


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


def with_moves(paths: Collection[str], bodies: Sequence[RecordBody]) -> set[str]:
    """Naming either end of a rename names both: half of it would drop or double something unsaved."""
    named = set(paths)
    for body in bodies:
        named.update(end for move in body.moves if any(enclosing(end, named) for end in move) for end in move)
    return named


def plan_undo(
    tree: MutableTree,
    newest_first: Sequence[RecordBody],
    paths: Collection[str] | None,
    excluded: Collection[str],
    moved: Mapping[str, str],
) -> DeltaApplier:
    """`moved` says where files have gone since, so that their edits can be taken back there."""
    replay = DeltaApplier(tree)
    # Something that vanished late in a step may have been copied early in it.
    lost = [each for body in newest_first for each in _lost(body, body.moves)]
    for body in newest_first:
        deltas = [
            Delta(path, after, before)
            for path, before, after in body.deltas
            if (paths is None or enclosing(path, paths)) and not (excluded and enclosing(path, excluded))
        ]
        deltas = [
            each._replace(path=moved[each.path])
            if each.path in moved and is_edit(each) and tree.entry(each.path) is None
            else each
            for each in deltas
        ]
        moves = replay.possible([Move(new, old) for old, new in body.moves], deltas)
        stranded = _lost(body, [Move(old, new) for new, old in moves]) if len(moves) < len(body.moves) else []
        gone = [each for each in lost + stranded if not _is_back(tree, each)]
        moves += _edited_since(tree, deltas, moves)
        directories = {path: before for path, before, _ in body.deltas if before and before.is_directory}
        keep = {*body.brought_in, *(_only_copies(tree, body, gone, moves) if gone else ())}
        replay.apply(
            deltas, moves, keep=keep, directories={p: Entry(e.kind, e.mode) for p, e in directories.items()}
        )
    return replay


def _edited_since(tree: MutableTree, deltas: list[Delta], moves: list[Move]) -> list[Move]:
    """Files that a record moved, going by their content, and that have changed since. They go back as they are."""
    ends = {end for move in moves for end in move}
    recorded = {delta.path: delta.before for delta in deltas}
    return [
        Move(source, destination)
        for destination, source in pair_moves(deltas).items()
        if not (enclosing(source, ends) or enclosing(destination, ends))
        and tree.source.layout.mount_of(source) == tree.source.layout.mount_of(destination)
        and (current := tree.entry(source)) is not None
        and current.kind is Kind.FILE
        and (then := recorded[source]) is not None
        and then.kind is Kind.FILE
        and not same_entry(current, then)
        and tree.entry(destination) is None
    ]


def _lost(body: RecordBody, moves: Sequence[Move]) -> list[Delta]:
    """The omitted entries that a record removed or overwrote, and that no rename accounts for."""
    relocation = Relocation(moves)
    arrivals = {delta.path for delta in body.deltas if delta.after is not None}
    renamed = {move.source for move in body.moves}
    lost = []
    for delta in body.deltas:
        path, before, after = delta
        if before is not None and not before.is_saved and before != after:
            moved = relocation.forward(path)
            was_carried = moved != path and moved in arrivals
            if not was_carried and path in renamed:
                lost.append(Delta(path, before, None))
            elif not was_carried and (delta.has_vanished or before.kind is Kind.FILE):
                lost.append(delta)
    return lost


def _is_back(tree: MutableTree, lost: Delta) -> bool:
    current = tree.entry(lost.path)
    return current is not None and current == lost.before


def _only_copies(tree: MutableTree, body: RecordBody, lost: list[Delta], moves: Sequence[Move]) -> set[str]:
    """The added files that could hold what was lost: as a copy, in pieces, or packed."""
    known = {delta.before.id for delta in body.deltas if delta.before is not None}
    carried = {move.source for move in moves}
    added = {
        path: after
        for path, before, after in body.deltas
        if after is not None and after.kind is Kind.FILE and after.size and after.id and after.id not in known
        if (before is None or before.kind is not Kind.FILE) and not enclosing(path, carried)
    }
    vanished = [delta.before for delta in lost if delta.before is not None and delta.has_vanished]
    lengths = {entry.size for entry in vanished if entry.kind is Kind.FILE and entry.size}
    overwritten = {
        path
        for path, before, after in body.deltas
        if before and after and after.id not in known and after.size in lengths
    }
    total = sum(entry.size for entry in added.values())
    if any(entry.is_directory or (entry.kind is Kind.FILE and 0 < entry.size <= total) for entry in vanished):
        return overwritten | set(added)
    sizes = {delta.before.size for delta in lost if delta.before is not None}
    could_be_packed = any(entry.kind is Kind.FILE and entry.size for entry in vanished)
    return overwritten | {
        path
        for path, entry in added.items()
        if entry.size in sizes
        or (could_be_packed and not is_text(tree.trees.objects.read_range(entry.id, 0, CHUNK_SIZE)))
    }
