"""Ignore files, with git's meaning.

`pathspec` departs from git on character classes, escapes, trailing tabs and names that hold a
newline, and each such difference would silently leave a file out of a checkpoint. As in git,
patterns match bytes: both sides are read as Latin-1, so that a character stands for one byte.
"""

import functools
import itertools
import os
import re
from collections.abc import Collection
from typing import NamedTuple

from treehold._paths.wildcards import escape, join_wildcards

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_STAR, _SLASH = "*", "/"
_ANY_DIRECTORIES = "(?:[^/]+/)*"


class _Pattern(NamedTuple):
    ignores: bool
    directories_only: bool
    anchored: bool
    names: list[str | None]
    """A regular expression for each name of the path; None for `**`."""
    last: list[str]
    """The tokens of its last name."""


class _Run(NamedTuple):
    """Consecutive patterns of one polarity, joined so that they cost two matches."""

    ignores: bool
    by_name: re.Pattern[str]
    by_path: re.Pattern[str]


class IgnoreRules:
    def __init__(self, text: bytes) -> None:
        lines = text.removeprefix(b"\xef\xbb\xbf").decode("latin-1").split("\n")
        self._patterns = [pattern for line in lines if (pattern := _parse(line))]
        self._for_directories = _runs(self._patterns)
        self._for_files = _runs([pattern for pattern in self._patterns if not pattern.directories_only])

    def match(self, path: str, is_directory: bool) -> bool | None:
        """Whether the last pattern that matches `path` itself ignores it; None if none matches."""
        path = _as_bytes(path)
        name = path.rpartition("/")[2]
        for run in self._for_directories if is_directory else self._for_files:
            if run.by_name.fullmatch(name) or run.by_path.fullmatch(path):
                return run.ignores
        return None

    def suspects(self, names: Collection[str]) -> Collection[str]:
        """The names that some pattern could ignore. It is far quicker than a verdict on each."""
        whole, endings, inner = self._signs
        joined = "/" + "/".join(names)
        if not joined.isascii():
            return names
        found = whole.intersection(names)
        found.update([name for name in names if name.endswith(endings)] if endings else ())
        for sign in inner:
            if sign in joined:
                found.update([name for name in names if sign in "/" + name])
        return found

    @functools.cached_property
    def _signs(self) -> tuple[set[str], tuple[str, ...], set[str]]:
        """Of the last name of each pattern: all of it, or else its end, or else its longest plain stretch."""
        whole, endings, inner = set(), set(), set()
        for pattern in (each for each in self._patterns if each.ignores):
            text = "".join("\0" if token == _STAR or len(token) > 2 else token[-1] for token in pattern.last)
            stretches = f"/{text}".split("\0")
            if len(stretches) == 1:
                whole.add(text)
            elif stretches[-1]:
                endings.add(stretches[-1])
            else:
                inner.add(max(stretches, key=len))
        return whole, tuple(endings), inner

    def reaches_into(self, directory: str) -> bool:
        """Whether a pattern that spells out its directories could match something under this one."""
        names = _as_bytes(directory).split("/")
        return any(_reaches_into(pattern, names) for pattern in self._patterns)


@functools.lru_cache(maxsize=1024)
def ignore_rules(text: bytes) -> IgnoreRules:
    return IgnoreRules(text)


def literal_pattern(path: str) -> str:
    """Return the line of an ignore file that matches one path.

    A pattern cannot hold a line ending, so any character matches in place of one.
    """
    return "/" + escape(path).replace(" ", "\\ ").replace("\n", "?").replace("\r", "?")


def _as_bytes(path: str) -> str:
    return path if path.isascii() else os.fsencode(path).decode("latin-1")


def _reaches_into(pattern: _Pattern, names: list[str]) -> bool:
    if not (pattern.anchored and pattern.ignores) or pattern.names[0] is None:
        return False
    for expression, name in zip(pattern.names, names, strict=False):
        if expression is None:
            return True
        if not re.fullmatch(expression, name):
            return False
    return len(pattern.names) > len(names)


def _runs(patterns: list[_Pattern]) -> list[_Run]:
    runs = []
    for ignores, group in itertools.groupby(reversed(patterns), lambda pattern: pattern.ignores):
        expressions: tuple[list[str], list[str]] = [], []
        for pattern in group:
            expressions[pattern.anchored].append(_path_expression(pattern.names))
        runs.append(_Run(ignores, *(re.compile("|".join(each) or "(?!)", re.S) for each in expressions)))
    return runs


def _path_expression(names: list[str | None]) -> str:
    if names[-1] is None:
        names = [*names, "[^/]+"]
    stretches = [""]
    for name in names:
        if name is None:
            stretches.append("")
        else:
            stretches[-1] += name + "/"
    stretches[-1] = stretches[-1].removesuffix("/")
    return join_wildcards(stretches, _ANY_DIRECTORIES)


def _parse(line: str) -> _Pattern | None:
    line = line.removesuffix("\r").partition("\0")[0]
    if line.startswith("#"):
        return None
    trimmed = line.rstrip(" ")
    escaped = (len(trimmed) - len(trimmed.rstrip("\\"))) % 2
    line = line[: len(trimmed) + escaped]
    ignores = not line.startswith("!")
    line = line.removeprefix("!")
    directories_only = line.endswith("/")
    line = line.removesuffix("/")
    anchored = "/" in line
    tokens = _tokens(line.removeprefix("/"))
    if not tokens:
        return None
    names: list[list[str]] = [[]]
    for token in tokens:
        if token == _SLASH:
            names.append([])
        else:
            names[-1].append(token)
    return _Pattern(
        ignores, directories_only, anchored, [_name_expression(name) for name in names], names[-1]
    )


def _name_expression(tokens: list[str]) -> str | None:
    if len(tokens) > 1 and set(tokens) == {_STAR}:
        return None
    stretches = [""]
    for token in tokens:
        if token == _STAR:
            stretches.append("")
        else:
            stretches[-1] += token
    return join_wildcards(stretches, "[^/]*")


def _tokens(pattern: str) -> list[str] | None:
    """A star, a slash or an expression for each byte that is matched; None if malformed."""
    tokens, at = [], 0
    while at < len(pattern):
        character, at = pattern[at], at + 1
        if character == "[":
            bracket = _bracket(pattern, at)
            if bracket is None:
                return None
            token, at = bracket
        elif character == "\\":
            if at == len(pattern):
                return None
            token, at = re.escape(pattern[at]), at + 1
        else:
            token = {"*": _STAR, "?": "[^/]"}.get(character) or re.escape(character)
        tokens.append(token)
    return tokens


_MEMBER = re.compile(r"\[:([^\]]*):\]|(\\.|[^\\])(?:-(\\.|[^\]\\]))?", re.S)


def _bracket(pattern: str, at: int) -> tuple[str, int] | None:
    negated = pattern.startswith(("!", "^"), at)
    at += negated
    members = ""
    while not (members and pattern.startswith("]", at)):
        member = _MEMBER.match(pattern, at)
        if member is None or (member[1] is not None and member[1] not in _CLASSES):
            return None
        if member[1]:
            members += _CLASSES[member[1]]
        else:
            low = ord(member[2][-1])
            high = max(low, ord(member[3][-1])) if member[3] else low
            members += f"\\x{low:02x}-\\x{high:02x}"
        at = member.end()
    return f"(?!/)[{'^' * negated}{members}]", at + 1
