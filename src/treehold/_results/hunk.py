"""`Hunk`: the part of a change that can be taken back by itself."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from treehold._errors import InvalidArgumentError
from treehold._objects.blobs import object_id
from treehold._objects.entry import Entry
from treehold._plain_data import PlainData
from treehold._text.diff import Block, format_hunk, group_blocks, hunk_extent
from treehold._text.partial import LineChanges

_KEY_LENGTH = 10
_ID = re.compile(rf"([0-9a-f]{{{_KEY_LENGTH}}})(?:-([0-9]{{1,12}})-([0-9]{{1,12}}))?")


@dataclass(frozen=True)
class Hunk(PlainData):
    """Some changed lines of a file with their context, as in git, or else the whole of one path's change.

    Its `str` is its id.
    """

    id: str
    """What `undo(hunks=...)` takes. It depends only on the path and the two versions, so any process can use it."""
    path: str
    """The path after the change."""
    old_start: int
    """The number of its first line in the old version, from 1. If it has no line there, that of the line before."""
    old_lines: int
    """How many lines it spans in the old version, with the context."""
    new_start: int
    """The same as `old_start`, for the new version."""
    new_lines: int
    """How many lines it spans in the new version."""
    text: str
    """Its part of the diff, from the `@@` line on. It is empty if the change has no text diff."""
    _split: Callable[[], tuple["Hunk", ...]] | None = field(default=None, repr=False, compare=False)

    def split(self) -> tuple["Hunk", ...]:
        """Return a hunk for each run of changed lines in this one. If it has only one, return itself."""
        return (self,) if self._split is None else self._split()

    def __str__(self) -> str:
        return self.id


class HunkName(NamedTuple):
    """What a hunk's id says."""

    key: str
    """That of the path's change."""
    starts: range | None
    """Where the hunk's blocks start in the old version, or None if it is the whole change."""


def change_key(path: str, before: Entry | None, after: Entry | None) -> str:
    """Return the start of the ids of one change's hunks."""
    sides = [b"" if entry is None else entry.kind.encode() + entry.id for entry in (before, after)]
    return object_id(b"\0".join([os.fsencode(path), *sides])).hex()[:_KEY_LENGTH]


def parse_hunk_id(hunk: "str | Hunk") -> HunkName:
    """Return what an id says, or raise `InvalidArgumentError`."""
    match = _ID.fullmatch(str(hunk)) if isinstance(hunk, str | Hunk) else None
    if match is None:
        raise InvalidArgumentError(
            f"{hunk!r} is not the id of a hunk.", hint="A change's `hunks` have the ids."
        )
    return HunkName(match[1], None if match[2] is None else range(int(match[2]), int(match[3]) + 1))


def whole_hunk(key: str, path: str, diff: str) -> Hunk:
    """Return the one hunk of a change that cannot be divided, given its diff with the header, if it has one."""
    ranges = re.findall(r"^@@ -([0-9]+)(?:,([0-9]+))? \+([0-9]+)(?:,([0-9]+))? @@$", diff, re.M)
    if not ranges:
        return Hunk(key, path, 0, 0, 0, 0, "")
    old_start, _, new_start, _ = map(int, (number or 1 for number in ranges[0]))
    last_old, old_count, last_new, new_count = map(int, (number or 1 for number in ranges[-1]))
    old_lines = last_old + old_count - old_start
    new_lines = last_new + new_count - new_start
    return Hunk(key, path, old_start, old_lines, new_start, new_lines, diff[diff.index("\n@@ ") + 1 :])


def line_hunks(key: str, path: str, changes: LineChanges) -> tuple[Hunk, ...]:
    """Return the hunks of a text file whose lines have changed."""
    return tuple(
        _hunk_of(key, path, changes, group, 0, len(changes.old_lines))
        for group in group_blocks(changes.blocks)
    )


def _hunk_of(
    key: str, path: str, changes: LineChanges, group: Sequence[Block], unchanged_from: int, unchanged_to: int
) -> Hunk:
    def split() -> tuple[Hunk, ...]:
        # A piece's context ends where the next block begins.
        ends = [unchanged_from, *(block.old_end for block in group)]
        starts = [*(block.old_start for block in group), unchanged_to]
        return tuple(
            _hunk_of(key, path, changes, [block], ends[index], starts[index + 1])
            for index, block in enumerate(group)
        )

    extent = hunk_extent(group, unchanged_from, unchanged_to)
    old_lines = extent.old_end - extent.old_start
    new_lines = extent.new_end - extent.new_start
    return Hunk(
        id=f"{key}-{group[0].old_start}-{group[-1].old_start}",
        path=path,
        old_start=extent.old_start + bool(old_lines),
        old_lines=old_lines,
        new_start=extent.new_start + bool(new_lines),
        new_lines=new_lines,
        text=format_hunk(group, changes.old_lines, changes.new_lines, extent),
        _split=split if len(group) > 1 else None,
    )
