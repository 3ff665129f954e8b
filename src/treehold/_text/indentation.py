"""Fitting new text to the indentation that the file really has."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable

from treehold._text.diff import diff_lines

BLANKS = " \t"
_TAB_WIDTH = 4


def reindent(file: str, old: str, found: str, new: str, is_at_line_start: bool) -> str:
    """`new` as it would have been written by someone who had seen `found` instead of `old`."""
    old_lines, found_lines, new_lines = old.split("\n"), found.split("\n"), new.split("\n")
    # The lines whose indentation says something: not blank ones, nor one that starts in mid-line.
    telling = [n for n, line in enumerate(old_lines) if line.strip(BLANKS) and (n or is_at_line_start)]
    pairs = {n: (indent_of(old_lines[n]), indent_of(found_lines[n])) for n in telling}
    # A first line is often quoted without its indentation, though the others have theirs.
    is_first_cut = 0 in pairs and not pairs[0][0] and len(pairs) > 1 and _all_equal(list(pairs.values())[1:])
    regular = telling[1:] if is_first_cut else telling
    scale = _Scale(
        [pairs[n] for n in regular], [indent_of(line) for line in old_lines + new_lines if line.strip()], file
    )
    result = []
    for number, (line, opposite) in enumerate(zip(new_lines, _opposites(old_lines, new_lines), strict=True)):
        if line == old_lines[opposite] and (number == 0) == (opposite == 0):
            result.append(found_lines[opposite])
        elif not line.strip(BLANKS) or not pairs or (number == 0 and not is_at_line_start):
            result.append(line)
        else:
            anchors = telling if number == 0 else regular
            anchor = pairs[anchors[max(bisect.bisect(anchors, opposite) - 1, 0)]]
            result.append(scale.translate(indent_of(line), anchor) + line.lstrip(BLANKS))
    return "\n".join(result)


def _all_equal(pairs: list[tuple[str, str]]) -> bool:
    return all(old == found for old, found in pairs)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(BLANKS))]


def _opposites(old: list[str], new: list[str]) -> list[int]:
    """For each new line: the old line that it keeps, replaces or follows."""
    opposites: list[int] = []
    at = 0
    for hunk in diff_lines(*([line.strip(BLANKS) for line in side] for side in (old, new))):
        opposites += range(at, hunk.old_start)
        opposites += [
            max(min(hunk.old_start + n, hunk.old_end - 1), 0) for n in range(hunk.new_end - hunk.new_start)
        ]
        at = hunk.old_end
    return opposites + list(range(at, len(old)))


def _width(indent: str) -> int:
    return len(indent.expandtabs(_TAB_WIDTH))


def _step(indents: Iterable[str]) -> int:
    """The usual width of one level."""
    widths = map(_width, indents)
    steps = Counter(after - before for before, after in itertools.pairwise(widths) if after > before)
    return steps.most_common(1)[0][0] if steps else 0


class _Scale:
    """From the caller's indentation to the file's, learnt from the lines that are known in both."""

    def __init__(self, pairs: list[tuple[str, str]], given: list[str], file: str) -> None:
        meanings = Counter(old for old, _ in set(pairs))
        self._known = {old: found for old, found in pairs if meanings[old] == 1}
        in_file = [indent_of(line) for line in file.split("\n", 5000)[:5000] if line.strip()]
        nearby = [found for _, found in pairs if found] or [each for each in in_file if each] or given
        self._uses_tabs = 2 * sum(each.startswith("\t") for each in nearby) > len(nearby)
        widths = sorted({(_width(old), _width(found)) for old, found in pairs})
        spans = widths[-1][0] - widths[0][0] if widths else 0, widths[-1][1] - widths[0][1] if widths else 0
        if min(spans) > 0:
            self._from, self._to = spans
        elif self._uses_tabs != any("\t" in each for each in given):
            level = _step(given) or (
                widths[0][0] * _TAB_WIDTH // widths[0][1] if widths and widths[0][1] else 0
            )
            self._from, self._to = (
                level or _TAB_WIDTH,
                _TAB_WIDTH if self._uses_tabs else _step(in_file) or _TAB_WIDTH,
            )
        else:
            self._from = self._to = 1

    def translate(self, indent: str, anchor: tuple[str, str]) -> str:
        if indent == anchor[0]:
            return anchor[1]
        if indent in self._known:
            return self._known[indent]
        width = max(_width(anchor[1]) + (_width(indent) - _width(anchor[0])) * self._to // self._from, 0)
        return "\t" * (width // _TAB_WIDTH) + " " * (width % _TAB_WIDTH) if self._uses_tabs else " " * width
