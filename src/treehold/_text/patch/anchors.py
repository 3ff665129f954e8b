"""Finding the lines that an envelope's `@@` anchors can mean, and the blocks that those lines open."""

import bisect
import re
from typing import NamedTuple

from treehold._errors import NoMatchError
from treehold._text.patch.blocks import DEFINITION, block_end, is_code
from treehold._text.patch.line_index import without_typography

_MAX_READINGS = 1000
_MIN_TRUNCATED_LENGTH = 40
"""`diff -p` cuts the line that it puts after `@@` to this length, and git to twice that, even inside a word."""


class Reading(NamedTuple):
    """One place that a hunk's anchors can mean."""

    line: int
    """The index of the line that holds the last anchor."""
    end: int | None
    """The hunk must start before this index. None if no anchor opens a block."""
    is_exact: bool = True
    """Whether the anchors were found without forgiving punctuation."""
    is_doubtful: bool = False
    """Whether another line fits an anchor better. Such a reading can make a hunk ambiguous, but not place it."""


def find_readings(lines: list[str], anchors: list[str], path: str, number: int) -> list[Reading]:
    """Return the readings of the anchors of hunk `number`, in order. Each anchor is within the one before.

    Raises:
        NoMatchError: An anchor is not there.
    """
    readings = [Reading(-1, len(lines))]
    outer = None
    for anchor in anchors:
        finder = _Finder(lines, anchor, path)
        found: set[Reading] = set()
        for reading in readings:
            if len(found) < _MAX_READINGS:
                found.update(finder.within(reading))
        if all(reading.is_doubtful for reading in found):
            where = "" if outer is None else f" under {outer[:200]!r}"
            raise NoMatchError(
                f"hunk {number} comes after {anchor[:200]!r}, but no line{where} has that.", path=""
            )
        readings = sorted(found, key=lambda reading: (reading.line, reading.is_doubtful))
        outer = anchor
    return readings


class _Finder:
    """The lines of a file that fit one anchor."""

    def __init__(self, lines: list[str], anchor: str, path: str) -> None:
        self._lines = lines
        self._path = path
        self._holding = [index for index, line in enumerate(lines) if anchor in line]
        self._equal = [index for index in self._holding if lines[index].strip() == anchor]
        self._anchor = anchor
        self._whole_words = re.compile(rf"(?<!\w){re.escape(anchor)}(?!\w)")
        self._similar: list[int] | None = None

    def within(self, outer: Reading) -> list[Reading]:
        """Return the readings beneath an outer one: lines that are the anchor or, if none is, that hold it."""
        matches = _beneath(outer, self._equal) or _beneath(outer, self._holding)
        is_exact = outer.is_exact and bool(matches)
        matches = matches or _beneath(outer, self._similar_lines())
        ends = {line: block_end(self._lines, line, self._path) for line in matches}
        # `class Reader` means that class, rather than `class ReaderPool` or a comment that mentions it.
        best = [line for line in matches if _names(self._anchor, self._lines[line])]
        best = [line for line in best if self._whole_words.search(self._lines[line])] or best
        best = [line for line in best if ends[line] is not None] or best
        # A line that opens no block only says where to start looking.
        outer_end = outer.end if outer.line >= 0 else None
        return [
            Reading(line, ends[line] or outer_end, is_exact, outer.is_doubtful or line not in best)
            for line in matches
        ]

    def _similar_lines(self) -> list[int]:
        if self._similar is None:
            wanted = without_typography(self._anchor)
            plain_lines = map(without_typography, self._lines)
            self._similar = [index for index, line in enumerate(plain_lines) if line == wanted]
        return self._similar


def _names(anchor: str, line: str) -> bool:
    """Return whether an anchor can mean a line that fits it.

    `def load` means neither `def load_all():` nor a comment that mentions it.
    """
    if anchor not in line or not DEFINITION.match(anchor):
        return True
    may_be_truncated = len(anchor) >= _MIN_TRUNCATED_LENGTH
    end = r"\b" if re.match(r"\w", anchor[-1]) and not may_be_truncated else ""
    return is_code(line) and re.search(re.escape(anchor) + end, line) is not None


def _beneath(outer: Reading, lines: list[int]) -> list[int]:
    """Return those of some sorted indexes that are in a reading's block or, if it has none, the next one."""
    first = bisect.bisect_right(lines, outer.line)
    end = first + 1 if outer.end is None else bisect.bisect_left(lines, outer.end)
    return lines[first:end][:_MAX_READINGS]
