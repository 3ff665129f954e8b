"""Planning an undo: each record is replayed backwards, newest first."""

from collections.abc import Collection, Mapping, Sequence

from treehold._change.draft import Draft
from treehold._change.pairing import Relocation, pair_moves
from treehold._change.replay import Replay
from treehold._change.tracing import is_edit
from treehold._paths.names import enclosing
from treehold._store.entries import Delta, Entry, Kind, Move, same
from treehold._store.objects import CHUNK
from treehold._store.records import Body
from treehold._text.encoding import is_text


def with_moves(paths: Collection[str], bodies: Sequence[Body]) -> set[str]:
    """Naming either end of a rename names both: half of it would drop or double something unsaved."""
    named = set(paths)
    for body in bodies:
        named.update(end for move in body.moves if any(enclosing(end, named) for end in move) for end in move)
    return named


def plan_undo(
    draft: Draft,
    newest_first: Sequence[Body],
    paths: Collection[str] | None,
    excluded: Collection[str],
    moved: Mapping[str, str],
) -> Replay:
    """`moved` says where files have gone since, so that their edits can be taken back there."""
    replay = Replay(draft)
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
            if each.path in moved and is_edit(each) and draft.entry(each.path) is None
            else each
            for each in deltas
        ]
        moves = replay.possible([Move(new, old) for old, new in body.moves], deltas)
        stranded = _lost(body, [Move(old, new) for new, old in moves]) if len(moves) < len(body.moves) else []
        gone = [each for each in lost + stranded if not _is_back(draft, each)]
        moves += _edited_since(draft, deltas, moves)
        directories = {path: before for path, before, _ in body.deltas if before and before.is_directory}
        keep = {*body.brought_in, *(_only_copies(draft, body, gone, moves) if gone else ())}
        replay.apply(
            deltas, moves, keep=keep, directories={p: Entry(e.kind, e.mode) for p, e in directories.items()}
        )
    return replay


def _edited_since(draft: Draft, deltas: list[Delta], moves: list[Move]) -> list[Move]:
    """Files that a record moved, going by their content, and that have changed since. They go back as they are."""
    ends = {end for move in moves for end in move}
    recorded = {delta.path: delta.before for delta in deltas}
    return [
        Move(source, destination)
        for destination, source in pair_moves(deltas).items()
        if not (enclosing(source, ends) or enclosing(destination, ends))
        and draft.source.layout.mount_of(source) == draft.source.layout.mount_of(destination)
        and (current := draft.entry(source)) is not None
        and current.kind is Kind.FILE
        and (then := recorded[source]) is not None
        and then.kind is Kind.FILE
        and not same(current, then)
        and draft.entry(destination) is None
    ]


def _lost(body: Body, moves: Sequence[Move]) -> list[Delta]:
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


def _is_back(draft: Draft, lost: Delta) -> bool:
    current = draft.entry(lost.path)
    return current is not None and current == lost.before


def _only_copies(draft: Draft, body: Body, lost: list[Delta], moves: Sequence[Move]) -> set[str]:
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
        or (could_be_packed and not is_text(draft.trees.objects.read_range(entry.id, 0, CHUNK)))
    }
