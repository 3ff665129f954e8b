"""Finding a pattern's matches in one text, and describing them.

Every text here has LF line endings. A span is the start and end offset of a match, in characters.
"""

import dataclasses
import heapq
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import stringzilla

from treehold._errors import InvalidArgumentError
from treehold._plain_data import PlainData
from treehold._search.multiline import requires_line_feed, stays_within_lines
from treehold._text.regex import SECONDS_PER_FILE, Pattern, time_limit_for, timeout_error
from treehold._text.required_literals import fold, required_literals

MAX_LINE = 1000
"""The most characters of a line that a result holds."""

_CHARACTERS_BEFORE_MATCH = 200
"""How much of a clipped line comes before its match."""
_BLOCK_SIZE = 1 << 14
"""About how many characters of whole lines the regex gets at once, where it need not get them one by one."""
_DENSE_SPACING = 100
"""If a required literal occurs once in this many characters, or more often, blocks are quicker than lines."""
_MAX_CLAUSES_COUNTED = 3
_MAX_CACHED_LINE_LENGTH = 16
_MAX_CACHED_LINES = 4096
_SPANS_PER_BATCH = 4096
"""The most matches that are held in memory at once, however many a line has."""
_SECONDS_PER_RESULT = 20e-6
"""A call, or a match, costs time however simple the pattern is. This much is not held against the pattern."""
_CREDIT_PER_FILE = 0.001
"""The seconds that each file adds to the time allowed for the whole search, besides those for its size."""

_Span = tuple[int, int]
_FindAndCount = tuple[Callable[..., int], Callable[..., int]]
_STRINGZILLA: _FindAndCount = (stringzilla.find, stringzilla.count)
_BUILT_IN: _FindAndCount = (str.find, str.count)


@dataclass(frozen=True)
class Match(PlainData):
    """One match of a search."""

    path: str
    """The file that holds the match."""
    line_number: int
    """The line on which the match starts, counting from 1."""
    column: int
    """The character of that line at which the match starts, counting from 1."""
    line: str
    """The line, without its ending. For a match across lines, all of them.

    If that is over 1,000 characters, it is only the part around the match, and `clipped_at` is set.
    """
    text: str
    """The text that matched, as far as `line` holds it."""
    before: tuple[str, ...] = ()
    """The lines of context before the match. One of over 1,000 characters is cut, and ends in an ellipsis."""
    after: tuple[str, ...] = ()
    """The lines of context after the match, cut in the same way."""
    clipped_at: int | None = None
    """If `line` is only the part around the match, the column at which that part starts."""


@dataclass(frozen=True, slots=True)
class MatchCount(PlainData):
    """How often a search matched in one file."""

    path: str
    """The file."""
    matches: int
    """The number of matches."""
    lines: int
    """The number of lines on which a match starts."""


class Matcher:
    """A pattern, compiled for one search. It keeps count of the time that the pattern has used."""

    def __init__(self, pattern: str, *, is_regex: bool, ignore_case: bool, multiline: bool) -> None:
        if not isinstance(pattern, str):
            raise InvalidArgumentError(f"the pattern must be a string, not {pattern!r}.")
        self._pattern = Pattern(pattern, is_regex=is_regex, ignore_case=ignore_case)
        pattern = self._pattern.source
        self.required_literals = required_literals(pattern, is_regex=is_regex, ignore_case=ignore_case)
        self._literal_characters = "".join(itertools.chain.from_iterable(self.required_literals.clauses))
        has_line_feed = requires_line_feed(pattern) if is_regex else "\n" in pattern
        if is_regex and has_line_feed and not multiline:
            raise InvalidArgumentError(
                "the pattern holds a line feed, which no line does.",
                hint="Pass multiline=True (--multiline).",
            )
        self.is_by_line = not (multiline or has_line_feed)
        """Whether each line is matched on its own."""
        self._can_take_blocks = self.is_by_line and (not is_regex or stays_within_lines(pattern))
        self._exact_text = None if is_regex or ignore_case else pattern
        self._credit = 2 * SECONDS_PER_FILE
        """The seconds that the pattern may still use in this search."""
        self._time_limit = 0.0
        """The seconds that it may use on the current file."""
        self._time_left = 0.0

    def spans(self, text: str, *, is_prefiltered: bool = False) -> Iterator[_Span]:
        """Return the spans of the matches, in order.

        An empty match counts only if it is the first in a line that has no other match. The iterator raises
        `LimitError` if the pattern runs out of time. `is_prefiltered` says that the text has only the lines
        that can match.
        """
        if self._exact_text is not None:
            length = len(self._exact_text)
            return ((start, start + length) for start in _occurrences(text, self._exact_text))
        return self._regex_spans(text, self._all_lines(text) if is_prefiltered else self._regions(text))

    def _regex_spans(self, text: str, regions: Iterator[_Span]) -> Iterator[_Span]:
        """Run the regex on each region that can match, under a time limit."""
        # Each file has its own time limit. The credit also ends a pattern that nearly reaches it in every file.
        self._credit += time_limit_for(text) - SECONDS_PER_FILE + _CREDIT_PER_FILE
        self._time_limit = min(time_limit_for(text), self._credit)
        self._time_left = self._time_limit
        # An empty match counts only between these offsets. No line starts after a final line feed.
        last_reported_line_end = -1
        past_last_line = len(text) if not text or text.endswith("\n") else len(text) + 1
        # Short lines, such as a lone brace, come again and again.
        short_line_spans: dict[str, list[_Span]] = {}
        spans: Iterable[_Span] | None
        for offset, region_end in regions:
            region = text[offset:region_end]
            is_short = region_end - offset <= _MAX_CACHED_LINE_LENGTH
            spans = short_line_spans.get(region) if is_short else None
            if spans is None:
                spans = self._timed_batch(region, 0)
                if len(spans) == _SPANS_PER_BATCH:
                    spans = self._with_later_batches(region, spans)
                if self.is_by_line and spans and not self._can_take_blocks:
                    spans = _without_needless_empty_spans(spans)
                if is_short and len(short_line_spans) < _MAX_CACHED_LINES:
                    spans = list(spans)
                    short_line_spans[region] = spans
            if self._can_take_blocks:  # Such a pattern has no empty matches.
                for start, end in spans:
                    yield offset + start, offset + end
                continue
            for start, end in spans:
                if start != end or last_reported_line_end < offset + start < past_last_line:
                    yield offset + start, offset + end
                    last_character = offset + max(start, end - 1)
                    if last_character > last_reported_line_end:
                        last_reported_line_end = _line_end(text, last_character)

    def _timed_batch(self, region: str, start: int) -> list[_Span]:
        """Return a batch of the spans from `start` on, and charge the pattern for the time."""
        began = time.perf_counter()
        spans = list(itertools.islice(self._pattern.spans(region, self._time_left, start), _SPANS_PER_BATCH))
        used = time.perf_counter() - began - _SECONDS_PER_RESULT * (1 + len(spans))
        # A quick call earns time back, but never more than this file has used.
        used = max(used, self._time_left - self._time_limit)
        self._credit -= used
        self._time_left -= used
        if self._time_left <= 0:
            raise timeout_error()
        return spans

    def _with_later_batches(self, region: str, batch: list[_Span]) -> Iterator[_Span]:
        """Yield the spans of a full batch, and then the rest of the region's."""
        yield from batch
        while len(batch) == _SPANS_PER_BATCH:
            last = batch[-1]
            batch = self._timed_batch(region, last[1])
            # An empty match is found again by a search that starts at it.
            yield from batch[1:] if batch[:1] == [last] else batch

    def _regions(self, text: str) -> Iterator[_Span]:
        """Yield the parts of a text to run the regex on: single lines, blocks of lines, or all of it."""
        clauses = self.required_literals.clauses
        haystack = fold(text) if clauses and self.required_literals.is_case_folded else text
        if not self.is_by_line:
            if all(any(literal in haystack for literal in clause) for clause in clauses):
                yield 0, len(text)
            return
        if not clauses:
            yield from self._all_lines(text)
            return
        rarest = self._rarest_clause(haystack)
        occurrences = (offset for literal in rarest for offset in _occurrences(haystack, literal))
        dense_count = len(text) // _DENSE_SPACING + _DENSE_SPACING
        offsets = list(itertools.islice(occurrences, dense_count))
        if self._can_take_blocks and len(offsets) == dense_count:
            yield from _blocks(text, _BLOCK_SIZE)
            return
        in_order: Iterable[int] = sorted(offsets)
        if len(offsets) == dense_count:
            in_order = heapq.merge(*(_first_in_each_line(haystack, literal) for literal in rarest))
        line_end = -1
        for offset in in_order:
            if offset > line_end:
                line_end = _line_end(text, offset)
                yield text.rfind("\n", 0, offset) + 1, line_end

    def _all_lines(self, text: str) -> Iterator[_Span]:
        return _blocks(text, _BLOCK_SIZE if self._can_take_blocks else 0)

    def _rarest_clause(self, haystack: str) -> frozenset[str]:
        """Return the clause, among the first few, whose literals occur least often."""
        clauses = self.required_literals.clauses
        if len(clauses) == 1:
            return clauses[0]
        _, count = _find_and_count(haystack, self._literal_characters)
        return min(
            clauses[:_MAX_CLAUSES_COUNTED],
            key=lambda clause: sum(count(haystack, literal) for literal in clause),
        )


def locate_matches(
    path: str, text: str, spans: Iterator[_Span], context: int, line_numbers: Sequence[int] | None
) -> Iterator[Match]:
    """Yield a `Match` for each span.

    Args:
        path: The file that `text` is from.
        text: The text that was searched.
        spans: The spans, in order.
        context: How many lines to add before and after each match.
        line_numbers: If `text` has only some of the file's lines, their numbers.
    """
    count = str.count if line_numbers is not None else _find_and_count(text)[1]
    line_index = 0
    line_start = 0
    line_end = -1
    counted_to = 0
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    for start, end in spans:
        line_feeds = count(text, "\n", counted_to, start)
        if line_feeds:
            line_index += line_feeds
            line_start = text.rfind("\n", counted_to, start) + 1
        counted_to = start
        line_number = line_index + 1 if line_numbers is None else line_numbers[line_index]
        last_character = end - 1 if end > start else start
        if last_character > line_end:
            line_end = _line_end(text, last_character)
        if context:
            before = _lines_before(text, line_start, context)
            after = _lines_after(text, line_end, context)
        if line_end - line_start <= MAX_LINE:
            # A frozen dataclass's own constructor takes several times as long as this.
            match = object.__new__(Match)
            fields = match.__dict__
            fields["path"] = path
            fields["line_number"] = line_number
            fields["column"] = start - line_start + 1
            fields["line"] = text[line_start:line_end]
            fields["text"] = text[start:end]
            yield dataclasses.replace(match, before=before, after=after) if context else match
        else:
            clip_start = max(line_start, start - _CHARACTERS_BEFORE_MATCH)
            clip_end = clip_start + MAX_LINE
            yield Match(
                path=path,
                line_number=line_number,
                column=start - line_start + 1,
                line=text[clip_start : min(line_end, clip_end)],
                text=text[start : min(end, clip_end)],
                before=before,
                after=after,
                clipped_at=clip_start - line_start + 1,
            )


def count_matches(path: str, text: str, spans: Iterator[_Span]) -> MatchCount:
    """Count the spans, which are in order, and the lines on which they start."""
    matches = 0
    lines = 0
    line_end = -1
    for start, _ in spans:
        matches += 1
        if start > line_end:
            lines += 1
            line_end = _line_end(text, start)
    return MatchCount(path, matches, lines)


def _blocks(text: str, min_size: int) -> Iterator[_Span]:
    """Yield all of a text, cut at the first line end after every `min_size` characters. 0 gives single lines."""
    start = 0
    while start < len(text):
        end = _line_end(text, start + min_size)
        yield start, end
        start = end + 1


def _find_and_count(text: str, literal: str = "") -> _FindAndCount:
    """Return the quickest `find` and `count` that are right for these strings.

    stringzilla's are several times faster than Python's, but they count in bytes and crash on a surrogate.
    """
    return _STRINGZILLA if text.isascii() and literal.isascii() else _BUILT_IN


def _occurrences(text: str, literal: str) -> Iterator[int]:
    """Yield the offset of each occurrence of a literal that does not overlap the one before."""
    find, _ = _find_and_count(text, literal)
    offset = find(text, literal, 0)
    while offset >= 0:
        yield offset
        offset = find(text, literal, offset + len(literal))


def _first_in_each_line(text: str, literal: str) -> Iterator[int]:
    """Yield the offset of a literal's first occurrence in each line that has it."""
    offset = text.find(literal)
    while offset >= 0:
        yield offset
        offset = text.find(literal, _line_end(text, offset))


def _without_needless_empty_spans(spans: Iterable[_Span]) -> Iterator[_Span]:
    """Yield the spans of one line that are not empty or, if all are, the first."""
    first = None
    has_text = False
    for span in spans:
        first = first or span
        if span[0] != span[1]:
            has_text = True
            yield span
    if first is not None and not has_text:
        yield first


def _line_end(text: str, offset: int) -> int:
    """Return the offset of the first line feed at or after `offset`, or else the end of the text."""
    end = text.find("\n", offset)
    return end if end >= 0 else len(text)


def _lines_before(text: str, line_start: int, count: int) -> tuple[str, ...]:
    lines: list[str] = []
    while line_start and len(lines) < count:
        line_end = line_start - 1
        line_start = text.rfind("\n", 0, line_end) + 1
        lines.append(_clipped_line(text, line_start, line_end))
    return tuple(reversed(lines))


def _lines_after(text: str, line_end: int, count: int) -> tuple[str, ...]:
    lines: list[str] = []
    while line_end + 1 < len(text) and len(lines) < count:
        line_start = line_end + 1
        line_end = _line_end(text, line_start)
        lines.append(_clipped_line(text, line_start, line_end))
    return tuple(lines)


def _clipped_line(text: str, start: int, end: int) -> str:
    return text[start:end] if end - start <= MAX_LINE else text[start : start + MAX_LINE] + "\u2026"
