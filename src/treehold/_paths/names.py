"""Operations on workspace paths, which are POSIX strings relative to the root.

The root is `.`. No other path has a name that is empty, `.` or `..`. Only `collapse` and
`beneath_host` take text that is not yet in that form.
"""

import os
import re
from collections.abc import Collection, Container, Iterable, Iterator

PathArgument = str | os.PathLike[str]
"""A path as a caller gives it."""
Paths = PathArgument | Iterable[PathArgument] | None
"""One path, several paths, or None for no restriction."""

ROOT = "."
TEMPORARY_PREFIX = ".treehold-"

_LONG_PATH = 100
"""A path of more characters may have more ancestors than there are directories to compare it with."""
_TEMPORARY_NAME = re.compile(r"\.treehold-[0-9a-f]{16}-\d+\.(?:tmp|old)\Z")
_REPOSITORY_NAMES = frozenset({".git", ".hg", ".svn", ".jj"})


def join(directory: str, name: str) -> str:
    """Return the path of a name, or of a relative path, in a directory."""
    return name if directory == ROOT else f"{directory}/{name}"


def split(path: str) -> tuple[str, str]:
    """Return a path's parent directory and its last name."""
    directory, _, name = path.rpartition("/")
    return directory or ROOT, name


def parent(path: str) -> str:
    """Return the directory that holds a path. The root is its own parent."""
    return path.rpartition("/")[0] or ROOT


def parts(path: str) -> list[str]:
    """Return the names in a path. The root has none."""
    return [] if path == ROOT else path.split("/")


def depth(path: str) -> int:
    """Return how many names a path has."""
    return 0 if path == ROOT else path.count("/") + 1


def self_and_ancestors(path: str) -> Iterator[str]:
    """Yield a path and then each directory above it, ending with the root."""
    while path != ROOT:
        yield path
        path = path.rpartition("/")[0] or ROOT
    yield ROOT


def is_within(path: str, directory: str) -> bool:
    """Return whether a path is `directory` or is beneath it."""
    return directory in (ROOT, path) or path.startswith(directory + "/")


def enclosing(path: str, directories: Container[str]) -> str | None:
    """Return the innermost of `directories` that is `path` or holds it, or None."""
    if not directories:
        return None
    if len(path) > _LONG_PATH and isinstance(directories, set | dict) and len(directories) < depth(path):
        holders = [directory for directory in directories if is_within(path, directory)]
        return max(holders, key=depth, default=None)
    while path not in directories:
        if path == ROOT:
            return None
        path = path.rpartition("/")[0] or ROOT
    return path


def outermost(paths: Collection[str]) -> list[str]:
    """Return, in sorted order, the paths that are not beneath any of the others."""
    return sorted(path for path in paths if path == ROOT or enclosing(parent(path), paths) is None)


def relocate(path: str, source: str, destination: str) -> str:
    """Return where `path` ends up when `source`, which is or holds it, moves to `destination`."""
    if path == source:
        return destination
    return join(destination, path if source == ROOT else path[len(source) + 1 :])


def is_repository_name(name: str) -> bool:
    """Return whether a name is that of a version control system's directory, such as `.git`."""
    # Any case, because `.GIT` is `.git` on a case-insensitive disk.
    return name.lower() in _REPOSITORY_NAMES


def is_temporary_name(name: str) -> bool:
    """Return whether a name is one that the writer gives to its temporary files."""
    return name.startswith(TEMPORARY_PREFIX) and _TEMPORARY_NAME.match(name) is not None


def collapse(text: str) -> str | None:
    """Return a path without its empty, `.` and `..` names, or None if it climbs above its start."""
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
    """Return what follows `host_root` in an absolute host path, or None if the path is not within it."""
    is_beneath = host_path == host_root or host_path.startswith(host_root.rstrip("/") + "/")
    return host_path[len(host_root) :] if is_beneath else None


def pack_names(names: Iterable[str]) -> bytes:
    """Encode names or paths for the store, with a NUL between each two."""
    return os.fsencode("\0".join(names))


def unpack_names(data: bytes) -> list[str]:
    """Decode the result of `pack_names`."""
    return os.fsdecode(data).split("\0") if data else []
