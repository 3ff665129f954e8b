"""Finding the text to replace: exactly, or else forgiving only indentation and trailing whitespace."""

import bisect
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from treehold._errors import AmbiguousMatchError, InvalidArgumentError
from treehold._text.diff import diff_lines
from treehold._text.document import Document, Splice
from treehold._text.lines import with_line_feeds
from treehold._text.suggest import already_applied, explain_miss

_MAX_LISTED = 20
_OPERATOR = r"[-+*/%<>=!&|^~:.?]"
_WITHIN_A_TOKEN = re.compile(rf"(?<=\w)\w|(?<=\d)\.\d|(?<=\d\.)\d|(?<={_OPERATOR}){_OPERATOR}")


class Replacement(NamedTuple):
    splices: list[Splice]
    is_exact: bool


def find_replacement(document: Document, old: str, new: str, *, all: bool, exact: bool) -> Replacement:
    if not old:
        raise InvalidArgumentError(
            "the text to replace is empty.", path="", hint="To add text, insert or append it."
        )
    is_only_a_return = old == "\r" and "\r" not in document.text
    if old != new and (with_line_feeds(old) == with_line_feeds(new) or is_only_a_return):
        raise InvalidArgumentError(
            "only line endings differ, and a text edit keeps the file's own.",
            path="",
            hint="To convert them, write the file as bytes.",
        )
    text, old, new = document.text, with_line_feeds(old), document.argument(new)
    if old.endswith("\r") and old not in text:  # cut from a CRLF file, between the two
        old, new = old[:-1] + "\n", new.removesuffix("\r") + "\n"
    if old not in text and old.startswith("\ufeff") and document.decoded.mark and len(old) > 1:
        old, new = old[1:], new.removeprefix("\ufeff")
    starts = list(occurrences(text, old))
    if len(starts) == 1 and not all:
        starts = list(occurrences(text, old, overlapping=True))
    if len(starts) > 1 and not all:
        raise ambiguous(document, starts, "Add surrounding lines to pick one, or pass all=True.")
    if starts:
        return Replacement([Splice(start, start + len(old), new) for start in starts], True)
    spans = [] if exact or not old.strip() else list(_loose_matches(text, old))
    if len(spans) > 1:
        hint = "None of them has this indentation. Copy it from the file, and add surrounding lines."
        raise ambiguous(document, [start for start, _ in spans], hint)
    if not spans:
        raise explain_miss(document, old, new)
    start, end = spans[0]
    # An edit that only indents would match loosely again, and indent twice.
    if _bare(old) == _bare(new) and text[start:end] == new:
        raise already_applied(document, start)
    is_at_line_start = text[start - 1 : start] in ("", "\n")
    return Replacement(
        [Splice(start, end, reindent(text, old, text[start:end], new, is_at_line_start))], False
    )


def occurrences(text: str, wanted: str, *, overlapping: bool = False) -> Iterator[int]:
    at = text.find(wanted)
    while at >= 0:
        yield at
        # Overlaps matter only for telling one match from several.
        at, overlapping = text.find(wanted, at + (1 if overlapping else len(wanted))), False


def ambiguous(
    document: Document, starts: list[int], hint: str, what: str = "the text to replace"
) -> AmbiguousMatchError:
    lines = list(dict.fromkeys(str(document.line_of(start)) for start in starts[:_MAX_LISTED]))
    listed = f"line{'s' * (len(lines) > 1)} {', '.join(lines)}{', ...' * (len(starts) > _MAX_LISTED)}"
    return AmbiguousMatchError(f"{what} occurs {len(starts)} times ({listed}).", path="", hint=hint)


def _bare(text: str) -> list[str]:
    return [line.strip(BLANKS) for line in text.split("\n")]


def _loose_matches(text: str, old: str) -> Iterator[tuple[int, int]]:
    """Spans that equal `old` but for the blanks at the ends of lines. Each starts at its line's start if it can."""
    lines, bare = text.split("\n"), _bare(text)
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line) + 1)
    pieces, wanted = old.split("\n"), _bare(old)
    # Blanks at an end of `old` mean that it reaches that end of a line. Otherwise it may start or stop within one.
    from_start, to_end = pieces[0][:1] in tuple(BLANKS), pieces[-1][-1:] in tuple(BLANKS) and bool(wanted[-1])
    joined, needle = "\n".join(bare), "\n".join(wanted)
    first = counted = 0
    for at in occurrences(joined, needle, overlapping=True):
        first, counted = first + joined.count("\n", counted, at), at
        last, end = first + len(wanted) - 1, at + len(needle)
        column, end_column = at - joined.rfind("\n", 0, at) - 1, end - joined.rfind("\n", 0, end) - 1
        if (from_start and column) or (to_end and end_column < len(bare[last])):
            continue
        if _splits_a_token(joined, at) or _splits_a_token(joined, end):
            continue
        start = starts[first] + (column and len(indent_of(lines[first])) + column)
        if to_end:
            yield start, starts[last] + len(lines[last])
        else:
            yield start, starts[last] + (len(indent_of(lines[last])) + end_column if pieces[-1] else 0)


def _splits_a_token(text: str, at: int) -> bool:
    return _WITHIN_A_TOKEN.match(text, at) is not None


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
