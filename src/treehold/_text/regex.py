"""Matching literal text and regular expressions, within limits on time and size."""

import re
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
_TOKEN = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(?P<count>\d{1,12})(?:,\d*)?\}|."
"""An escape, a bracket expression, a counted repeat, or any other character."""
_DOLLAR_REFERENCE = r"\$(?:(\d)|\{(\w+)\}|<(\w+)>|([^\W\d]\w*))"
"""How ripgrep, Perl and JavaScript refer to a group in a replacement."""


class Pattern:
    """A pattern to match in text whose lines end in LF. `^` and `$` match at every line.

    Attributes:
        source: The literal text, or the regex in the syntax of the `regex` package.
    """

    def __init__(self, pattern: str, *, is_regex: bool, ignore_case: bool) -> None:
        if not pattern:
            raise InvalidArgumentError("the pattern is empty.")
        self._is_regex = is_regex
        self.source = with_line_feeds(pattern)
        if (is_regex or ignore_case) and len(self.source) > MAX_PATTERN:
            raise _too_large_error()
        self._drops_stray_matches = False
        if is_regex:
            from treehold._text.regex_dialect import is_for_ripgrep, translate

            self._drops_stray_matches = is_for_ripgrep(pattern) and r"\z" not in pattern
            self.source = translate(self.source)
        self._compiled: regex.Pattern[str] | None = None
        if is_regex or ignore_case:
            self._compiled = _compile(self.source, is_regex=is_regex, ignore_case=ignore_case)

    def splices(self, text: str, replacement: str) -> Iterator[Splice]:
        """Yield a splice that replaces each match.

        For a regex, `replacement` is a template with Python's group references. Otherwise it is literal.
        """
        if self._compiled is None:
            size = len(self.source)
            for start in occurrences(text, self.source):
                yield Splice(start, start + size, replacement)
            return
        import regex

        try:
            previous_end = None
            for match in self._matches(self._compiled, text, time_limit_for(text)):
                if self._drops_stray_matches and _is_stray(match, previous_end):
                    continue
                previous_end = match.end()
                new = match.expand(replacement) if self._is_regex else replacement
                yield Splice(match.start(), match.end(), new)
        except (InvalidArgumentError, LimitError):
            raise  # These are not about the template, and the next clause must not take them.
        except (regex.error, IndexError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"the replacement is not a valid template: {error}.") from None

    def dollar_reference_in(self, replacement: str) -> str | None:
        """Return the first text such as `$1` in a template that names one of the pattern's groups."""
        if not self._is_regex or self._compiled is None:
            return None
        numbers = map(str, range(1, self._compiled.groups + 1))
        groups = {*numbers, *self._compiled.groupindex}
        for reference in re.finditer(_DOLLAR_REFERENCE, replacement):
            if not groups.isdisjoint(reference.groups()):
                return reference[0]
        return None

    def spans(self, text: str, seconds: float, start: int = 0) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each match from `start` on. Raise `LimitError` if that takes over `seconds`."""
        if self._compiled is None:
            offsets = (start + offset for offset in occurrences(text[start:], self.source))
            return ((offset, offset + len(self.source)) for offset in offsets)
        return (match.span() for match in self._matches(self._compiled, text, seconds, start))

    def _matches(
        self, compiled: "regex.Pattern[str]", text: str, seconds: float, start: int = 0
    ) -> "Iterator[regex.Match[str]]":
        try:
            end = start
            for match in compiled.finditer(text, start, timeout=seconds):
                previous_end = end
                start, end = match.span()
                if not previous_end <= start <= end:
                    raise InvalidArgumentError("the pattern matches backwards, which cannot be used here.")
                yield match
        except (TimeoutError, MemoryError):
            raise timeout_error() from None


def _is_stray(match: "regex.Match[str]", previous_end: int | None) -> bool:
    """Return whether a match is an empty one that ripgrep does not make: right after another, or past the last line."""
    start, end = match.span()
    is_past_last_line = end == len(match.string) and match.string.endswith("\n")
    return start == end and (start == previous_end or is_past_last_line)


def time_limit_for(text: str) -> float:
    """Return how many seconds a pattern may run on this text."""
    return SECONDS_PER_FILE + SECONDS_PER_MEGABYTE * len(text) / 1e6


def timeout_error() -> LimitError:
    """Return the error for a pattern that has run out of time."""
    return LimitError(
        "the pattern was still running at its time limit.",
        path="",
        hint="Avoid a repeat inside a repeat, such as (a+)+, and alternatives that overlap.",
    )


def _compile(pattern: str, *, is_regex: bool, ignore_case: bool) -> "regex.Pattern[str]":
    import regex

    from treehold._text.regex_dialect import DIALECT_HINT

    if is_regex and _unrolled_size(pattern) > _MAX_REPEATED:
        raise _too_large_error()
    flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
    try:
        return regex.compile(pattern if is_regex else regex.escape(pattern), flags, cache_pattern=False)
    except RecursionError:
        raise LimitError("the pattern is nested too deeply.") from None
    except (regex.error, ValueError, OverflowError, KeyError) as error:
        # A position would be one in the translated pattern.
        problem = getattr(error, "msg", error)
        raise InvalidArgumentError(
            f"the pattern is not a valid regular expression: {problem}.", hint=DIALECT_HINT
        ) from None


def _too_large_error() -> LimitError:
    return LimitError(
        f"the pattern is too large: over {MAX_PATTERN:,} characters, or {_MAX_REPEATED:,} repeats."
    )


def _unrolled_size(pattern: str) -> int:
    """Estimate the size of a compiled pattern.

    The compiler writes out counted repeats, so `(a{1000}){1000}` costs a million times as much as `a`.
    """
    group_sizes = [0]  # The size so far of each group that is open, outermost first.
    last_item_size = 1
    for token in re.finditer(_TOKEN, pattern, re.S):
        if token[0] == "(":
            group_sizes.append(0)
        elif token["count"]:
            group_sizes[-1] += last_item_size * max(int(token["count"]) - 1, 0)
        else:
            closes_group = token[0] == ")" and len(group_sizes) > 1
            last_item_size = group_sizes.pop() if closes_group else 1
            group_sizes[-1] += last_item_size
    return sum(group_sizes)
