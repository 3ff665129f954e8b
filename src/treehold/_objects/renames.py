"""Finding the moves in a list of deltas, and composing lists of deltas."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

from treehold._objects.blobs import Objects
from treehold._objects.entry import Delta, Entry, Move, is_saved_file
from treehold._paths.names import enclosing, join, parent, relocate, split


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


_MAX_COMPARED = 500
_MAX_COMPARED_BYTES = 1 << 20
_ALIKE = 0.5

Renames = Callable[[str], str | None]
"""Where renames that treehold knows of took a path."""


class MoveFinder:
    """By a known rename, else by equal content, else by likeness. Where it would have to guess, it finds none."""

    def __init__(self, objects: Objects, deltas: Iterable[Delta], renames: Renames) -> None:
        self._objects = objects
        self._renames = renames
        self._gone: dict[str, Entry] = {}
        self._come: dict[str, Entry] = {}
        self._written: set[str] = set()
        self._lines: dict[bytes, Counter[bytes]] = {}
        for path, before, after in deltas:
            if after is not None and is_saved_file(after) and (before is None or before.is_saved):
                self._written.add(path)
                if not is_saved_file(before):
                    self._come[path] = after
            elif before is not None and is_saved_file(before) and (after is None or after.is_saved):
                self._gone[path] = before

    def destination(self, path: str) -> str | None:
        if path not in self._gone:
            return None
        if (renamed := self._renames(path)) != path and renamed in self._written:
            return renamed
        return self._equal.get(path) or self._alike(path)

    @cached_property
    def _equal(self) -> dict[str, str]:
        groups: dict[object, tuple[list[str], list[str]]] = {}
        for side, entries in enumerate((self._gone, self._come)):
            for path, entry in entries.items():
                # Being empty is no sign of being the same file, unless the name is the same too.
                groups.setdefault(entry.id if entry.size else split(path)[1], ([], []))[side].append(path)
        pairs = {old[0]: new[0] for old, new in groups.values() if len(old) == len(new) == 1}
        # Of several equal files, each went where its neighbours went.
        homes = {parent(old): parent(new) for old, new in pairs.items()}
        for old, new in groups.values():
            names = Counter(split(path)[1] for path in old)
            for directory, name in map(split, old):
                namesakes = [path for path in new if split(path)[1] == name] if names[name] == 1 else []
                place = namesakes[0] if len(namesakes) == 1 else join(homes.get(directory, "\0"), name)
                if place in self._come and self._come[place].id == self._gone[join(directory, name)].id:
                    pairs[join(directory, name)] = place
        return pairs

    def _alike(self, path: str) -> str | None:
        """Each must be the other's best match."""
        taken = set(self._equal.values())
        best = self._best(path, self._gone[path], {p: e for p, e in self._come.items() if p not in taken})
        rivals = {other: entry for other, entry in self._gone.items() if other not in self._equal}
        return best if best and self._best(best, self._come[best], rivals) == path else None

    def _best(self, path: str, entry: Entry, others: dict[str, Entry]) -> str | None:
        if not 0 < entry.size <= _MAX_COMPARED_BYTES:
            return None
        near = [
            other for other, each in others.items() if entry.size * _ALIKE <= each.size <= entry.size / _ALIKE
        ]
        near.sort(key=lambda other: split(other)[1] != split(path)[1])
        scores = sorted((self._likeness(entry, others[other]), other) for other in near[:_MAX_COMPARED])
        is_clear = scores and scores[-1][0] >= _ALIKE and (len(scores) == 1 or scores[-2][0] < scores[-1][0])
        return scores[-1][1] if is_clear else None

    def _likeness(self, one: Entry, other: Entry) -> float:
        """The share of their bytes that is in lines which both have."""
        for id in (one.id, other.id):
            if id not in self._lines:
                self._lines[id] = Counter(self._objects.read(id).splitlines(keepends=True))
        shared = self._lines[one.id] & self._lines[other.id]
        return sum(len(line) * count for line, count in shared.items()) / max(one.size, other.size)
