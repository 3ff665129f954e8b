"""Finding the moves in a list of deltas, and composing lists of deltas."""

from collections.abc import Iterable

from treehold._paths.names import enclosing, relocate, split
from treehold._store.entries import Delta, Entry, Move


class Relocation:
    """Where each path ends up after some moves, which may be nested."""

    def __init__(self, moves: Iterable[Move]) -> None:
        self.destinations = dict(moves)
        self.sources = {destination: source for source, destination in self.destinations.items()}

    def reversed(self) -> "Relocation":
        return Relocation(Move(*ends) for ends in self.sources.items())

    def forward(self, path: str) -> str | None:
        """None if something else is moved onto it."""
        if not self.destinations:
            return path
        source = enclosing(path, self.destinations)
        destination = None if source is None else self.destinations[source]
        moved = path if source is None or destination is None else relocate(path, source, destination)
        return moved if enclosing(moved, self.sources) == destination else None


def pair_moves(deltas: Iterable[Delta], renames: Iterable[Move] = ()) -> dict[str, str]:
    """The source of each path that was moved: by a known rename, or else because its content is the same."""
    gone: dict[str, Entry] = {}
    come: dict[str, Entry] = {}
    for path, before, after in deltas:
        if before is not None and after is None:
            gone[path] = before
        elif before is None and after is not None:
            come[path] = after
    sources: dict[str, str] = {}
    relocation = Relocation(renames)
    for path in list(gone) if relocation.destinations else ():
        moved = relocation.forward(path)
        if moved in come and come[moved].kind is gone[path].kind:
            if gone[path].is_saved or path in relocation.destinations:
                sources[moved] = path
            del come[moved], gone[path]
    for by_name in (True, False):
        waiting: dict[object, list[str]] = {}
        for path in sorted(gone, reverse=True):
            waiting.setdefault(_likeness(path, gone[path], by_name), []).append(path)
        waiting.pop(None, None)
        for path in sorted(come) if waiting else ():
            if candidates := waiting.get(_likeness(path, come[path], by_name)):
                sources[path] = candidates.pop()
                del come[path], gone[sources[path]]
    return sources


def _likeness(path: str, entry: Entry, by_name: bool) -> object:
    # Being empty is no sign of being the same file, unless the name is the same too.
    if not entry.id or not (by_name or entry.size):
        return None
    return entry.kind, entry.id, split(path)[1] if by_name else None


def compose(oldest_first: Iterable[list[Delta]]) -> list[Delta]:
    """Each path from the first time it was touched to the last."""
    net: dict[str, Delta] = {}
    for deltas in oldest_first:
        for delta in deltas:
            earlier = net.get(delta.path)
            net[delta.path] = delta if earlier is None else Delta(delta.path, earlier.before, delta.after)
    return list(net.values())
