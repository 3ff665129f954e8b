"""Where the mounts are, in the workspace and on the host, and which workspace path a caller means."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import PurePath

import msgspec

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
from treehold._real_path import real_path

MAX_PATH = 16_384


class Layout(msgspec.Struct, frozen=True, dict=True):
    """The arrangement of a workspace's mounts.

    A mount is known by its mount point, which is the workspace path of its root. A workspace of one
    directory has the single mount `.`.
    """

    mount_points: frozenset[str] = frozenset({ROOT})
    hosts: Mapping[str, str] = msgspec.field(default_factory=dict)
    """The mount point for each spelling of a mount's host directory. Real paths come first."""
    hidden_directories: Mapping[str, str | None] = msgspec.field(default_factory=dict)
    """Directories that are left out of their mount: the mount point that shows each, or None for a store."""
    read_only: frozenset[str] = frozenset()
    """The mount points of the mounts that cannot be changed."""
    no_follow_mounts: frozenset[str] = frozenset()
    """The mount points of the mounts in which symlinks are not followed."""

    @cached_property
    def mount_ancestors(self) -> dict[str, set[str]]:
        """Each mount point and each directory above one, with the names in it that lead to a mount."""
        children: dict[str, set[str]] = {
            ancestor: set() for point in self.mount_points for ancestor in self_and_ancestors(point)
        }
        for path in children:
            if path != ROOT:
                directory, name = split(path)
                children[directory].add(name)
        return children

    def mount_of(self, path: str) -> str | None:
        """Return the mount point that a path is under, or None for a directory that only holds mounts."""
        return ROOT if len(self.mount_ancestors) == 1 else enclosing(path, self.mount_points)

    def host_of(self, point: str) -> str | None:
        """Return the real host directory of a mount, or None if it has none."""
        return next((host for host, mount_point in self.hosts.items() if mount_point == point), None)

    def from_host(self, host_path: str) -> str | None:
        """Return the workspace path, not yet collapsed, of an absolute host path, or None if no mount has it."""
        for host in sorted(self.hosts, key=len, reverse=True):
            rest = beneath_host(host_path, host)
            if rest is not None:
                return f"{self.hosts[host]}/{rest}"
        return None

    def normalize(self, path: PathArgument) -> str:
        """Return the workspace path that a caller's path means.

        A string is a workspace path, even with a leading slash. An absolute `Path` is a host path.

        Raises:
            InvalidArgumentError: It is neither a string nor a path.
            InvalidPathError: No file can have it, it leads outside the workspace, or it is ambiguous.
            LimitError: It is too long.
        """
        spelled = os.fspath(path) if isinstance(path, str | os.PathLike) else None
        if not isinstance(spelled, str):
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
            text = self._resolve_host_path(text)
        normal = collapse(text)
        if normal is None:
            raise InvalidPathError("this path leads outside the workspace.", path=spelled)
        return normal

    def normalize_all(self, paths: PathArgument | Iterable[PathArgument] | None) -> set[str] | None:
        """Normalize one path or several. None stays None."""
        if paths is None:
            return None
        if isinstance(paths, str | os.PathLike):
            return {self.normalize(paths)}
        if not isinstance(paths, Iterable):
            raise InvalidArgumentError(f"paths must be a list of paths, not {paths!r}.")
        return set(map(self.normalize, paths))

    def _refuse_ambiguous(self, text: str) -> None:
        """Refuse a string that would mean one file as a host path and another as a workspace path."""
        if not text.startswith("/") or "/" in self.hosts:
            return
        as_host = self.from_host(text)
        if as_host is not None and collapse(as_host) != collapse(text):
            raise InvalidPathError(
                "this could be a host path or a workspace path.",
                path=text,
                hint=f"Write it relative to the root ({collapse(as_host) or ROOT!r}), or pass a pathlib.Path.",
            )

    def _resolve_host_path(self, text: str) -> str:
        """Return the workspace path of a host path, which may reach its mount through a symlink or in another case."""
        found = self.from_host(os.path.normpath(text))
        if found is None:
            directory, name = os.path.split(text)
            found = self.from_host(os.path.join(real_path(directory), name))
        if found is None:
            raise InvalidPathError("this host path is not under the workspace's root.", path=text)
        return found
