"""Finding the text to replace: exactly, or else forgiving only indentation and trailing whitespace."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from treehold._errors import AmbiguousMatchError, InvalidArgumentError
from treehold._text.document import Document, Splice, with_line_feeds
from treehold._text.indentation import BLANKS, indent_of, reindent
from treehold._text.near_miss import already_applied, explain_miss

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
