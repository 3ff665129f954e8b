"""Finding the text to replace: exactly, or else forgiving only indentation and trailing whitespace."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from treehold._errors import AmbiguousMatchError, InvalidArgumentError
from treehold._text.document import Document, Splice
from treehold._text.lines import BLANKS, indent_of, with_line_feeds
from treehold._text.reindent import reindent
from treehold._text.suggest import already_applied_error, no_match_error

_MAX_MATCHES_LISTED = 20
_OPERATOR = r"[-+*/%<>=!&|^~:.?]"
_WITHIN_A_TOKEN = re.compile(rf"(?<=\w)\w|(?<=\d)\.\d|(?<=\d\.)\d|(?<={_OPERATOR}){_OPERATOR}")
"""Matches at a position inside a word, a number or an operator."""


class Replacement(NamedTuple):
    """The splices that make a replacement, and whether the old text was found just as it was given."""

    splices: list[Splice]
    is_exact: bool


def find_replacement(document: Document, old: str, new: str, *, all: bool, exact: bool) -> Replacement:
    """Return the splices that replace `old` with `new`.

    Args:
        document: The file to search.
        old: The text to replace.
        new: What to put in its place.
        all: Replace every exact match. Otherwise there must be just one.
        exact: Do not fall back on a match that differs in the blanks at the ends of lines, and never re-indent.

    Raises:
        NoMatchError: The text is not there.
        AmbiguousMatchError: It is there more than once.
    """
    _check_arguments(document, old, new)
    old, new = _as_in_document(document, old, new)
    starts = list(occurrences(document.text, old))
    if len(starts) == 1 and not all:
        starts = list(occurrences(document.text, old, overlapping=True))
    if len(starts) > 1 and not all:
        raise ambiguous_error(document, starts, "Add surrounding lines to pick one, or pass all=True.")
    if starts:
        splices = [Splice(start, start + len(old), new) for start in starts]
        fitted = splices if exact else _fit_to_indentation(document.text, old, splices)
        return Replacement(fitted, is_exact=fitted == splices)
    if exact or not old.strip():
        raise no_match_error(document, old, new)
    return Replacement([_loose_splice(document, old, new)], is_exact=False)


def occurrences(text: str, wanted: str, *, overlapping: bool = False) -> Iterator[int]:
    """Yield the offset of each match of a string.

    With `overlapping`, the second match may overlap the first. That is enough to tell one match
    from several, and keeps the search linear.
    """
    start = text.find(wanted)
    skip = 1 if overlapping else len(wanted)
    while start >= 0:
        yield start
        start = text.find(wanted, start + skip)
        skip = len(wanted)


def ambiguous_error(
    document: Document, starts: list[int], hint: str, what: str = "the text to replace"
) -> AmbiguousMatchError:
    """Return the error for text that is at all of these offsets, and should be at just one."""
    numbers = dict.fromkeys(str(document.line_of(start)) for start in starts[:_MAX_MATCHES_LISTED])
    noun = "lines" if len(numbers) > 1 else "line"
    listed = ", ".join(numbers)
    if len(starts) > _MAX_MATCHES_LISTED:
        listed += ", ..."
    return AmbiguousMatchError(f"{what} occurs {len(starts)} times ({noun} {listed}).", path="", hint=hint)


def _check_arguments(document: Document, old: str, new: str) -> None:
    if not old:
        raise InvalidArgumentError(
            "the text to replace is empty.", path="", hint="To add text, insert or append it."
        )
    is_cr_of_line_ending = old == "\r" and "\r" not in document.text
    if old != new and (with_line_feeds(old) == with_line_feeds(new) or is_cr_of_line_ending):
        raise InvalidArgumentError(
            "only line endings differ, and a text edit keeps the file's own.",
            path="",
            hint="To convert them, write the file as bytes.",
        )


def _as_in_document(document: Document, old: str, new: str) -> tuple[str, str]:
    """Return the old and new text without the CRs and the byte order mark that a document hides."""
    old = with_line_feeds(old)
    new = document.normalize_new_text(new)
    if old.endswith("\r") and old not in document.text:
        # It was copied from a CRLF file, and cut between the CR and the LF.
        old = old[:-1] + "\n"
        new = new.removesuffix("\r") + "\n"
    if old not in document.text and old.startswith("\ufeff") and document.decoded.mark and len(old) > 1:
        old = old[1:]
        new = new.removeprefix("\ufeff")
    return old, new


def _fit_to_indentation(text: str, old: str, splices: list[Splice]) -> list[Splice]:
    """Re-indent the new text of each match that begins inside a line's indentation.

    Its writer took the line to be less deep than it is, so the lines that it adds would be too.
    """
    new = splices[0].new
    first_line, _, _ = old.partition("\n")
    if not indent_of(first_line) or not first_line.strip(BLANKS) or "\n" not in old + new:
        return splices
    reindented = functools.cache(lambda extra: reindent(text, old, extra + old, new, is_at_line_start=True))
    fitted = []
    previous_end = 0
    for splice in splices:
        line_start = splice.start
        while line_start > previous_end and text[line_start - 1] in BLANKS:
            line_start -= 1
        extra = text[line_start : splice.start]
        is_inside_indentation = bool(extra) and text[line_start - 1 : line_start] in ("", "\n")
        if is_inside_indentation and reindented(extra) != extra + new:
            fitted.append(Splice(line_start, splice.end, reindented(extra)))
        else:
            fitted.append(splice)
        previous_end = splice.end
    return fitted


def _loose_splice(document: Document, old: str, new: str) -> Splice:
    """Return the splice for the one loose match of `old`, with `new` indented to suit it."""
    text = document.text
    spans = list(_loose_matches(text, old))
    if len(spans) > 1:
        hint = "None of them has this indentation. Copy it from the file, and add surrounding lines."
        raise ambiguous_error(document, [start for start, _ in spans], hint)
    if not spans:
        raise no_match_error(document, old, new)
    start, end = spans[0]
    found = text[start:end]
    # An edit that only indents would match loosely again, and indent twice.
    if _stripped_lines(old) == _stripped_lines(new) and found == new:
        raise already_applied_error(document, start)
    is_at_line_start = text[start - 1 : start] in ("", "\n")
    return Splice(start, end, reindent(text, old, found, new, is_at_line_start=is_at_line_start))


def _stripped_lines(text: str) -> list[str]:
    return [line.strip(BLANKS) for line in text.split("\n")]


def _loose_matches(text: str, old: str) -> Iterator[tuple[int, int]]:
    """Yield the spans that equal `old` but for the blanks at the ends of lines.

    A span that starts with a line's first word takes in that line's indentation.
    """
    lines = text.split("\n")
    line_starts = list(itertools.accumulate((len(line) + 1 for line in lines), initial=0))
    stripped_lines = _stripped_lines(text)
    old_lines = old.split("\n")
    wanted_lines = _stripped_lines(old)
    # Blanks at an end of `old` mean that it reaches that end of a line. Otherwise it may start or
    # stop within one.
    must_start_line = old_lines[0].startswith(tuple(BLANKS))
    must_end_line = old_lines[-1].endswith(tuple(BLANKS)) and bool(wanted_lines[-1])

    # The search is made in the text without those blanks, and each match is then mapped back.
    stripped = "\n".join(stripped_lines)
    wanted = "\n".join(wanted_lines)
    first_line = 0
    previous_start = 0
    for start in occurrences(stripped, wanted, overlapping=True):
        first_line += stripped.count("\n", previous_start, start)
        previous_start = start
        last_line = first_line + len(wanted_lines) - 1
        end = start + len(wanted)
        start_column = _column(stripped, start)
        end_column = _column(stripped, end)
        if must_start_line and start_column > 0:
            continue
        if must_end_line and end_column < len(stripped_lines[last_line]):
            continue
        if _WITHIN_A_TOKEN.match(stripped, start) or _WITHIN_A_TOKEN.match(stripped, end):
            continue

        if start_column > 0:
            start_column += len(indent_of(lines[first_line]))
        if must_end_line:
            end_column = len(lines[last_line])
        elif old_lines[-1]:
            end_column += len(indent_of(lines[last_line]))
        yield line_starts[first_line] + start_column, line_starts[last_line] + end_column


def _column(text: str, offset: int) -> int:
    return offset - text.rfind("\n", 0, offset) - 1
