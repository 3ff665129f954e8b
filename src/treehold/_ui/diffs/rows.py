"""A file's diff as rows, which are drawn in pieces so that a long one costs only what is looked at."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from markupsafe import Markup

from treehold._ui.diffs.highlight import Span, Tokens, changed_words, line_html, tokenize
from treehold._ui.diffs.hunks import Line, Pair, ParsedHunk, parse_hunk

PIECE_ROWS = 200
_MAX_LEXED_LINES = 1500
"""Up to this line, colours come from lexing the file from its start. After it, from the rows that are drawn."""


class Cell(NamedTuple):
    """A line, ready to be drawn."""

    kind: str
    """`add`, `del` or `same`."""
    old: int
    new: int
    html: Markup


class Gap(NamedTuple):
    """Unchanged lines that are not shown, numbered as in the new version."""

    first: int
    last: int
    offset: int
    """What to add to get a line's number in the old version."""


class Segment(NamedTuple):
    """The part of a hunk that lies in one piece."""

    hunk: int
    heading: str | None
    """It is None unless the hunk starts here."""
    gap: Gap | None
    """The hidden lines above the hunk."""
    rows: list[tuple[Cell | None, Cell | None]]

    def unified(self) -> Iterator[Cell]:
        """Yield the cells in one column, where each run of removed lines comes before the lines that replace it."""
        for is_same, group in itertools.groupby(self.rows, key=lambda row: row[0] is row[1]):
            rows = list(group)
            yield from (old for old, _ in rows if old is not None)
            if not is_same:
                yield from (new for _, new in rows if new is not None)


class FileDiff:
    """The hunks of one text file."""

    def __init__(self, path: str, hunk_texts: Sequence[str], read: Callable[[bool], str | None]) -> None:
        """Parse some hunks. `read` returns the new version if it is given True, or else the old, or None."""
        self.hunks = [parse_hunk(text) for text in hunk_texts if text]
        self.row_count = sum(len(hunk.pairs) for hunk in self.hunks)
        self._path = path
        self._read = read
        self._lexers: dict[bool, tuple[Iterator[Tokens], list[Tokens]]] = {}
        self._lock = threading.Lock()

    @cached_property
    def versions(self) -> tuple[list[str], list[str]] | None:
        """The lines of the old and the new version, or None if no text that can be read fits the hunks."""
        for is_new in (True, False):
            text = self._read(is_new)
            known = None if text is None else bare_lines(text)
            other = None if known is None else self._other_version(known, is_new=is_new)
            if known is not None and other is not None:
                return (other, known) if is_new else (known, other)
        return None

    def piece(self, start: int, length: int = PIECE_ROWS) -> list[Segment]:
        """Return some rows, divided by hunk."""
        segments = []
        position = 0
        for index, hunk in enumerate(self.hunks):
            if position < start + length and position + len(hunk.pairs) > start:
                pairs = hunk.pairs[max(start - position, 0) : start + length - position]
                if position >= start:
                    segments.append(Segment(index, _heading(hunk), self.gap(index), self._cells(pairs)))
                else:
                    segments.append(Segment(index, None, None, self._cells(pairs)))
            position += len(hunk.pairs)
        return segments

    def gap(self, index: int) -> Gap | None:
        """Return the lines above a hunk, or with the number of hunks, those below the last."""
        if self.versions is None or not self.hunks:
            return None
        first = 1
        offset = 0
        if index:
            above = self.hunks[index - 1]
            first = above.new_start + len(above.texts(is_new=True))
            offset = above.old_start + len(above.texts(is_new=False)) - first
        last = self.hunks[index].new_start - 1 if index < len(self.hunks) else len(self.versions[1])
        return Gap(first, last, offset) if first <= last else None

    def context(self, gap: Gap) -> Segment:
        """Return the rows of some unchanged lines."""
        texts = [] if self.versions is None else self.versions[1][gap.first - 1 : gap.last]
        lines = [Line(number + gap.offset, number, text) for number, text in enumerate(texts, gap.first)]
        return Segment(-1, None, None, self._cells([(line, line) for line in lines]))

    def text_of(self, number: int, *, is_new: bool) -> str | None:
        """Return one line of one version, if it is known."""
        for hunk in self.hunks:
            texts = hunk.texts(is_new=is_new)
            position = number - (hunk.new_start if is_new else hunk.old_start)
            if 0 <= position < len(texts):
                return texts[position]
        lines = [] if self.versions is None else self.versions[is_new]
        return lines[number - 1] if 0 < number <= len(lines) else None

    def _other_version(self, known: list[str], *, is_new: bool) -> list[str] | None:
        """Return one version made from the other and the hunks, or None if the hunks do not fit that."""
        other: list[str] = []
        position = 0
        for hunk in self.hunks:
            start = (hunk.new_start if is_new else hunk.old_start) - 1
            expected = hunk.texts(is_new=is_new)
            if known[start : start + len(expected)] != expected:
                return None
            other += known[position:start]
            other += hunk.texts(is_new=not is_new)
            position = start + len(expected)
        return other + known[position:]

    def _cells(self, pairs: Sequence[Pair]) -> list[tuple[Cell | None, Cell | None]]:
        old_tokens = self._tokens([old for old, _ in pairs if old], is_new=False)
        new_tokens = self._tokens([new for _, new in pairs if new], is_new=True)
        rows: list[tuple[Cell | None, Cell | None]] = []
        for old, new in pairs:
            if new is not None and old is new:
                cell = Cell("same", new.old, new.new, line_html(new_tokens(new.new)))
                rows.append((cell, cell))
                continue
            marks: tuple[list[Span], list[Span]] = (
                changed_words(old.text, new.text) if old and new else ([], [])
            )
            removed = None
            added = None
            if old is not None:
                removed = Cell(
                    "del", old.old, 0, line_html(old_tokens(old.old), marks[0]) + _ending(old, new)
                )
            if new is not None:
                added = Cell("add", 0, new.new, line_html(new_tokens(new.new), marks[1]) + _ending(new, old))
            rows.append((removed, added))
        return rows

    def _tokens(self, lines: list[Line], *, is_new: bool) -> Callable[[int], Tokens]:
        """Return a function that gives the tokens of any of these lines, by its number. It lexes when it is called."""
        numbers = [line.new if is_new else line.old for line in lines]
        if self.versions is None or max(numbers, default=0) > _MAX_LEXED_LINES:
            lexer = (tokenize(self._path, [line.text for line in lines]), list[Tokens]())
            first = min(numbers, default=1)
        else:
            whole = tokenize(self._path, self.versions[is_new][:_MAX_LEXED_LINES])
            lexer = self._lexers.setdefault(is_new, (whole, []))
            first = 1

        def tokens_of(number: int) -> Tokens:
            pending, done = lexer
            with self._lock:
                done.extend(itertools.islice(pending, max(number - first + 1 - len(done), 0)))
            return done[number - first]

        return tokens_of


def bare_lines(text: str) -> list[str]:
    """Return a text's lines without their endings. As in git, only a line feed ends one."""
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")] if text else []


def _heading(hunk: ParsedHunk) -> str:
    count = len(hunk.texts(is_new=True))
    if count == 0:
        return "Removed"
    return (
        f"Line {hunk.new_start}" if count == 1 else f"Lines {hunk.new_start} to {hunk.new_start + count - 1}"
    )


def _ending(line: Line, other: Line | None) -> Markup:
    """Return a sign for a line's ending, if that is missing or is part of what changed."""
    if not line.ending:
        return Markup('<span class="sign">no newline</span>')
    if line.ending == "\r\n" and other is not None and other.ending == "\n":
        return Markup('<span class="sign">CRLF</span>')
    return Markup()
