"""Globs, matched a name at a time, so that a walk can tell which directories are worth entering."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treehold._errors import InvalidArgumentError, LimitError
from treehold._paths.wildcards import escape as escape
from treehold._paths.wildcards import join_wildcards

MAX_LENGTH = 4096
MAX_ALTERNATIVES = 1024
_MAX_PATTERNS = 10_000
_ANY_DEPTH = None
_ANY_NAME = re.compile(".*", re.S)
_TOKEN = re.compile(r"\\.|\[[!^]?\]?(?:\\.|[^\]\\])*\]|.", re.S)
_POSIX_CLASS = re.compile(r"\[:\^?[a-zA-Z]+:\]$")
_MEMBER = re.compile(r"(\\.|.)(?:-(\\.|.))?", re.S)

_Segment = str | re.Pattern[str] | None
State = frozenset[int]
"""The places in the patterns that a path has reached."""


class Outlook(NamedTuple):
    """What can still match in a directory."""

    named: set[str]
    """The next names that some pattern spells out."""
    is_literal: bool
    """No other name can, so that no listing is needed."""
    is_deep: bool
    """Something in every directory beneath can."""
    takes_all: bool


class Globs:
    """Matches a path if any of its patterns does."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._segments: list[_Segment] = []
        self._ends: dict[int, int] = {}
        """The number of the pattern that ends at each place."""
        self.signs: set[str] = set()
        """The last name of every path that matches holds one of these, once it is put between slashes."""
        starts: list[int] = []
        for number, pattern in enumerate(patterns):
            for tokens in _alternatives(pattern):
                if len(starts) >= _MAX_PATTERNS:
                    raise LimitError(f"the globs have over {_MAX_PATTERNS:,} alternatives in all.")
                starts.append(len(self._segments))
                self._segments += _segments(pattern, tokens)
                self.signs.add(_sign(tokens))
                self._ends[len(self._segments)] = number
                self._segments.append("")  # no name is empty, so nothing goes past an end
        self.start = self._closed(starts)
        self._outlooks: dict[State, Outlook] = {}
        self._steps: dict[frozenset[int], State] = {}

    def step(self, state: State, name: str) -> State:
        reached = []
        for place in state:
            segment = self._segments[place]
            if segment is _ANY_DEPTH:
                reached.append(place)
            elif segment == name if isinstance(segment, str) else segment.fullmatch(name):
                reached.append(place + 1)
        key = frozenset(reached)
        if key not in self._steps:
            self._steps[key] = self._closed(reached)
        return self._steps[key]

    def matches(self, state: State) -> bool:
        return not self._ends.keys().isdisjoint(state)

    def matching(self, state: State) -> set[int]:
        """The numbers of the patterns that match."""
        return {self._ends[place] for place in state if place in self._ends}

    def reach(self, names: Iterable[str]) -> State:
        return functools.reduce(self.step, names, self.start)

    def can_go_on(self, state: State) -> bool:
        return not state <= self._ends.keys()

    def outlook(self, state: State) -> Outlook:
        if (known := self._outlooks.get(state)) is None:
            segments = [self._segments[place] for place in state]
            deep = [place for place in state if self._segments[place] is _ANY_DEPTH]
            known = self._outlooks[state] = Outlook(
                {segment for segment in segments if isinstance(segment, str) and segment},
                all(isinstance(segment, str) for segment in segments),
                bool(deep),
                any(self._segments[place + 1] == _ANY_NAME and place + 2 in self._ends for place in deep),
            )
        return known

    def _closed(self, places: Iterable[int]) -> State:
        """`**` also matches no directory at all."""
        return frozenset(
            each
            for place in places
            for each in range(place, place + 1 + (self._segments[place] is _ANY_DEPTH))
        )


def _bad(pattern: str, problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"the glob {pattern[:200]!r} {problem}.", hint="A backslash makes the next character literal."
    )


def expand(pattern: str) -> list[str]:
    """The pattern, once for each way through its braces."""
    return ["".join(way) for way in _alternatives(pattern)]


def _alternatives(pattern: str) -> list[list[str]]:
    """The pattern's tokens, once for each way through its braces."""
    if len(pattern) > MAX_LENGTH:
        raise LimitError(f"a glob is longer than {MAX_LENGTH:,} characters.")
    try:
        is_possible = 0 not in os.fsencode(pattern)
    except UnicodeEncodeError:
        is_possible = False
    if not is_possible:
        raise InvalidArgumentError(f"the glob {pattern[:200]!r} holds a character that no path can.")
    # For each open brace: the ways up to it, and the ways through its finished alternatives.
    open_braces: list[tuple[list[list[str]], list[list[str]]]] = []
    ways: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token == "{":
            open_braces.append((ways, []))
            ways = [[]]
        elif token == "," and open_braces:
            open_braces[-1][1].extend(ways)
            ways = [[]]
        elif token == "}" and open_braces:
            before, inside = open_braces.pop()
            if len(before) * (len(inside) + len(ways)) > MAX_ALTERNATIVES:
                raise LimitError(f"the glob {pattern[:200]!r} has over {MAX_ALTERNATIVES:,} alternatives.")
            ways = [start + rest for start in before for rest in inside + ways]
        elif token in ("}", "[", "\\"):
            raise _bad(pattern, f"has a {token} that is not paired")
        else:
            for way in ways:
                way.append(token)
    if open_braces:
        raise _bad(pattern, "has a { that is not closed")
    return ways


def _sign(tokens: list[str]) -> str:
    text = "".join("\0" if token[0] in "*?[" else token[-1] for token in tokens)
    last = next((name for name in reversed(text.split("/")) if name not in ("", ".")), "")
    return max(f"/{last}/".split("\0"), key=len).replace("//", "/")


def _segments(pattern: str, tokens: list[str]) -> list[_Segment]:
    names: list[list[str]] = [[]]
    for token in tokens:
        names.append([]) if token in ("/", "\\/") else names[-1].append(token)
    segments: list[_Segment] = []
    for name in names:
        if name == [".", "."]:
            raise _bad(pattern, "climbs out of its root")
        if name not in ([], ["."]) and not (name == ["*", "*"] and segments[-1:] == [_ANY_DEPTH]):
            segments.append(_ANY_DEPTH if name == ["*", "*"] else _segment(pattern, name))
    if not segments:
        raise _bad(pattern, "names nothing")
    # `src/**` is what is in src, not src itself.
    return [*segments, _segment(pattern, ["*"])] if segments[-1] is _ANY_DEPTH else segments


def _segment(pattern: str, tokens: list[str]) -> _Segment:
    if not any(token[0] in "*?[" for token in tokens):
        return "".join(token[-1] for token in tokens)
    stretches = [""]
    for token in tokens:
        if token == "*":
            stretches.append("")
        else:
            stretches[-1] += (
                "." if token == "?" else _bracket(pattern, token) if token[0] == "[" else re.escape(token[-1])
            )
    return re.compile(join_wildcards(stretches, ".*"), re.S)


def _bracket(pattern: str, token: str) -> str:
    if found := _POSIX_CLASS.search(token, 1):
        raise InvalidArgumentError(
            f"the glob {pattern[:200]!r} has the POSIX class {found[0]}, which is not supported.",
            hint="List the characters, as in [a-zA-Z] or [0-9].",
        )
    is_negated = token[1] in "!^"
    ranges = [(low[-1], (high or low)[-1]) for low, high in _MEMBER.findall(token[1 + is_negated : -1])]
    if not ranges or any(low > high for low, high in ranges):
        raise _bad(pattern, f"has {token[:40]}, which can match nothing")
    return (
        "["
        + "^" * is_negated
        + "".join(f"\\U{ord(low):08x}-\\U{ord(high):08x}" for low, high in ranges)
        + "]"
    )


def glob_list(name: str, given: str | Sequence[str] | None, default: tuple[str, ...]) -> tuple[str, ...]:
    globs = default if given is None else (given,) if isinstance(given, str) else given
    if not isinstance(globs, list | tuple) or not all(isinstance(each, str) for each in globs):
        raise InvalidArgumentError(f"{name} must be a glob or a list of them, not {given!r}.")
    return tuple(globs)


class GlobSelection(Globs):
    def __init__(self, patterns: Iterable[str], *, for_contents: bool = False) -> None:
        """If `for_contents`, a glob for directories stands for all that is in them."""
        plain: list[str] = []
        slashed: list[str] = []
        for pattern in patterns:
            ways = expand(pattern)
            if not any(map(_is_for_directories, ways)):
                plain.append(pattern)
                continue
            for way in ways:
                if not _is_for_directories(way):
                    plain.append(way)
                elif for_contents:
                    plain.append(way + "/**")
                else:
                    slashed.append(way)
        super().__init__(plain + slashed)
        self._has_slashed = bool(slashed)
        self._last_plain = max((end for end, number in self._ends.items() if number < len(plain)), default=-1)

    def selects(self, state: State, is_directory: bool) -> bool:
        return self.matches(state if is_directory or not self._has_slashed else self._plain(state))

    def outlook(self, state: State) -> Outlook:
        outlook = super().outlook(state)
        if self._has_slashed and outlook.takes_all:
            return outlook._replace(takes_all=super().outlook(self._plain(state)).takes_all)
        return outlook

    def _plain(self, state: State) -> State:
        return frozenset(place for place in state if place <= self._last_plain)


def _is_for_directories(way: str) -> bool:
    return way.endswith(("/", "/.")) and bool(way.strip("/"))
