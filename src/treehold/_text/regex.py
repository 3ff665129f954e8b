"""Literal and regular patterns, with a limit on their time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from treehold._errors import InvalidArgumentError, LimitError
from treehold._text.document import Splice
from treehold._text.lines import with_line_feeds
from treehold._text.replace import occurrences

if TYPE_CHECKING:
    import regex


SECONDS_PER_FILE = 2.0
SECONDS_PER_MEGABYTE = 1.0
MAX_PATTERN = 20_000
_MAX_REPEATED = 200_000


class Pattern:
    """Matches text whose lines end in LF. `^` and `$` match at every line."""

    def __init__(self, pattern: str, *, is_regex: bool, ignore_case: bool) -> None:
        if not pattern:
            raise InvalidArgumentError("the pattern is empty.")
        self._is_regex = is_regex
        self._literal = with_line_feeds(pattern)
        self._compiled = _compile(self._literal, is_regex, ignore_case) if is_regex or ignore_case else None

    def splices(self, text: str, replacement: str) -> Iterator[Splice]:
        """For a regex, `replacement` is a template with Python's group references; otherwise it is literal."""
        if self._compiled is None:
            size = len(self._literal)
            yield from (Splice(at, at + size, replacement) for at in occurrences(text, self._literal))
            return
        import regex

        try:
            for match in self._matches(self._compiled, text, allowance(text)):
                yield Splice(*match.span(), match.expand(replacement) if self._is_regex else replacement)
        except (InvalidArgumentError, LimitError):
            raise
        except (regex.error, IndexError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"the replacement is not a valid template: {error}.") from None

    def spans(self, text: str, seconds: float) -> Iterator[tuple[int, int]]:
        if self._compiled is None:
            return ((at, at + len(self._literal)) for at in occurrences(text, self._literal))
        return (match.span() for match in self._matches(self._compiled, text, seconds))

    def _matches(
        self, compiled: "regex.Pattern[str]", text: str, seconds: float
    ) -> "Iterator[regex.Match[str]]":
        try:
            at = 0
            for match in compiled.finditer(text, timeout=seconds):
                if not at <= match.start() <= (at := match.end()):
                    raise InvalidArgumentError("the pattern matches backwards, which cannot be used here.")
                yield match
        except (TimeoutError, MemoryError):
            raise too_slow() from None


def allowance(text: str) -> float:
    return SECONDS_PER_FILE + SECONDS_PER_MEGABYTE * len(text) / 1e6


def too_slow() -> LimitError:
    return LimitError(
        "the pattern was still running at its time limit.",
        path="",
        hint="Avoid a repeat inside a repeat, such as (a+)+, and alternatives that overlap.",
    )


def _compile(pattern: str, is_regex: bool, ignore_case: bool) -> "regex.Pattern[str]":
    import regex

    if len(pattern) > MAX_PATTERN or (is_regex and _unrolled_size(pattern) > _MAX_REPEATED):
        raise LimitError(
            f"the pattern is too large: over {MAX_PATTERN:,} characters, or {_MAX_REPEATED:,} repeats."
        )
    flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
    try:
        return regex.compile(pattern if is_regex else regex.escape(pattern), flags, cache_pattern=False)
    except RecursionError:
        raise LimitError("the pattern is nested too deeply.") from None
    except (regex.error, ValueError, OverflowError, KeyError) as error:
        raise InvalidArgumentError(f"the pattern is not a valid regular expression: {error}.") from None


def _unrolled_size(pattern: str) -> int:
    """The compiler writes out counted repeats, so `(a{1000}){1000}` costs a million times `a`."""
    import re

    sizes, last = [0], 1
    for token in re.finditer(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(\d{1,12})(?:,\d*)?\}|.", pattern, re.S):
        if token[0] == "(":
            sizes.append(0)
            continue
        if token[1]:
            sizes[-1] += last * max(int(token[1]) - 1, 0)
            continue
        last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
        sizes[-1] += last
    return sum(sizes)
