"""Parsing the text of a hunk into its lines."""

import itertools
import re
from typing import NamedTuple

_HEADER = re.compile(r"@@ -([0-9]+)(?:,([0-9]+))? \+([0-9]+)(?:,([0-9]+))? @@")


class Line(NamedTuple):
    """One line of a diff. Its number is 0 on a side that does not have it."""

    old: int
    new: int
    text: str
    """Without its ending."""
    ending: str = "\n"


Pair = tuple[Line | None, Line | None]
"""A line of the old version, and the line of the new version that it is or that took its place."""


class ParsedHunk(NamedTuple):
    """The lines of one hunk."""

    old_start: int
    """The number that its first line has or would have in the old version."""
    new_start: int
    pairs: list[Pair]

    def texts(self, *, is_new: bool) -> list[str]:
        """Return the lines of one side."""
        return [line.text for line in (pair[is_new] for pair in self.pairs) if line is not None]


def parse_hunk(text: str) -> ParsedHunk:
    """Return the lines of a hunk, given its text from the `@@` line on."""
    header = _HEADER.match(text)
    assert header is not None
    # A side that has no lines gives the number of the line before.
    old_start = max(int(header[1]) + (header[2] == "0"), 1)
    new_start = max(int(header[3]) + (header[4] == "0"), 1)
    old_numbers = itertools.count(old_start)
    new_numbers = itertools.count(new_start)
    pairs: list[Pair] = []
    for is_same, group in itertools.groupby(_signed_lines(text), key=lambda entry: entry[0] == " "):
        entries = list(group)
        if is_same:
            lines = [Line(next(old_numbers), next(new_numbers), *entry[1:]) for entry in entries]
            pairs += zip(lines, lines, strict=True)
        else:
            removed = [Line(next(old_numbers), 0, *entry[1:]) for entry in entries if entry[0] == "-"]
            added = [Line(0, next(new_numbers), *entry[1:]) for entry in entries if entry[0] == "+"]
            pairs += itertools.zip_longest(removed, added)
    return ParsedHunk(old_start, new_start, pairs)


def sides_of_hunk(text: str) -> tuple[str, str]:
    """Return the exact text that a hunk spans in the old and in the new version."""
    entries = _signed_lines(text)
    old = "".join(line + ending for sign, line, ending in entries if sign != "+")
    new = "".join(line + ending for sign, line, ending in entries if sign != "-")
    return old, new


def _signed_lines(text: str) -> list[tuple[str, str, str]]:
    """Return the sign, the text and the ending of each line of a hunk."""
    entries: list[tuple[str, str, str]] = []
    is_in_header = False
    for raw in text.split("\n")[1:-1]:
        sign = raw[:1]
        # A change may be one hunk although its diff has several, as when a file became a symlink.
        if raw.startswith(("diff --git ", "@@ ")):
            is_in_header = sign == "d"
        elif sign == "\\":
            last_sign, line, ending = entries[-1]
            entries[-1] = (last_sign, line + ending.removesuffix("\n"), "")
        elif not is_in_header:
            entries.append((sign, raw[1:].removesuffix("\r"), "\r\n" if raw.endswith("\r") else "\n"))
    return entries
