"""Finding the paths that a tool's input names.

The files are saved before the tool runs even if they are ignored, and a change to a named path is credited to the
tool. This guesses generously. Saving one file too many costs little, so any word that is a file counts.
"""

import contextlib
import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

_MAX_CANDIDATES = 10_000
_MAX_GLOB_MATCHES = 200
_MAX_WORDS = 200
_MAX_PATH_LENGTH = 4095
_MAX_DIRECTORIES = 8
"""`cd` is no longer followed once there are this many directories to try."""

_NO_KEY = ""
"""Stands for the key of an input that is a bare string or list."""
_PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "absolute_path")
_COMMAND_KEYS = (_NO_KEY, "command", "cmd")
_DIRECTORY_KEYS = ("workdir", "dir_path", "directory", "cwd")

_PATH_IN_PATCH = re.compile(r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\s*$", re.M)
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\\.|[^\s'"<>|;&()=\\])+""")
"""A word as a shell splits it, with its quotes."""
_BARE_WORD = re.compile(r"""[^\s'"`<>|;&()=,\\]+""")
"""A word whatever the quotes around it. This finds the words of a command inside another, as in `sh -c`."""
_QUOTING_CHARACTERS = frozenset("'\"\\")


class NamedPaths(NamedTuple):
    """The real paths that a tool's input names, anywhere on this machine."""

    targets: list[str]
    """Those that are surely paths. A link is here both as itself and as what it leads to."""
    files: list[str]
    """The targets, and whatever else is the name of an existing file."""
    words: list[str]
    """The first of the other short strings, each of which may be a directory or a file that is yet to be made."""
    directories: list[str]
    """The directories that relative names may start at, with the agent's own first."""


def named_paths(tool_input: object, cwd: str) -> NamedPaths:
    """Return the paths that a tool's input may name.

    Args:
        tool_input: The tool's arguments, as any JSON value.
        cwd: The agent's current directory.
    """
    directories = _starting_directories(tool_input, cwd)
    candidates = itertools.islice(_candidates(tool_input, _NO_KEY, directories), _MAX_CANDIDATES)
    paths = NamedPaths([], [], [], [])
    for name, is_surely_a_path in candidates:
        for directory in directories:
            with contextlib.suppress(ValueError, OSError):  # No file can have that name.
                _add_candidate(paths, os.path.join(directory, os.path.expanduser(name)), is_surely_a_path)
    for directory in directories:
        with contextlib.suppress(ValueError, OSError):
            paths.directories.append(os.path.realpath(directory))
    return paths


def _add_candidate(paths: NamedPaths, path: str, is_surely_a_path: bool) -> None:
    if len(path) > _MAX_PATH_LENGTH:
        return
    if is_surely_a_path:
        directory, name = os.path.split(path)
        real_path = os.path.realpath(path)
        paths.targets.append(real_path)
        paths.files.append(real_path)
        if os.path.islink(path):
            paths.targets.append(os.path.join(os.path.realpath(directory), name))
    elif os.path.isfile(path):
        paths.files.append(os.path.realpath(path))
    elif len(paths.words) < _MAX_WORDS and "\n" not in path:
        paths.words.append(os.path.realpath(path))


def _starting_directories(tool_input: object, cwd: str) -> list[str]:
    """Return the directories that a relative name may start at: `cwd`, and any that the input gives."""
    directories = [cwd]
    if isinstance(tool_input, dict):
        for key in _DIRECTORY_KEYS:
            if isinstance(tool_input.get(key), str) and tool_input[key]:
                directories.append(os.path.join(cwd, tool_input[key]))
    return directories


def _candidates(value: object, key: str, directories: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield each string that may be a path, and whether it surely is one, even if no file is there yet.

    `key` is the key that `value` was found under. A `cd` in a command adds to `directories`.
    """
    if isinstance(value, dict):
        for inner_key, item in value.items():
            yield from _candidates(item, inner_key, directories)
    elif isinstance(value, list):
        for item in value:
            yield from _candidates(item, key, directories)
    elif isinstance(value, str):
        yield value, key in _PATH_KEYS
        for name in _PATH_IN_PATCH.findall(value):
            yield name, True
        if key in _COMMAND_KEYS:
            for word in _command_words(value, directories):
                yield word, False


def _command_words(command: str, directories: list[str]) -> Iterator[str]:
    """Yield the words of a shell command, and the names that its wildcards match."""
    shell_words = [_unquote(word) for word in _SHELL_WORD.findall(command)]
    _add_cd_targets(shell_words, directories)
    for word in dict.fromkeys(shell_words + _BARE_WORD.findall(command)):
        yield word
        yield from _wildcard_matches(word, directories)


def _add_cd_targets(words: list[str], directories: list[str]) -> None:
    """Add where each `cd` may lead: from the first directory, as in a subshell, and from the latest."""
    for word, next_word in itertools.pairwise(words):
        if word == "cd" and len(directories) < _MAX_DIRECTORIES:
            targets = [
                os.path.join(start, os.path.expanduser(next_word))
                for start in (directories[0], directories[-1])
            ]
            directories.extend(dict.fromkeys(targets))


def _wildcard_matches(word: str, directories: list[str]) -> Iterator[str]:
    """Yield what a word with a `*` matches. Only its last name may have one, so that it costs one listing."""
    if "*" not in word or "*" in os.path.dirname(word) or "\0" in word:
        return
    for directory in directories:
        with contextlib.suppress(ValueError):
            yield from itertools.islice(glob.iglob(word, root_dir=directory), _MAX_GLOB_MATCHES)


def _unquote(word: str) -> str:
    """Return a word without its shell quoting, or as it is if that is broken or it is too long for a path."""
    if len(word) > _MAX_PATH_LENGTH or _QUOTING_CHARACTERS.isdisjoint(word):
        return word
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return word
