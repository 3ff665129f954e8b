"""Workspace paths: POSIX strings relative to the root, which is `.`."""

import os
import re
from collections.abc import Collection, Container, Iterator
from pathlib import PurePath

from treehold._errors import InvalidArgumentError, InvalidPathError, LimitError

PathArgument = str | os.PathLike[str]

ROOT = "."
MAX_PATH = 16_384
TEMPORARY_PREFIX = ".treehold-"

_TEMPORARY = re.compile(r"\.treehold-[0-9a-f]{16}-\d+\.(?:tmp|old)\Z")
_REPOSITORY_NAMES = frozenset({".git", ".hg", ".svn", ".jj"})


def join(directory: str, name: str) -> str:
    return name if directory == ROOT else f"{directory}/{name}"


def split(path: str) -> tuple[str, str]:
    """The parent and the last name."""
    directory, _, name = path.rpartition("/")
    return directory or ROOT, name


def parent(path: str) -> str:
    return path.rpartition("/")[0] or ROOT


def parts(path: str) -> list[str]:
    return [] if path == ROOT else path.split("/")


def depth(path: str) -> int:
    return 0 if path == ROOT else path.count("/") + 1


def upward(path: str) -> Iterator[str]:
    """`path`, then each directory above it, ending with the root."""
    while path != ROOT:
        yield path
        path = path.rpartition("/")[0] or ROOT
    yield ROOT


def is_within(path: str, directory: str) -> bool:
    return directory in (ROOT, path) or path.startswith(directory + "/")


def enclosing(path: str, directories: Container[str]) -> str | None:
    """The innermost of `directories` that is `path` or holds it."""
    for candidate in upward(path):
        if candidate in directories:
            return candidate
    return None


def outermost(paths: Collection[str]) -> list[str]:
    """Those of `paths` that no other holds."""
    return sorted(path for path in paths if path == ROOT or enclosing(parent(path), paths) is None)


def relocate(path: str, source: str, destination: str) -> str:
    """Where `path` ends up when `source`, which holds it, moves to `destination`."""
    if path == source:
        return destination
    return join(destination, path if source == ROOT else path[len(source) + 1 :])


def is_repository_name(name: str) -> bool:
    # Any case, because `.GIT` is `.git` on a case-insensitive disk.
    return name.lower() in _REPOSITORY_NAMES


def is_temporary_name(name: str) -> bool:
    return name.startswith(TEMPORARY_PREFIX) and _TEMPORARY.match(name) is not None


def collapse(text: str) -> str | None:
    """`text` without empty, `.` and `..` names, or None if it climbs above its start."""
    names: list[str] = []
    for name in text.split("/"):
        if name == "..":
            if not names:
                return None
            names.pop()
        elif name not in ("", "."):
            names.append(name)
    return "/".join(names) or ROOT


def beneath_host(host_path: str, host_roots: tuple[str, ...]) -> str | None:
    """What follows the root in an absolute host path, or None if it does not start with the root."""
    for root in host_roots:
        if host_path == root or host_path.startswith(root.rstrip("/") + "/"):
            return host_path[len(root) :]
    return None


def normalize(path: PathArgument, host_roots: tuple[str, ...] = ()) -> str:
    """The workspace path that a caller means. `host_roots` are the spellings of the root on the host."""
    if not isinstance(path, str | os.PathLike) or not isinstance(spelled := os.fspath(path), str):
        raise InvalidArgumentError(f"a path must be a str or a Path, not {type(path).__name__}.")
    if not spelled or "\0" in spelled:
        raise InvalidPathError("a path cannot be empty or hold a NUL character.", path=spelled)
    if len(spelled) > MAX_PATH:
        raise LimitError(f"a path cannot be longer than {MAX_PATH:,} characters.", path=spelled[:80] + "...")
    try:
        # Two spellings of the same bytes must be one path.
        text = spelled if spelled.isascii() else os.fsdecode(os.fsencode(spelled))
    except UnicodeError:
        raise InvalidPathError("no file name can hold these characters.", path=spelled) from None
    if isinstance(path, str):
        _refuse_ambiguous(text, host_roots)
    elif PurePath(text).is_absolute():
        text = _from_host(text, host_roots)
    normal = collapse(text)
    if normal is None:
        raise InvalidPathError("this path leads outside the workspace.", path=spelled)
    return normal


def _refuse_ambiguous(text: str, host_roots: tuple[str, ...]) -> None:
    rest = beneath_host(text, host_roots) if host_roots != ("/",) else None
    if rest is not None:
        raise InvalidPathError(
            "this could be a host path or a workspace path.",
            path=text,
            hint=f"Write it relative to the root ({collapse(rest) or ROOT!r}), or pass a pathlib.Path.",
        )


def _from_host(text: str, host_roots: tuple[str, ...]) -> str:
    rest = beneath_host(os.path.normpath(text), host_roots)
    if rest is None and host_roots:
        directory, name = os.path.split(text)
        rest = beneath_host(os.path.join(os.path.realpath(directory), name), host_roots)
    if rest is None:
        raise InvalidPathError("this host path is not under the workspace's root.", path=text)
    return rest
