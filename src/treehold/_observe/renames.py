"""Recognising omitted entries that were renamed, so that undo can rename them back."""

import contextlib

from treehold._fs.protocol import FileSystem
from treehold._paths.names import ROOT, enclosing, is_repository_name, is_within, parent, relocate, split
from treehold._store.entries import Delta, Move


def without_unveiled(deltas: list[Delta], moves: list[Move]) -> list[Delta]:
    """What an omitted directory held is not new just because a rename has brought it into view."""
    omitted = {
        path
        for path, before, _ in deltas
        if before is not None and before.is_directory and not before.is_saved
    }
    unveiled = {
        relocate(path, source, destination)
        for source, destination in moves
        for path in omitted
        if is_within(path, source)
    }
    ends = {move.destination for move in moves}
    if not unveiled:
        return deltas
    return [
        each
        for each in deltas
        if each.before or each.path in ends or not enclosing(parent(each.path), unveiled)
    ]


def find_renames(filesystem: FileSystem, deltas: list[Delta]) -> list[Move]:
    left = {
        before.identity: path
        for path, before, after in deltas
        if before is not None and before.identity and (after is None or after.identity != before.identity)
    }
    if not left:
        return []
    arrived: dict[str, list[str]] = {}
    for path, _, after in deltas:
        if after is not None:
            with contextlib.suppress(OSError):
                arrived.setdefault(after.identity or filesystem.identify(path), []).append(path)
    removed = {path for path, _, after in deltas if after is None}
    added = {path for path, before, _ in deltas if before is None}
    moves: dict[str, str] = {}
    destinations: set[str] = set()
    for identity, source in left.items():
        places = arrived.get(identity, [source])
        if source not in places:
            move = _outermost(Move(source, places[0]), removed, added)
            if moves.get(move.source) == move.destination:
                continue
            if move.source in moves or move.destination in destinations:
                move = Move(source, places[0])
            if not any(is_repository_name(split(end)[1]) for end in move):
                moves[move.source] = move.destination
                destinations.add(move.destination)
    return [Move(*ends) for ends in moves.items()]


def _outermost(move: Move, removed: set[str], added: set[str]) -> Move:
    """An entry that kept its name, in a directory that went while another came, moved with that directory."""
    while True:
        (old_parent, old_name), (new_parent, new_name) = split(move.source), split(move.destination)
        if old_name != new_name or old_parent == ROOT or old_parent not in removed or new_parent not in added:
            return move
        move = Move(old_parent, new_parent)
