"""Workspace paths: POSIX strings relative to the root, which is `.`."""

import os
import re
from collections.abc import Collection, Container, Iterable, Iterator

PathArgument = str | os.PathLike[str]

ROOT = "."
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


def self_and_ancestors(path: str) -> Iterator[str]:
    """`path`, then each directory above it, ending with the root."""
    while path != ROOT:
        yield path
        path = path.rpartition("/")[0] or ROOT
    yield ROOT


def is_within(path: str, directory: str) -> bool:
    return directory in (ROOT, path) or path.startswith(directory + "/")


def enclosing(path: str, directories: Container[str]) -> str | None:
    """The innermost of `directories` that is `path` or holds it."""
    for candidate in self_and_ancestors(path):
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


def beneath_host(host_path: str, host_root: str) -> str | None:
    """What follows the root in an absolute host path, or None if it does not start with the root."""
    is_beneath = host_path == host_root or host_path.startswith(host_root.rstrip("/") + "/")
    return host_path[len(host_root) :] if is_beneath else None


def pack_names(names: Iterable[str]) -> bytes:
    return os.fsencode("\0".join(names))


def unpack_names(data: bytes) -> list[str]:
    return os.fsdecode(data).split("\0") if data else []


Paths = PathArgument | Iterable[PathArgument] | None
