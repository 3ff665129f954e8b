"""Paths that are spelled for a shell, a browser or Windows. Taken literally, each would be one odd name."""

import os
import re
import urllib.parse

from treehold._paths.layout import Layout

_HOME = re.compile(r"(~|\$HOME|\$\{HOME\}|%USERPROFILE%)(/|$)|~[a-z_][\w.-]*/")
_WORKING_DIRECTORY = re.compile(r"(\$PWD|\$\{PWD\}|\$\(pwd\))(/|$)")
_DRIVE = re.compile(r"[A-Za-z]:/")
_SEPARATING_BACKSLASHES = re.compile(r"\\+(?!x[0-9a-f]{2})")
r"""systemd puts escapes such as `\x2d` in the names of its files, and means them."""
_URL_PREFIX = "file://"


def misspelling(spelled: str, layout: Layout) -> str | None:
    """Return what is wrong with a path and how it was probably meant, or None if it looks as paths do."""
    path = _SEPARATING_BACKSLASHES.sub("/", spelled.replace("\\ ", " "))
    if home := _HOME.match(path):
        problem = "No home directory is expanded in a path."
        rest = path[home.end() :]
        path = layout.from_host(os.path.join(os.path.expanduser("~"), rest)) or rest
    elif prefix := _WORKING_DIRECTORY.match(path):
        problem = "No variable is expanded in a path."
        path = path[prefix.end() :]
    elif drive := _DRIVE.match(path):
        problem = "There are no drive letters here."
        path = path[drive.end() :]
    elif path.startswith(_URL_PREFIX):
        problem = "Give a path, not a URL."
        path = urllib.parse.unquote(path.removeprefix(_URL_PREFIX))
        path = layout.from_host(path) or path
    elif path != spelled:
        problem = "A backslash neither separates names nor escapes anything in a path."
        path = layout.from_host(path) or path
    else:
        return None
    return f"{problem} {spelling_advice(path)}"


def spelling_advice(likely: str) -> str:
    """Return the sentence that says how to write a path."""
    relative = os.path.normpath(likely.lstrip("/"))
    return f"Write it relative to the workspace's root, as in {relative!r}."
