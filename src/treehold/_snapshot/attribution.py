"""Deciding which of the open intervals each outside change belongs to.

The disk does not say who wrote a file, so this goes by what the agents have said about their tools. For each path,
the first rule that applies decides:

1. A tool that edits only the files that it names has those files, and no others.
2. If the newest interval is no hooked tool, as with `run`, it has the change.
3. The newest tool whose command names the path has it.
4. The newest tool has it.
5. A background task has it, chosen as by rules 3 and 4. The change is then uncertain.
6. Nobody has it.

A change that is given out by rule 2 or 4 is *overlapping* if another step could have made it too.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from treehold._objects.entry import Delta, Move
from treehold._paths.lookalikes import fold_name
from treehold._paths.names import ROOT, enclosing, parent, self_and_ancestors
from treehold._store.tables.steps import Interval


class Share(NamedTuple):
    """The changes that belong to one interval, or with None to nobody."""

    interval: Interval | None
    deltas: list[Delta]
    is_overlapping: bool = False


def attribute_changes(
    deltas: list[Delta], intervals: Sequence[Interval], find_moves: Callable[[list[Delta]], list[Move]]
) -> list[Share]:
    """Divide changes among the open intervals, which are given oldest first. Nobody's share comes first."""
    if not intervals:
        return [Share(None, deltas)]
    newest = intervals[-1]
    if all(interval.evidence is None for interval in intervals):
        return [Share(newest, deltas, _has_rival(newest, intervals))]
    if len(intervals) == 1 and not _changes_only_named(newest):
        return [Share(newest, deltas)]

    changes = _Changes(deltas, find_moves(deltas))
    candidates = [_Candidate(interval, changes) for interval in intervals]
    shares: dict[tuple[int, bool], Share] = {}
    for delta in deltas:
        owner, is_overlapping = _choose_owner(changes.deciding_path(delta.path), candidates)
        key = (0 if owner is None else owner.number, is_overlapping)
        shares.setdefault(key, Share(owner, [], is_overlapping)).deltas.append(delta)
    return [shares[key] for key in sorted(shares)]


class _Changes:
    """The shape of a set of changes: which paths must stay together, and which directories are new."""

    def __init__(self, deltas: list[Delta], moves: list[Move]) -> None:
        self.added_directories = {
            fold_name(path)
            for path, before, after in deltas
            if before is None and after and after.is_directory
        }
        self._sources = {move.destination: move.source for move in moves}
        self._replaced = {delta.path for delta in deltas if _removes_or_replaces_directory(delta)}

    def deciding_path(self, path: str) -> str:
        """Return the path whose owner also owns this one.

        Undo can reverse neither one end of a rename, nor the removal of a directory without what it held.
        """
        destination = enclosing(path, self._sources)
        if destination is not None:
            path = self._sources[destination]
        for ancestor in list(self_and_ancestors(path)):
            if ancestor in self._replaced:
                path = ancestor
        return path


class _Candidate:
    """An open interval, with the paths that it names. They are folded, as the disk may ignore case."""

    def __init__(self, interval: Interval, changes: _Changes) -> None:
        self.interval = interval
        self._named = set() if interval.evidence is None else set(map(fold_name, interval.evidence.named))
        self._new_directories = self._named & changes.added_directories
        self._new_parents = {
            ancestor for path in self._named for ancestor in self_and_ancestors(parent(path))
        } & (changes.added_directories - {ROOT})

    def names(self, path: str) -> bool:
        """Return whether it names a path, or the path was made along with one that it names.

        To name a directory that stays is not to name its files: `ls src` writes nothing there.
        """
        folded = fold_name(path)
        if folded in self._named or folded in self._new_parents:
            return True
        return enclosing(folded, self._new_directories) is not None


def _choose_owner(path: str, candidates: list[_Candidate]) -> tuple[Interval | None, bool]:
    """Return the interval that a path's change belongs to, and whether the change is overlapping."""
    editors = []
    foreground = []
    background = []
    for candidate in candidates:
        if _changes_only_named(candidate.interval):
            if candidate.names(path):
                editors.append(candidate)
        elif candidate.interval.is_background:
            background.append(candidate)
        else:
            foreground.append(candidate)

    # Some agents report no end for an edit that failed. It must not take over the work of the turn's later commands.
    editors = [editor for editor in editors if not any(_follows(other, editor) for other in foreground)]
    rivals = editors or foreground or background
    if not rivals:
        return None, False
    if rivals[-1].interval.evidence is not None:
        rivals = [candidate for candidate in rivals if candidate.names(path)] or rivals
    owner = rivals[-1].interval
    return owner, _has_rival(owner, [candidate.interval for candidate in rivals])


def _follows(later: _Candidate, earlier: _Candidate) -> bool:
    """Return whether one candidate began after another of the same step."""
    return later.interval.step == earlier.interval.step and later.interval.number > earlier.interval.number


def _has_rival(owner: Interval, intervals: Sequence[Interval]) -> bool:
    return any(other.step != owner.step for other in intervals)


def _changes_only_named(interval: Interval) -> bool:
    return interval.evidence is not None and interval.evidence.changes_only_named


def _removes_or_replaces_directory(delta: Delta) -> bool:
    """Return whether a directory has gone from a path, or has taken the place of something else."""
    _, before, after = delta
    if before is None:
        return False
    return before.is_directory != (after is not None and after.is_directory)
