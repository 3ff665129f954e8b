"""Where the mounts are, in the workspace and on the host; and the workspace path that a caller means."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from treehold._errors import InvalidArgumentError, InvalidPathError, LimitError
from treehold._paths.names import (
    ROOT,
    PathArgument,
    beneath_host,
    collapse,
    enclosing,
    self_and_ancestors,
    split,
)

MAX_PATH = 16_384


@dataclass(frozen=True)
class Layout:
    """A mount is known by its point, the workspace path of its root. One directory alone is the mount `.`."""

    mount_points: frozenset[str] = frozenset({ROOT})
    hosts: Mapping[str, str] = field(default_factory=dict)
    """The point for each spelling of a mount's directory on this machine, real ones first."""
    hidden_directories: Mapping[str, str | None] = field(default_factory=dict)
    """Directories that are seen at another point instead; or, with None, that are stores."""
    read_only: frozenset[str] = frozenset()
    no_follow_mounts: frozenset[str] = frozenset()

    @cached_property
    def mount_ancestors(self) -> dict[str, set[str]]:
        """Each mount point and each directory above one, with its names that are such too."""
        ways: dict[str, set[str]] = {
            above: set() for point in self.mount_points for above in self_and_ancestors(point)
        }
        for directory, name in (split(path) for path in ways if path != ROOT):
            ways[directory].add(name)
        return ways

    def mount_of(self, path: str) -> str | None:
        """None for a directory that only holds mounts."""
        return ROOT if len(self.mount_ancestors) == 1 else enclosing(path, self.mount_points)

    def host_of(self, point: str) -> str | None:
        return next((host for host, each in self.hosts.items() if each == point), None)

    def from_host(self, host_path: str) -> str | None:
        """The workspace path, not yet collapsed, of an absolute host path. None if it lies in no mount."""
        for host in sorted(self.hosts, key=len, reverse=True):
            if (rest := beneath_host(host_path, host)) is not None:
                return f"{self.hosts[host]}/{rest}"
        return None

    def normalize(self, path: PathArgument) -> str:
        if not isinstance(path, str | os.PathLike) or not isinstance(spelled := os.fspath(path), str):
            raise InvalidArgumentError(f"a path must be a str or a Path, not {type(path).__name__}.")
        if not spelled or "\0" in spelled:
            raise InvalidPathError("a path cannot be empty or hold a NUL character.", path=spelled)
        if len(spelled) > MAX_PATH:
            raise LimitError(
                f"a path cannot be longer than {MAX_PATH:,} characters.", path=spelled[:80] + "..."
            )
        try:
            # Two spellings of the same bytes must be one path.
            text = spelled if spelled.isascii() else os.fsdecode(os.fsencode(spelled))
        except UnicodeError:
            raise InvalidPathError("no file name can hold these characters.", path=spelled) from None
        if isinstance(path, str):
            self._refuse_ambiguous(text)
        elif PurePath(text).is_absolute():
            text = self._under_a_root(text)
        normal = collapse(text)
        if normal is None:
            raise InvalidPathError("this path leads outside the workspace.", path=spelled)
        return normal

    def normalize_all(self, paths: PathArgument | Iterable[PathArgument] | None) -> set[str] | None:
        if paths is None:
            return None
        if isinstance(paths, str | os.PathLike):
            return {self.normalize(paths)}
        if not isinstance(paths, Iterable):
            raise InvalidArgumentError(f"paths must be a list of paths, not {paths!r}.")
        return set(map(self.normalize, paths))

    def _refuse_ambiguous(self, text: str) -> None:
        as_host = self.from_host(text) if text.startswith("/") and "/" not in self.hosts else None
        if as_host is not None and collapse(as_host) != collapse(text):
            raise InvalidPathError(
                "this could be a host path or a workspace path.",
                path=text,
                hint=f"Write it relative to the root ({collapse(as_host) or ROOT!r}), or pass a pathlib.Path.",
            )

    def _under_a_root(self, text: str) -> str:
        directory, name = os.path.split(text)
        found = self.from_host(os.path.normpath(text)) or self.from_host(
            os.path.join(os.path.realpath(directory), name)
        )
        if found is None:
            raise InvalidPathError("this host path is not under the workspace's root.", path=text)
        return found
