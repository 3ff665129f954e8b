"""The patterns of ignore files, with git's meaning.

`pathspec` departs from git on character classes, escapes, trailing tabs and names that hold a
newline, and each such difference would silently leave a file out of a checkpoint. As in git,
patterns match bytes: both sides are read as Latin-1, so that a character stands for one byte.
"""

import codecs
import functools
import itertools
import os
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec

from treehold._paths.wildcards import escape, join_wildcards

_POSIX_CLASSES = {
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
_STAR = "*"
_SLASH = "/"
_MATCH_NOTHING = "(?!)"
_BRACKET_MEMBER = re.compile(r"\[:(?P<posix>[^\]]*):\]|(?P<low>\\.|[^\\])(?:-(?P<high>\\.|[^\]\\]))?", re.S)


class NameFolding(NamedTuple):
    """Which differences between names a repository disregards."""

    ignore_case: bool = False
    """As in git, this concerns only the letters of ASCII."""
    precompose: bool = False
    """Whether a letter and a combining accent in a name on the disk count as the accented letter."""

    def fold(self, path: str) -> bytes:
        """Return the form in which a path is compared."""
        if self.precompose and not path.isascii():
            import unicodedata

            path = unicodedata.normalize("NFC", path)
        data = os.fsencode(path)
        return data.lower() if self.ignore_case else data


EXACT = NameFolding()


class IgnoreFile(NamedTuple):
    """The text of an ignore file, and how to make a path relative to the directory where its patterns start."""

    text: bytes
    cut: int = 0
    """How many characters to take from the start of the path."""
    prefix: str = ""
    """What to put in their place. It is empty unless that directory is above the workspace's root."""


class _Pattern(msgspec.Struct, frozen=True):
    """One line of an ignore file."""

    ignores: bool
    """False if it starts with `!`."""
    directories_only: bool
    is_anchored: bool
    """Whether it is matched against the whole path, and not only the last name."""
    names: list[str | None]
    """A regular expression for each name of the path, or None for `**`."""
    last_tokens: list[str]
    """The tokens of its last name."""


class _Run(msgspec.Struct, frozen=True):
    """Consecutive patterns that all ignore or all include, joined so that they cost two matches."""

    ignores: bool
    by_name: re.Pattern[str]
    by_path: re.Pattern[str]


class _NameLiterals(NamedTuple):
    """Literal text from the last name of each pattern that ignores. A name that is ignored has one."""

    whole_names: set[str]
    suffixes: tuple[str, ...]
    substrings: set[str]
    """One that starts with a slash must be at the start of the name."""


class IgnoreRules:
    """The patterns of one ignore file. Paths are relative to the directory that holds it."""

    def __init__(self, text: bytes, folding: NameFolding = EXACT) -> None:
        self._folding = folding if any(folding) else None
        lines = text.removeprefix(codecs.BOM_UTF8).decode("latin-1").split("\n")
        parsed = (_parse(line, folding.ignore_case) for line in lines)
        self._patterns = [pattern for pattern in parsed if pattern is not None]

    def match(self, path: str, is_directory: bool) -> bool | None:
        """Return whether the last pattern that matches a path ignores it, or None if none matches.

        Only the path itself is matched, and not the directories above it.
        """
        path = _as_bytes(path) if self._folding is None else self._folding.fold(path).decode("latin-1")
        name = path.rpartition("/")[2]
        runs = self._for_directories if is_directory else self._for_files
        for run in runs:
            if run.by_name.fullmatch(name) or run.by_path.fullmatch(path):
                return run.ignores
        return None

    def possibly_ignored(self, names: Collection[str]) -> Collection[str]:
        """Return the names that some pattern could ignore. This is far quicker than matching each one."""
        joined = "/" + "/".join(names)
        if not joined.isascii():
            return names
        if self._folding is None or not self._folding.ignore_case:
            return self._with_literals(names, joined)
        joined = joined.lower()
        found = self._with_literals(joined[1:].split("/"), joined)
        return [name for name in names if name.lower() in found] if found else ()

    def _with_literals(self, names: Collection[str], joined: str) -> set[str]:
        """Return the names that have one of the `_name_literals`. In `joined`, each name follows a slash."""
        whole_names, suffixes, substrings = self._name_literals
        found = whole_names.intersection(names)
        if suffixes:
            found.update([name for name in names if name.endswith(suffixes)])
        for substring in substrings:
            if substring in joined:
                found.update([name for name in names if substring in "/" + name])
        return found

    def can_match_beneath(self, directory: str) -> bool:
        """Return whether a pattern that spells out its directories could match something under this one."""
        names = _as_bytes(directory).split("/")
        return any(_reaches_into(pattern, names) for pattern in self._patterns)

    # Compiling is put off because `possibly_ignored` often leaves nothing to match.

    @functools.cached_property
    def _for_directories(self) -> list[_Run]:
        return _runs(self._patterns)

    @functools.cached_property
    def _for_files(self) -> list[_Run]:
        return _runs([pattern for pattern in self._patterns if not pattern.directories_only])

    @functools.cached_property
    def _name_literals(self) -> _NameLiterals:
        """From each pattern's last name: all of it, or else its end, or else its longest literal stretch."""
        whole_names = set()
        suffixes = set()
        substrings = set()
        for pattern in self._patterns:
            if not pattern.ignores:
                continue
            text = "".join("\0" if _is_wildcard(token) else token[-1] for token in pattern.last_tokens)
            stretches = f"/{text}".split("\0")
            if len(stretches) == 1:
                whole_names.add(text)
            elif stretches[-1]:
                suffixes.add(stretches[-1])
            else:
                substrings.add(max(stretches, key=len))
        return _NameLiterals(whole_names, tuple(suffixes), substrings)


@functools.lru_cache(maxsize=1024)
def ignore_rules(text: bytes, folding: NameFolding = EXACT) -> IgnoreRules:
    """Return the rules in an ignore file. Files with the same content are compiled once."""
    return IgnoreRules(text, folding)


def is_ignored_by(files: Iterable[IgnoreFile], path: str, is_directory: bool, folding: NameFolding) -> bool:
    """Return whether the first of these files that has a pattern for the path ignores it."""
    for text, cut, prefix in files:
        is_ignored = ignore_rules(text, folding).match(prefix + path[cut:], is_directory)
        if is_ignored is not None:
            return is_ignored
    return False


def matches_wildcards(pattern: str, text: str, *, ignore_case: bool = False) -> bool:
    """Return whether a pattern matches the whole of a path or a URL, as a condition in git's configuration does."""
    tokens = _tokens(_as_bytes(pattern), ignore_case)
    if tokens is None:
        return False
    names = [_name_expression(name) for name in _split_names(tokens)]
    folded = NameFolding(ignore_case).fold(text).decode("latin-1")
    # An absolute path and a URL have empty names.
    return re.fullmatch(_path_expression(names, any_name="[^/]*"), folded, re.S) is not None


def literal_pattern(path: str) -> str:
    """Return the line of an ignore file that matches one path.

    A pattern cannot hold a line ending, so any character matches in place of one.
    """
    return "/" + escape(path).replace(" ", "\\ ").replace("\n", "?").replace("\r", "?")


def _as_bytes(path: str) -> str:
    """Return a path with one character for each of its bytes."""
    return path if path.isascii() else os.fsencode(path).decode("latin-1")


def _reaches_into(pattern: _Pattern, names: list[str]) -> bool:
    if not (pattern.is_anchored and pattern.ignores) or pattern.names[0] is None:
        return False
    for expression, name in zip(pattern.names, names, strict=False):
        if expression is None:
            return True
        if not re.fullmatch(expression, name):
            return False
    return len(pattern.names) > len(names)


def _runs(patterns: list[_Pattern]) -> list[_Run]:
    """Compile patterns into runs, the last first, because the last pattern that matches decides."""
    runs = []
    for ignores, group in itertools.groupby(reversed(patterns), lambda pattern: pattern.ignores):
        by_name: list[str] = []
        by_path: list[str] = []
        for pattern in group:
            expressions = by_path if pattern.is_anchored else by_name
            expressions.append(_path_expression(pattern.names))
        runs.append(_Run(ignores, _compile_any(by_name), _compile_any(by_path)))
    return runs


def _compile_any(expressions: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(expressions) or _MATCH_NOTHING, re.S)


def _path_expression(names: list[str | None], any_name: str = "[^/]+") -> str:
    """Join the expressions for a pattern's names into one for a path."""
    if names[-1] is None:
        names = [*names, any_name]  # `a/**` is what is in the directory, not the directory itself.
    stretches = [""]
    for name in names:
        if name is None:
            stretches.append("")
        else:
            stretches[-1] += name + "/"
    stretches[-1] = stretches[-1].removesuffix("/")
    return join_wildcards(stretches, f"(?:{any_name}/)*")


def _parse(line: str, ignore_case: bool) -> _Pattern | None:
    """Parse one line. Return None if it is blank, a comment, or malformed, as git then ignores it."""
    line = line.removesuffix("\r").partition("\0")[0]
    if line.startswith("#"):
        return None
    line = _without_trailing_spaces(line)
    ignores = not line.startswith("!")
    line = line.removeprefix("!")
    directories_only = line.endswith("/")
    line = line.removesuffix("/")
    is_anchored = "/" in line
    tokens = _tokens(line.removeprefix("/"), ignore_case)
    if not tokens:
        return None
    names = _split_names(tokens)
    expressions = [_name_expression(name) for name in names]
    return _Pattern(ignores, directories_only, is_anchored, expressions, last_tokens=names[-1])


def _split_names(tokens: list[str]) -> list[list[str]]:
    """Return the tokens of each name, without the slashes between them."""
    names: list[list[str]] = [[]]
    for token in tokens:
        if token == _SLASH:
            names.append([])
        else:
            names[-1].append(token)
    return names


def _without_trailing_spaces(line: str) -> str:
    """Remove the spaces at the end of a line, but for one that a backslash escapes."""
    trimmed = line.rstrip(" ")
    backslash_count = len(trimmed) - len(trimmed.rstrip("\\"))
    return line[: len(trimmed) + 1] if backslash_count % 2 else trimmed


def _name_expression(tokens: list[str]) -> str | None:
    """Return the regular expression for one name, or None if the name is `**`."""
    if len(tokens) > 1 and set(tokens) == {_STAR}:
        return None
    stretches = [""]
    for token in tokens:
        if token == _STAR:
            stretches.append("")
        else:
            stretches[-1] += token
    return join_wildcards(stretches, "[^/]*")


def _tokens(pattern: str, ignore_case: bool) -> list[str] | None:
    """Split a pattern into stars, slashes and expressions for one byte. Return None if it is malformed.

    With `ignore_case`, they are for a path in lower case. As in git, a capital letter that is escaped or stands
    alone in brackets then matches nothing.
    """
    tokens = []
    position = 0
    while position < len(pattern):
        character = pattern[position]
        position += 1
        if character == "[":
            bracket = _bracket_expression(pattern, position, ignore_case)
            if bracket is None:
                return None
            token, position = bracket
        elif character == "\\":
            if position == len(pattern):
                return None
            token = re.escape(pattern[position])
            position += 1
        elif character == "*":
            token = _STAR
        elif character == "?":
            token = "[^/]"
        elif ignore_case and "A" <= character <= "Z":
            token = character.lower()
        else:
            token = re.escape(character)
        tokens.append(token)
    return tokens


def _is_wildcard(token: str) -> bool:
    """Return whether a token is a wildcard. Any other is one character, perhaps after a backslash."""
    return token == _STAR or len(token) > 2


def _bracket_expression(pattern: str, position: int, ignore_case: bool) -> tuple[str, int] | None:
    """Translate the bracket expression whose `[` is just before a position.

    Returns the regular expression and the position after the `]`, or None if it is malformed.
    """
    opening = "["
    if pattern.startswith(("!", "^"), position):
        opening = "[^"
        position += 1
    members = ""
    # A `]` that comes first is a member, and not the end.
    while not (members and pattern.startswith("]", position)):
        member = _BRACKET_MEMBER.match(pattern, position)
        if member is None:
            return None
        if member["posix"] is None:
            low = ord(member["low"][-1])
            high = max(low, ord(member["high"][-1])) if member["high"] else low
            members += f"\\x{low:02x}-\\x{high:02x}"
            if ignore_case and member["high"]:
                last = min(ord(member["high"][-1]), ord("Z"))
                members += bytes(range(max(low, ord("A")), last + 1)).decode().lower()
        elif ignore_case and member["posix"] == "upper":
            members += _POSIX_CLASSES["alpha"]
        elif member["posix"] in _POSIX_CLASSES:
            members += _POSIX_CLASSES[member["posix"]]
        else:
            return None
        position = member.end()
    return f"(?!/){opening}{members}]", position + 1
