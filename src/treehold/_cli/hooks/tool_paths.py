"""The files that a tool's input names."""

import contextlib
import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

_MAX_WORDS = 10_000
_MAX_MATCHES = 200
_MAX_PATH = 4095
_PATH_KEYS = ("file_path", "path", "notebook_path", "absolute_path")
_COMMAND_KEYS = ("", "command", "cmd")
_DIRECTORY_KEYS = ("workdir", "dir_path", "directory", "cwd")
_IN_A_PATCH = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$", re.M)
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\\.|[^\s'"<>|;&()=\\])+""")
_BARE_WORD = re.compile(r"""[^\s'"`<>|;&()=,\\]+""")


def named_files(given: object, cwd: str, root: str) -> list[Path]:
    """Those under `root`. Saving one too many costs little, so any word that is a file counts."""
    found: dict[str, None] = {}
    places = [cwd]
    for key in _DIRECTORY_KEYS if isinstance(given, dict) else ():
        if isinstance(given, dict) and isinstance(given.get(key), str):
            places.append(os.path.join(cwd, given[key]))
    for name, may_be_new in itertools.islice(_names(given, "", places), _MAX_WORDS):
        for place in places:
            with contextlib.suppress(ValueError, OSError):  # no file can have that name
                path = os.path.join(place, os.path.expanduser(name))
                if len(path) <= _MAX_PATH and (may_be_new or os.path.isfile(path)):
                    found[os.path.realpath(path)] = None
    return [path for path in map(Path, found) if path.is_relative_to(root)]


def _names(given: object, key: str, places: list[str]) -> Iterator[tuple[str, bool]]:
    """Each with whether it is a path for certain."""
    if isinstance(given, dict | list):
        for name, each in given.items() if isinstance(given, dict) else ((key, each) for each in given):
            yield from _names(each, name, places)
    elif isinstance(given, str):
        yield given, key in _PATH_KEYS
        yield from ((name, True) for name in _IN_A_PATCH.findall(given))
        if key in _COMMAND_KEYS:
            yield from ((word, False) for word in _words(given, places))


def _words(command: str, places: list[str]) -> Iterator[str]:
    """As a shell splits it, and then whatever the quotes, for a command inside another. `cd` adds to `places`."""
    words = [_unquoted(word) for word in _WORD.findall(command)]
    for last, word in itertools.pairwise(words):
        if last == "cd" and len(places) < 8:
            places += dict.fromkeys(os.path.join(place, word) for place in (places[0], places[-1]))
    for word in dict.fromkeys(words + _BARE_WORD.findall(command)):
        yield word
        # Only in the last name, so that it costs one listing.
        if "*" in word and "*" not in os.path.dirname(word) and "\0" not in word:
            for place in places:
                with contextlib.suppress(ValueError):
                    yield from itertools.islice(glob.iglob(word, root_dir=place), _MAX_MATCHES)


def _unquoted(word: str) -> str:
    with contextlib.suppress(ValueError):
        return "".join(shlex.split(word)) if len(word) <= _MAX_PATH and set(word) & set("'\"\\") else word
    return word
