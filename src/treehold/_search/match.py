"""Finding a pattern's matches in one text."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import stringzilla

from treehold._errors import InvalidArgumentError
from treehold._search.multiline import keeps_to_a_line, spells_line_feed
from treehold._text.lines import with_line_feeds
from treehold._text.literals import fold, required_literals
from treehold._text.regex import SECONDS_PER_FILE, Pattern, allowance, too_slow

MAX_LINE = 1000
_BEFORE_MATCH = 200
_BLOCK = 1 << 14
_CROWDED = 100
"""With a candidate in every so many characters, blocks are quicker than single lines."""
_SHORT_LINE = 16
_MAX_REMEMBERED = 4096
_SECONDS_PER_RESULT = 20e-6
"""A call, or a match, costs time however simple the pattern is. This much is not held against it."""
_QUICK = stringzilla.find, stringzilla.count


@dataclass(frozen=True)
class Match:
    path: str
    line_number: int
    column: int
    """In characters. Both count from 1."""
    line: str
    """Without its ending. For a match across lines, all of them."""
    text: str
    """What matched."""
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    clipped_at: int | None = None
    """If `line` is only the part around the match: the column at which it starts."""


@dataclass(frozen=True, slots=True)
class MatchCount:
    path: str
    matches: int
    lines: int


class Matcher:
    """For one search."""

    def __init__(self, pattern: str, *, is_regex: bool, ignore_case: bool, multiline: bool) -> None:
        if not isinstance(pattern, str):
            raise InvalidArgumentError(f"the pattern must be a string, not {pattern!r}.")
        self._pattern = Pattern(pattern, is_regex=is_regex, ignore_case=ignore_case)
        pattern = with_line_feeds(pattern)
        self.needs = required_literals(pattern, is_regex=is_regex, ignore_case=ignore_case)
        self._needles = "".join(needle for clause in self.needs.clauses for needle in clause)
        has_line_feed = spells_line_feed(pattern) if is_regex else "\n" in pattern
        if is_regex and has_line_feed and not multiline:
            raise InvalidArgumentError(
                "the pattern holds a line feed, which no line does.",
                hint="Pass multiline=True (--multiline).",
            )
        self.is_by_line = not (multiline or has_line_feed)
        self._takes_blocks = self.is_by_line and (not is_regex or keeps_to_a_line(pattern))
        self._literal = None if is_regex or ignore_case else pattern
        self._credit = 2 * SECONDS_PER_FILE

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """`text` has LF endings. Of the empty matches in a line that has no other, the first counts."""
        if self._literal is not None:
            return ((at, at + len(self._literal)) for at in _places(text, self._literal))
        return self._timed(text)

    def _timed(self, text: str) -> Iterator[tuple[int, int]]:
        # Each file has its allowance, and a pattern that nearly uses up that of every file is ended too.
        self._credit += allowance(text) - SECONDS_PER_FILE + 0.001
        left = most = min(allowance(text), self._credit)
        reported = -1
        remembered: dict[str, list[tuple[int, int]]] = {}
        for start, end in self._regions(text):
            region = text[start:end]
            if end - start > _SHORT_LINE or (spans := remembered.get(region)) is None:
                began = time.perf_counter()
                spans = list(self._pattern.spans(region, left))
                used = max(time.perf_counter() - began - _SECONDS_PER_RESULT * (1 + len(spans)), left - most)
                self._credit -= used
                if (left := left - used) <= 0:
                    raise too_slow()
                if self.is_by_line and spans:
                    spans = [span for span in spans if span[0] != span[1]] or spans[:1]
                if end - start <= _SHORT_LINE and len(remembered) < _MAX_REMEMBERED:
                    remembered[region] = spans
            if self._takes_blocks:
                yield from ((start + first, start + last) for first, last in spans)
                continue
            for first, last in spans:
                if first != last or reported < start + first < len(text) + (text[-1:] not in "\n"):
                    yield start + first, start + last
                    reported = _line_end(text, start + max(first, last - 1))

    def _regions(self, text: str) -> Iterator[tuple[int, int]]:
        """The lines that can hold a match, or blocks of lines, or the whole."""
        clauses = self.needs.clauses
        hay = fold(text) if clauses and self.needs.folds else text
        if not self.is_by_line:
            yield from [(0, len(text))] * all(any(each in hay for each in clause) for clause in clauses)
            return
        if not clauses:
            yield from _stretches(text, _BLOCK if self._takes_blocks else 0)
            return
        count = _quick(hay, self._needles)[1]
        rarest = (
            min(clauses[:3], key=lambda clause: sum(count(hay, each) for each in clause))
            if clauses[1:]
            else clauses[0]
        )
        places = (place for each in rarest for place in _places(hay, each))
        found = list(itertools.islice(places, crowd := len(text) // _CROWDED + _CROWDED))
        if self._takes_blocks and len(found) == crowd:
            yield from _stretches(text, _BLOCK)
            return
        end = -1
        for place in sorted([*found, *places]):
            if place > end:
                yield text.rfind("\n", 0, place) + 1, (end := _line_end(text, place))


def _stretches(text: str, least: int) -> Iterator[tuple[int, int]]:
    """All of the text, cut at the first line end after every `least` characters."""
    end = -1
    while end + 1 < len(text):
        yield end + 1, (end := _line_end(text, end + 1 + least))


def _quick(text: str, needles: str = "") -> tuple[Callable[..., int], Callable[..., int]]:
    """`find` and `count`. stringzilla's are several times faster, but count in bytes, and crash on a surrogate."""
    return _QUICK if text.isascii() and needles.isascii() else (str.find, str.count)


def _places(text: str, needle: str) -> Iterator[int]:
    find, at = _quick(text, needle)[0], 0
    while (at := find(text, needle, at)) >= 0:
        yield at
        at += len(needle)


def _line_end(text: str, at: int) -> int:
    return end if (end := text.find("\n", at)) >= 0 else len(text)


def located(
    path: str, text: str, spans: Iterator[tuple[int, int]], context: int, numbers: Sequence[int] | None
) -> Iterator[Match]:
    count, line_index, counted, start, end = _quick(text)[1], 0, 0, 0, -1
    for first, last in spans:
        if breaks := count(text, "\n", counted, first):
            line_index, start = line_index + breaks, text.rfind("\n", counted, first) + 1
        counted, number = first, line_index + 1 if numbers is None else numbers[line_index]
        if max(first, last - 1) > end:
            end = _line_end(text, max(first, last - 1))
        around = (_before(text, start, context), _after(text, end, context)) if context else ((), ())
        if end - start <= MAX_LINE:
            # A frozen class's own constructor takes several times as long.
            match = object.__new__(Match)
            vars(match).update(
                path=path,
                line_number=number,
                column=first - start + 1,
                line=text[start:end],
                text=text[first:last],
            )
            yield dataclasses.replace(match, before=around[0], after=around[1]) if context else match
        else:
            left = max(start, first - _BEFORE_MATCH)
            line, found = text[left : min(end, left + MAX_LINE)], text[first : min(last, left + MAX_LINE)]
            yield Match(path, number, first - start + 1, line, found, *around, left - start + 1)


def counted(path: str, text: str, spans: Iterator[tuple[int, int]]) -> MatchCount:
    matches, lines, end = 0, 0, -1
    for first, _ in spans:
        matches += 1
        if first > end:
            lines, end = lines + 1, _line_end(text, first)
    return MatchCount(path, matches, lines)


def _before(text: str, start: int, count: int) -> tuple[str, ...]:
    lines: list[str] = []
    while start and len(lines) < count:
        end, start = start - 1, text.rfind("\n", 0, start - 1) + 1
        lines.append(_clipped(text, start, end))
    return tuple(reversed(lines))


def _after(text: str, end: int, count: int) -> tuple[str, ...]:
    lines: list[str] = []
    while end + 1 < len(text) and len(lines) < count:
        start, end = end + 1, _line_end(text, end + 1)
        lines.append(_clipped(text, start, end))
    return tuple(lines)


def _clipped(text: str, start: int, end: int) -> str:
    return text[start:end] if end - start <= MAX_LINE else text[start : start + MAX_LINE] + "\u2026"
