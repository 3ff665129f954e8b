"""Detecting renames among deltas, and working out where known moves take a path.

`RenameDetector` is the only code that recognises a rename by content. Diffs reach it through `pair_moves`.
Commits and undo ask it about one file at a time. `_history/follow_renames.py` follows a file across records.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Self

from treehold._objects.blobs import Objects
from treehold._objects.entry import Delta, Entry, Kind, Move, is_saved_file
from treehold._paths.names import enclosing, parent, relocate, split

_MIN_SIMILARITY = 0.5
"""The share of their bytes that two files must have in equal lines to count as similar."""
_MAX_CANDIDATES = 500
"""How many files one file is compared with."""
_MAX_COMPARED_BYTES = 1 << 20
"""A larger file is recognised only by identical content."""

Renames = Callable[[str], str | None]
"""Returns where the moves that treehold knows of took a path, or None if something was moved onto it."""


class Relocation:
    """Where each path ends up after some simultaneous moves, which may be nested.

    Attributes:
        destinations: The destination of each move, by its source.
        sources: The source of each move, by its destination.
    """

    def __init__(self, moves: Iterable[Move]) -> None:
        self.destinations = dict(moves)
        self.sources = {destination: source for source, destination in self.destinations.items()}

    def reversed(self) -> "Relocation":
        """Return the relocation that takes every path back."""
        return Relocation(Move(*ends) for ends in self.sources.items())

    def forward(self, path: str) -> str | None:
        """Return where a path ends up, or None if something else is moved onto it."""
        if not self.destinations:
            return path
        source = enclosing(path, self.destinations)
        if source is None:
            destination = None
            moved = path
        else:
            destination = self.destinations[source]
            moved = relocate(path, source, destination)
        return moved if enclosing(moved, self.sources) == destination else None


def pair_moves(
    deltas: Iterable[Delta], renames: Iterable[Move] = (), *, objects: Objects | None = None
) -> dict[str, str]:
    """Return the source of each path that was moved, by its destination.

    Several identical files are paired in the order of their paths. That is good enough to show in a diff, but
    not to decide which file to edit: use `RenameDetector.destination` for that.

    Args:
        deltas: The changes to search.
        renames: Moves that are known to have happened. They take precedence over content.
        objects: Where to read content, to pair files that are only similar. Without it, nothing is read.
    """
    removed: dict[str, Entry] = {}
    added: dict[str, Entry] = {}
    for path, before, after in deltas:
        if before is not None and after is None:
            removed[path] = before
        elif before is None and after is not None:
            added[path] = after

    sources: dict[str, str] = {}
    relocation = Relocation(renames)
    if relocation.destinations:
        for path in list(removed):
            moved = relocation.forward(path)
            if moved in added and added[moved].kind is removed[path].kind:
                if removed[path].is_saved or path in relocation.destinations:
                    sources[moved] = path
                del added[moved], removed[path]
    if removed and added:
        sources |= RenameDetector(removed, added, objects).pair_all()
    return sources


class RenameDetector:
    """Matches removed entries with added ones: first by identical content, and then by similar content.

    It looks for similar files only if it is given `objects` to read them from. Otherwise it compares only ids.
    """

    def __init__(
        self,
        removed: Mapping[str, Entry],
        added: Mapping[str, Entry],
        objects: Objects | None = None,
        *,
        modified: Collection[str] = (),
    ) -> None:
        """Take the entries to match. A known move may also end at one of the `modified` files."""
        self._removed = removed
        self._added = added
        self._modified = modified
        self._objects = objects
        self._line_counts: dict[bytes, Counter[bytes]] = {}

    @classmethod
    def for_files(cls, deltas: Iterable[Delta], objects: Objects) -> Self:
        """Return a detector for the regular files among some deltas, which also finds similar ones.

        A file counts as removed, or as added, even if a directory or a link has its path on the other side.
        """
        removed: dict[str, Entry] = {}
        added: dict[str, Entry] = {}
        modified: set[str] = set()
        for path, before, after in deltas:
            if after is not None and is_saved_file(after) and (before is None or before.is_saved):
                if is_saved_file(before):
                    modified.add(path)
                else:
                    added[path] = after
            elif before is not None and is_saved_file(before) and (after is None or after.is_saved):
                removed[path] = before
        return cls(removed, added, objects, modified=modified)

    def destination(self, path: str, known_renames: Renames | None = None) -> str | None:
        """Return where a removed file went, or None if it was not renamed or the answer would be a guess."""
        if path not in self._removed:
            return None
        if known_renames is not None:
            renamed = known_renames(path)
            if renamed in self._added or renamed in self._modified:
                return renamed
        return self._certain_pairs.get(path) or self._mutual_best_match(path, *self._unpaired)

    def has_candidates(self, path: str) -> bool:
        """Return whether any added file could be a removed one, even if `destination` cannot choose."""
        if path not in self._removed:
            return False
        entry = self._removed[path]
        _, added = self._unpaired
        if any(other.id == entry.id and entry.size for other in added.values()):
            return True
        return any(score >= _MIN_SIMILARITY for score, _ in self._scores(path, entry, added))

    def pair_all(self) -> dict[str, str]:
        """Return the source of each destination. Identical entries are paired by name, and then in order."""
        sources: dict[str, str] = {}
        for old_paths, new_paths in self._identical_groups:
            if len(old_paths) == len(new_paths) == 1:
                sources[new_paths[0]] = old_paths[0]
            else:
                sources |= _pair_in_order(old_paths, new_paths)
        if self._objects is not None:
            removed = _without(self._removed, set(sources.values()))
            added = _without(self._added, sources)
            for path in removed:
                if match := self._mutual_best_match(path, removed, added):
                    sources[match] = path
        return sources

    @cached_property
    def directory_moves(self) -> set[tuple[str, str]]:
        """The old and the new directory of each file that is not empty and has certainly moved."""
        pairs = self._certain_pairs.items()
        return {(parent(old), parent(new)) for old, new in pairs if self._removed[old].size}

    @cached_property
    def _identical_groups(self) -> list[tuple[list[str], list[str]]]:
        """The removed paths and the added paths of each content that is on both sides."""
        groups: dict[object, tuple[list[str], list[str]]] = {}
        for path, entry in self._removed.items():
            if entry.id:
                groups.setdefault(_content_key(path, entry), ([], []))[0].append(path)
        for path, entry in self._added.items():
            if group := groups.get(_content_key(path, entry)):
                group[1].append(path)
        return [group for group in groups.values() if group[1]]

    @cached_property
    def _certain_pairs(self) -> dict[str, str]:
        """The destination of each removed file whose identical content leaves no room for a guess."""
        pairs = {old[0]: new[0] for old, new in self._identical_groups if len(old) == len(new) == 1}
        directory_moves = {parent(old): parent(new) for old, new in pairs.items()}
        # Of several identical files, each went to the only one with its name, or else where its neighbours went.
        for old_paths, new_paths in self._identical_groups:
            new_by_name = _by_name(new_paths)
            for name, old_namesakes in _by_name(old_paths).items():
                new_namesakes = new_by_name.get(name, [])
                if len(old_namesakes) == len(new_namesakes) == 1:
                    pairs[old_namesakes[0]] = new_namesakes[0]
                    continue
                new_by_directory = {parent(new): new for new in new_namesakes}
                for old in old_namesakes:
                    directory = directory_moves.get(parent(old))
                    if directory in new_by_directory:
                        pairs[old] = new_by_directory[directory]
        return pairs

    @cached_property
    def _unpaired(self) -> tuple[dict[str, Entry], dict[str, Entry]]:
        """The removed entries and the added entries that are in no certain pair."""
        pairs = self._certain_pairs
        return _without(self._removed, pairs), _without(self._added, set(pairs.values()))

    def _mutual_best_match(
        self, path: str, removed: Mapping[str, Entry], added: Mapping[str, Entry]
    ) -> str | None:
        """Return the added file that is most similar to a removed one, if that also holds the other way."""
        match = self._best_match(path, removed[path], added)
        if match is not None and self._best_match(match, added[match], removed) == path:
            return match
        return None

    def _best_match(self, path: str, entry: Entry, candidates: Mapping[str, Entry]) -> str | None:
        """Return the candidate that is most similar to a file, unless it is too different or there is a tie."""
        scores = self._scores(path, entry, candidates)
        if not scores:
            return None
        best_score, best_path = scores[0]
        is_tied = len(scores) > 1 and scores[1][0] == best_score
        return best_path if best_score >= _MIN_SIMILARITY and not is_tied else None

    def _scores(self, path: str, entry: Entry, candidates: Mapping[str, Entry]) -> list[tuple[float, str]]:
        """Return the similarity and the path of each candidate whose size allows a match, best first."""
        if self._objects is None or not is_saved_file(entry) or not 0 < entry.size <= _MAX_COMPARED_BYTES:
            return []
        smallest = entry.size * _MIN_SIMILARITY
        largest = entry.size / _MIN_SIMILARITY
        paths = [
            other_path
            for other_path, other in candidates.items()
            if smallest <= other.size <= largest and is_saved_file(other)
        ]
        # Files with the same name come first, so that the limit does not cut them off.
        name = split(path)[1]
        paths.sort(key=lambda other_path: split(other_path)[1] != name)
        scores = [
            (self._similarity(self._objects, entry, candidates[other_path]), other_path)
            for other_path in paths[:_MAX_CANDIDATES]
        ]
        return sorted(scores, reverse=True)

    def _similarity(self, objects: Objects, one: Entry, other: Entry) -> float:
        """Return the share of the larger file's bytes that are in lines which both files have."""
        for id in (one.id, other.id):
            if id not in self._line_counts:
                self._line_counts[id] = Counter(objects.read(id).splitlines(keepends=True))
        in_one = self._line_counts[one.id]
        in_other = self._line_counts[other.id]
        # Most pairs share few lines, and intersecting the keys is much faster than `Counter.__and__`.
        shared_lines = in_one.keys() & in_other.keys()
        shared_bytes = sum(len(line) * min(in_one[line], in_other[line]) for line in shared_lines)
        return shared_bytes / max(one.size, other.size)


def _content_key(path: str, entry: Entry) -> tuple[Kind, bytes, str | None]:
    # Being empty is no sign of being the same file, unless the name is the same too.
    return entry.kind, entry.id, None if entry.size else split(path)[1]


def _pair_in_order(old_paths: list[str], new_paths: list[str]) -> dict[str, str]:
    """Return a source for as many new paths as possible: one with the same name, or else the first that is left."""
    sources: dict[str, str] = {}
    old_by_name = _by_name(sorted(old_paths, reverse=True))
    unmatched = []
    for path in sorted(new_paths):
        if namesakes := old_by_name.get(split(path)[1]):
            sources[path] = namesakes.pop()
        else:
            unmatched.append(path)
    unused = sorted(path for namesakes in old_by_name.values() for path in namesakes)
    sources.update(zip(unmatched, unused, strict=False))
    return sources


def _by_name(paths: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(split(path)[1], []).append(path)
    return groups


def _without(entries: Mapping[str, Entry], paths: Collection[str]) -> dict[str, Entry]:
    return {path: entry for path, entry in entries.items() if path not in paths}
