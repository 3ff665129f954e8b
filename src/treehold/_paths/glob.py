"""Globs, matched one name at a time, so that a walk can tell which directories are worth entering.

The patterns are split at slashes into segments, which are laid end to end in one list. Matching a
path moves a set of positions through that list.
"""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treehold._errors import InvalidArgumentError, LimitError
from treehold._paths.wildcards import join_wildcards

MAX_LENGTH = 4096
MAX_ALTERNATIVES = 1024
_MAX_PATTERNS = 10_000
_ANY_DEPTH = None
_ANY_NAME = re.compile(".*", re.S)
_TOKEN = re.compile(r"\\.|\[[!^]?\]?(?:\\.|[^\]\\])*\]|.", re.S)
"""An escaped character, a bracket expression, or any other character."""
_POSIX_CLASS = re.compile(r"\[:\^?[a-zA-Z]+:\]$")
_BRACKET_MEMBER = re.compile(r"(\\.|.)(?:-(\\.|.))?", re.S)

_Segment = str | re.Pattern[str] | None
"""A literal name, an expression for a name, or `_ANY_DEPTH` for `**`."""
State = frozenset[int]
"""The positions in the patterns that a path has reached. If it is empty, nothing beneath can match."""


class Outlook(NamedTuple):
    """What can still match in a directory."""

    literal_names: set[str]
    """The names in it that some pattern spells out."""
    is_literal: bool
    """Whether no other name can match, so that the directory need not be listed."""
    is_deep: bool
    """Whether something can match in every directory beneath it."""
    matches_everything: bool
    """Whether everything beneath it matches."""


class Globs:
    """A set of globs, which matches a path if any one of them does.

    Attributes:
        start: The state at the root.
        name_literals: Literal text for ruling out names quickly. The last name of every path that matches
            holds one of these, once it is put between slashes.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._segments: list[_Segment] = []
        self._ends: dict[int, int] = {}
        """The number of the pattern that ends at each position."""
        self.name_literals: set[str] = set()
        starts: list[int] = []
        for number, pattern in enumerate(patterns):
            for tokens in _alternatives(pattern):
                if len(starts) >= _MAX_PATTERNS:
                    raise LimitError(f"the globs have over {_MAX_PATTERNS:,} alternatives in all.")
                starts.append(len(self._segments))
                self._segments += _segments(pattern, tokens)
                self.name_literals.add(_name_literal(tokens))
                self._ends[len(self._segments)] = number
                self._segments.append("")  # No name is empty, so nothing goes past an end.
        self.start = self._state_at(starts)
        # These have one entry for each state, however many paths are matched.
        self._outlooks: dict[State, Outlook] = {}
        self._states: dict[frozenset[int], State] = {}

    def step(self, state: State, name: str) -> State:
        """Return the state of the entry `name` in a directory whose state is `state`."""
        # A walk calls this for every entry, so the test of a segment is written inline.
        reached = []
        for position in state:
            segment = self._segments[position]
            if segment is _ANY_DEPTH:
                reached.append(position)
            elif isinstance(segment, str):
                if segment == name:
                    reached.append(position + 1)
            elif segment.fullmatch(name):
                reached.append(position + 1)
        key = frozenset(reached)
        if key not in self._states:
            self._states[key] = self._state_at(reached)
        return self._states[key]

    def matches(self, state: State) -> bool:
        """Return whether some pattern matches the path that has this state."""
        return not self._ends.keys().isdisjoint(state)

    def matching(self, state: State) -> set[int]:
        """Return the numbers of the patterns that match, counting from 0."""
        return {self._ends[position] for position in state if position in self._ends}

    def state_of(self, names: Iterable[str]) -> State:
        """Return the state of the path that has these names."""
        return functools.reduce(self.step, names, self.start)

    def can_match_beneath(self, state: State) -> bool:
        """Return whether some path beneath one with this state could match."""
        return not state <= self._ends.keys()

    def outlook(self, state: State) -> Outlook:
        """Return what can still match in a directory that has this state."""
        outlook = self._outlooks.get(state)
        if outlook is None:
            outlook = self._outlooks[state] = self._compute_outlook(state)
        return outlook

    def _compute_outlook(self, state: State) -> Outlook:
        segments = [self._segments[position] for position in state]
        deep = [position for position in state if self._segments[position] is _ANY_DEPTH]
        return Outlook(
            literal_names={segment for segment in segments if isinstance(segment, str) and segment},
            is_literal=all(isinstance(segment, str) for segment in segments),
            is_deep=bool(deep),
            # That is, some pattern ends in `**/*`.
            matches_everything=any(
                self._segments[position + 1] == _ANY_NAME and position + 2 in self._ends for position in deep
            ),
        )

    def _state_at(self, positions: Sequence[int]) -> State:
        """Return these positions and the one after each `**`, which also matches no directory at all."""
        following = [position + 1 for position in positions if self._segments[position] is _ANY_DEPTH]
        return frozenset([*positions, *following])


class GlobSelection(Globs):
    """A set of globs in which one that ends in a slash selects only directories."""

    def __init__(self, patterns: Iterable[str], *, for_contents: bool = False) -> None:
        """With `for_contents`, a glob for directories selects all that is in them instead."""
        for_any_kind: list[str] = []
        for_directories: list[str] = []
        for pattern in patterns:
            alternatives = expand(pattern)
            if not any(map(_is_for_directories, alternatives)):
                for_any_kind.append(pattern)
                continue
            for alternative in alternatives:
                if not _is_for_directories(alternative):
                    for_any_kind.append(alternative)
                elif for_contents:
                    for_any_kind.append(alternative + "/**")
                else:
                    for_directories.append(alternative)
        super().__init__(for_any_kind + for_directories)
        self._has_directory_globs = bool(for_directories)
        # The globs for directories come last, so every position after this one is theirs.
        self._last_file_position = max(
            (end for end, number in self._ends.items() if number < len(for_any_kind)), default=-1
        )

    def selects(self, state: State, is_directory: bool) -> bool:
        """Return whether an entry of this kind, with this state, is selected."""
        if is_directory or not self._has_directory_globs:
            return self.matches(state)
        return self.matches(self._for_files(state))

    def outlook(self, state: State) -> Outlook:
        """Return what can still be selected in a directory. A glob for directories never takes all."""
        outlook = super().outlook(state)
        if self._has_directory_globs and outlook.matches_everything:
            return outlook._replace(
                matches_everything=super().outlook(self._for_files(state)).matches_everything
            )
        return outlook

    def _for_files(self, state: State) -> State:
        return frozenset(position for position in state if position <= self._last_file_position)


def glob_list(name: str, given: str | Sequence[str] | None, default: tuple[str, ...]) -> tuple[str, ...]:
    """Return the globs in the argument called `name`, which may be one glob, a list of them, or None."""
    if given is None:
        return default
    if isinstance(given, str):
        return (given,)
    if not isinstance(given, list | tuple) or not all(isinstance(glob, str) for glob in given):
        raise InvalidArgumentError(f"{name} must be a glob or a list of them, not {given!r}.")
    return tuple(given)


def expand(pattern: str) -> list[str]:
    """Return the patterns without braces that a pattern stands for."""
    return ["".join(tokens) for tokens in _alternatives(pattern)]


def _is_for_directories(pattern: str) -> bool:
    return pattern.endswith(("/", "/.")) and bool(pattern.strip("/"))


def _invalid(pattern: str, problem: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"the glob {pattern[:200]!r} {problem}.", hint="A backslash makes the next character literal."
    )


def _check_text(pattern: str) -> None:
    """Refuse a pattern that is too long, or that has a character that no path can have."""
    if len(pattern) > MAX_LENGTH:
        raise LimitError(f"a glob is longer than {MAX_LENGTH:,} characters.")
    try:
        is_possible = b"\0" not in os.fsencode(pattern)
    except UnicodeEncodeError:
        is_possible = False
    if not is_possible:
        raise InvalidArgumentError(f"the glob {pattern[:200]!r} holds a character that no path can.")


def _alternatives(pattern: str) -> list[list[str]]:
    """Return a pattern's tokens, once for each choice among its braces."""
    _check_text(pattern)
    # For each open brace: the alternatives for what comes before it, and the finished ones inside it.
    open_braces: list[tuple[list[list[str]], list[list[str]]]] = []
    current: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token == "{":
            open_braces.append((current, []))
            current = [[]]
        elif token == "," and open_braces:
            _, inside = open_braces[-1]
            inside.extend(current)
            current = [[]]
        elif token == "}" and open_braces:
            before, inside = open_braces.pop()
            inside.extend(current)
            if len(before) * len(inside) > MAX_ALTERNATIVES:
                raise LimitError(f"the glob {pattern[:200]!r} has over {MAX_ALTERNATIVES:,} alternatives.")
            current = [start + rest for start in before for rest in inside]
        elif token in ("}", "[", "\\"):
            raise _invalid(pattern, f"has a {token} that is not paired")
        else:
            for tokens in current:
                tokens.append(token)
    if open_braces:
        raise _invalid(pattern, "has a { that is not closed")
    return current


def _is_wildcard(token: str) -> bool:
    """Return whether a token is a wildcard. Any other stands for its last character."""
    return token[0] in "*?["


def _name_literal(tokens: list[str]) -> str:
    """Return the longest literal text in a pattern's last name, with a slash for each end that it touches."""
    text = "".join("\0" if _is_wildcard(token) else token[-1] for token in tokens)
    last_name = next((name for name in reversed(text.split("/")) if name not in ("", ".")), "")
    return max(f"/{last_name}/".split("\0"), key=len).replace("//", "/")


def _segments(pattern: str, tokens: list[str]) -> list[_Segment]:
    """Split one alternative of a pattern at its slashes, and compile each part."""
    names: list[list[str]] = [[]]
    for token in tokens:
        if token in ("/", "\\/"):
            names.append([])
        else:
            names[-1].append(token)

    segments: list[_Segment] = []
    for name in names:
        if name == [".", "."]:
            raise _invalid(pattern, "climbs out of its root")
        if name == ["*", "*"]:
            if segments[-1:] != [_ANY_DEPTH]:
                segments.append(_ANY_DEPTH)
        elif name not in ([], ["."]):
            segments.append(_segment(pattern, name))
    if not segments:
        raise _invalid(pattern, "names nothing")
    if segments[-1] is _ANY_DEPTH:
        segments.append(_ANY_NAME)  # `src/**` is what is in src, not src itself.
    return segments


def _segment(pattern: str, tokens: list[str]) -> _Segment:
    """Return the name that these tokens spell out, or an expression if they have wildcards."""
    if not any(map(_is_wildcard, tokens)):
        return "".join(token[-1] for token in tokens)
    stretches = [""]
    for token in tokens:
        if token == "*":
            stretches.append("")
        elif token == "?":
            stretches[-1] += "."
        elif token[0] == "[":
            stretches[-1] += _bracket_expression(pattern, token)
        else:
            stretches[-1] += re.escape(token[-1])
    return re.compile(join_wildcards(stretches, ".*"), re.S)


def _bracket_expression(pattern: str, token: str) -> str:
    """Translate a token such as `[!a-z]` into a regular expression."""
    if posix_class := _POSIX_CLASS.search(token, 1):
        raise InvalidArgumentError(
            f"the glob {pattern[:200]!r} has the POSIX class {posix_class[0]}, which is not supported.",
            hint="List the characters, as in [a-zA-Z] or [0-9].",
        )
    is_negated = token[1] in "!^"
    members = token[2:-1] if is_negated else token[1:-1]
    ranges = [(low[-1], (high or low)[-1]) for low, high in _BRACKET_MEMBER.findall(members)]
    if not ranges or any(low > high for low, high in ranges):
        raise _invalid(pattern, f"has {token[:40]}, which can match nothing")
    body = "".join(f"\\U{ord(low):08x}-\\U{ord(high):08x}" for low, high in ranges)
    return f"[^{body}]" if is_negated else f"[{body}]"
