"""git's conflict markers, as they are written around a draft's conflicts and found again."""

import re

from treehold._text.lines import split_lines
from treehold._text.merge import LineConflict

_OPENING = "<<<<<<< draft"
_SEPARATOR = "======="
_CLOSING = ">>>>>>> parent"
_OPENING_OR_CLOSING = re.compile(rf"^[ \t]*(?:{_OPENING}|{_CLOSING})[ \t]*\r?$", re.MULTILINE)
"""A formatter may have indented a marker."""


def marked_lines(conflict: LineConflict) -> list[str]:
    """Return both versions of a conflict between markers, which take the line ending of those versions."""
    is_crlf = any(line.endswith("\r\n") for line in conflict.ours or conflict.theirs)
    ending = "\r\n" if is_crlf or conflict.follows_crlf else "\n"
    lines = [_OPENING, *conflict.ours, _SEPARATOR, *conflict.theirs, _CLOSING]
    return [line if line.endswith("\n") else line + ending for line in lines]


def count_markers(text: str) -> int:
    """Return how many lines open or close a conflict. A separator is not counted, as it may underline a heading."""
    return len(_OPENING_OR_CLOSING.findall(text))


def parse_markers(text: str) -> list[list[str] | LineConflict] | None:
    """Return a text's stretches of ordinary lines, and the outermost conflicts that are marked between them.

    Return None if the markers do not pair up, or if more than one line of a conflict could be its separator.
    """
    lines = split_lines(text)
    stretches: list[list[str] | LineConflict] = []
    depth = 0
    position = 0
    separators: list[int] = []
    for index, line in enumerate(lines):
        marker = line.rstrip("\r\n")
        if marker == _OPENING:
            if depth == 0:
                stretches.append(lines[position:index])
                position = index
                separators = []
            depth += 1
        elif marker == _SEPARATOR and depth == 1:
            separators.append(index)
        elif marker == _CLOSING:
            depth -= 1
            if depth < 0 or (depth == 0 and len(separators) != 1):
                return None
            if depth == 0:
                ours = lines[position + 1 : separators[0]]
                stretches.append(LineConflict(ours, lines[separators[0] + 1 : index], position))
                position = index + 1
    return None if depth else [*stretches, lines[position:]]
