"""Finding the hunks that a caller has named among some changes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from treehold._errors import NotFoundError
from treehold._results.changeset import ChangeSet
from treehold._results.file_change import FileChange, sides_of
from treehold._results.hunk import Hunk, HunkName, change_key, parse_hunk_id


class FoundHunk(NamedTuple):
    """A hunk, as a part of its change."""

    change: FileChange
    key: str
    starts: list[int] | None
    """Where its blocks start in the old version, or None if it is the whole change."""


def parse_hunks(hunks: str | Hunk | Iterable[str | Hunk]) -> list[HunkName]:
    """Return what the caller's ids say."""
    listed = hunks if isinstance(hunks, Iterable) and not isinstance(hunks, str) else [hunks]
    return [parse_hunk_id(hunk) for hunk in listed]


def find_hunks(
    changes: ChangeSet, names: Iterable[HunkName], *, owner: str, hint: str
) -> Iterator[FoundHunk]:
    """Yield each named hunk, or raise a `NotFoundError` that says, with a hint, that `owner` has no such hunk."""
    by_key = {
        change_key(change.path, *sides_of(change)): change for change in (*changes, *changes.kept_aside)
    }
    for key, starts in names:
        change = by_key.get(key)
        found = None if change is None or starts is None else _block_starts(change, starts)
        if change is None or not change.hunks or found == []:
            id = key if starts is None else f"{key}-{starts.start}-{starts.stop - 1}"
            raise NotFoundError(f"{owner} has no hunk {id}.", hint=hint)
        yield FoundHunk(change, key, found)


def _block_starts(change: FileChange, starts: range) -> list[int]:
    """Return where those of a change's blocks start that lie in a range, if the range begins and ends with one."""
    pieces = (parse_hunk_id(piece).starts for hunk in change.hunks for piece in hunk.split())
    found = [piece.start for piece in pieces if piece is not None and piece.start in starts]
    return found if found and (found[0], found[-1]) == (starts.start, starts.stop - 1) else []
