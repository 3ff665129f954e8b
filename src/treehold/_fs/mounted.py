"""Presenting several backends as one tree."""

import contextlib
import errno
import stat
from collections.abc import Iterable, Iterator, Mapping

from treehold._errors import MountUnavailableError, UnavailableError
from treehold._fs.capabilities import list_names, working_in
from treehold._fs.errors import os_error
from treehold._fs.protocol import FileSystem, Stat
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, join, parent, relocate, self_and_ancestors

_IMPLIED_MODE = 0o755
_IMPLIED_STAT = Stat(stat.S_IFDIR | _IMPLIED_MODE, size=0, mtime_ns=0, ctime_ns=0, inode=0)


class MountedFileSystem:
    """A backend that passes each call on to the backend of the innermost mount that holds the path.

    A directory above a mount point always appears to exist. If no backend has it, it is *implied*: it lists only
    the names that lead to mounts, and is made for real when something is first put in it. Mount points and the
    directories above them cannot be moved or removed, and nothing can be moved from one mount to another.

    Attributes:
        unavailable: The mounts on which every call fails, with the reasons. Whoever checks the roots sets it.
    """

    def __init__(self, layout: Layout, backends: Mapping[str, FileSystem]) -> None:
        self.unavailable: Mapping[str, UnavailableError] = {}
        self._layout = layout
        self._backends = backends

    def backend_at(self, path: str) -> tuple[FileSystem, str]:
        """Return the backend that holds a path and the path within it, or this one if no available mount does."""
        point = self._layout.mount_of(path)
        if point is None or point not in self._backends or point in self.unavailable:
            return self, path
        return self._backends[point], relocate(path, point, ROOT)

    def attach(self, expected: str | None) -> str:
        """Look up the root of every backend again, whatever is expected, and return all their identities."""
        return " ".join(backend.attach(None) for backend in self._backends.values())

    def settled_ns(self) -> int:
        """Return a time that is earlier than any unfinished or future write to any backend."""
        return min(backend.settled_ns() for backend in self._backends.values())

    @contextlib.contextmanager
    def _working_in(self, directory: str) -> Iterator[None]:
        """Let the backend that holds a directory keep it open during a `with` block."""
        backend, inner_path = self.backend_at(directory)
        if backend is self:
            yield
        else:
            with working_in(backend, inner_path):
                yield

    def stat(self, path: str) -> Stat:
        """Return the metadata of an entry."""
        if path in self._layout.mount_ancestors:
            return self._stat_real_directory(path) or _IMPLIED_STAT
        backend, inner_path = self._route(path)
        return backend.stat(inner_path)

    def identify(self, path: str) -> str:
        """Return the backend's token for an entry, prefixed with the mount point to make it unique."""
        backend, inner_path = self._route(path)
        return f"{self._layout.mount_of(path)}:{backend.identify(inner_path)}"

    def scan(self, path: str) -> dict[str, Stat]:
        """Return the metadata of every entry of a directory. A mount hides an entry of the same name."""
        own_entries: dict[str, Stat] = {}
        if not self._is_implied(path):
            backend, inner_path = self._route(path)
            own_entries = backend.scan(inner_path)
        toward_mounts = sorted(self._layout.mount_ancestors.get(path, ()))
        return own_entries | {name: self.stat(join(path, name)) for name in toward_mounts}

    def names(self, path: str) -> dict[str, bool]:
        """Return whether each entry of a directory is a directory, by name."""
        own_names: dict[str, bool] = {}
        if not self._is_implied(path):
            backend, inner_path = self._route(path)
            own_names = list_names(backend, inner_path)
        return own_names | dict.fromkeys(self._layout.mount_ancestors.get(path, ()), True)

    def read(self, path: str, offset: int, length: int) -> bytes:
        """Return up to `length` bytes of a regular file, from `offset` on."""
        if path in self._layout.mount_ancestors:
            raise os_error(errno.EISDIR)
        backend, inner_path = self._route(path)
        return backend.read(inner_path, offset, length)

    def read_link(self, path: str) -> str:
        """Return the target of a symlink."""
        if path in self._layout.mount_ancestors:
            raise os_error(errno.EINVAL)
        backend, inner_path = self._route(path)
        return backend.read_link(inner_path)

    def may_write(self, path: str) -> bool:
        """Return whether an entry may be written. An implied directory may be if it lies inside a mount."""
        if self._is_implied(path):
            return self._layout.mount_of(path) is not None
        backend, inner_path = self._route(path)
        return backend.may_write(inner_path)

    def is_being_written(self, path: str) -> bool:
        """Return whether a program has this file open for writing."""
        backend, inner_path = self._route(path)
        return backend.is_being_written(inner_path)

    def create(self, path: str, chunks: Iterable[bytes], mode: int, like: str | None = None) -> None:
        """Make a new file. `like` has an effect only if it is in the same backend."""
        backend, inner_path = self._route_new(path)
        inner_like = None
        if like is not None:
            like_backend, like_path = self._route(like)
            if like_backend is backend:
                inner_like = like_path
        backend.create(inner_path, chunks, mode, inner_like)

    def mkdir(self, path: str, mode: int) -> None:
        """Make a new, empty directory."""
        backend, inner_path = self._route_new(path)
        backend.mkdir(inner_path, mode)

    def symlink(self, path: str, target: str) -> None:
        """Make a new symlink at `path` that points to `target`."""
        backend, inner_path = self._route_new(path)
        backend.symlink(inner_path, target)

    def hardlink(self, path: str, existing: str) -> None:
        """Make `path` another name for a file in the same mount."""
        backend, inner_path = self._route_new(path)
        backend.hardlink(inner_path, self._movable_path(existing, same_mount_as=path))

    def rename(self, source: str, destination: str) -> None:
        """Move an entry within its mount."""
        backend, inner_destination = self._route_new(destination)
        backend.rename(self._movable_path(source, same_mount_as=destination), inner_destination)

    def exchange(self, first: str, second: str) -> None:
        """Swap two entries of the same mount."""
        backend, _ = self._route(first)
        inner_first = self._movable_path(first, same_mount_as=second)
        inner_second = self._movable_path(second, same_mount_as=first)
        backend.exchange(inner_first, inner_second)

    def remove(self, path: str) -> None:
        """Remove an entry. If it is a directory, it must be empty."""
        backend, inner_path = self._route(path)
        if path in self._layout.mount_ancestors:
            raise os_error(errno.EBUSY)
        backend.remove(inner_path)

    def chmod(self, path: str, mode: int) -> None:
        """Set the permission bits of an entry. An implied directory is made for real first."""
        self._make_real(path)
        backend, inner_path = self._route(path)
        backend.chmod(inner_path, mode)

    def sync(self, path: str) -> None:
        """Make an entry durable, unless it is only implied."""
        if not self._is_implied(path):
            backend, inner_path = self._route(path)
            backend.sync(inner_path)

    def _route(self, path: str) -> tuple[FileSystem, str]:
        """Return the backend that holds a path and the path within it, or raise if no available mount does."""
        point = self._layout.mount_of(path)
        if point is None:
            raise os_error(errno.ENOENT)
        cause = self.unavailable.get(point)
        if cause is not None:
            raise MountUnavailableError(cause.message, path=path, hint=cause.hint)
        return self._backends[point], relocate(path, point, ROOT)

    def _route_new(self, path: str) -> tuple[FileSystem, str]:
        """Route a path at which an entry is about to be made, and make its parent directory if that is implied."""
        if path in self._layout.mount_ancestors:
            raise os_error(errno.EEXIST)
        self._make_real(parent(path))
        return self._route(path)

    def _movable_path(self, path: str, *, same_mount_as: str) -> str:
        """Return a path within its backend, after checking that its entry may be moved or linked to the other."""
        if path in self._layout.mount_ancestors:
            raise os_error(errno.EBUSY)
        if self._layout.mount_of(path) != self._layout.mount_of(same_mount_as):
            raise os_error(errno.EXDEV)
        _, inner_path = self._route(path)
        return inner_path

    def _stat_real_directory(self, path: str) -> Stat | None:
        """Return the metadata of the directory that a backend has at a path, or None if none has one."""
        try:
            backend, inner_path = self._route(path)
            found = backend.stat(inner_path)
        except OSError:
            return None
        return found if stat.S_ISDIR(found.mode) else None

    def _is_implied(self, path: str) -> bool:
        """Return whether a path is a directory above a mount point that no backend has."""
        if path not in self._layout.mount_ancestors or path in self._layout.mount_points:
            return False
        if self._layout.mount_of(path) in self.unavailable:
            return False
        return self._stat_real_directory(path) is None

    def _make_real(self, directory: str) -> None:
        """If a directory is implied, make it and its implied ancestors in the mount that holds it."""
        if not self._is_implied(directory):
            return
        point = self._layout.mount_of(directory)
        if point is None:
            raise os_error(errno.EROFS)
        implied = [path for path in self_and_ancestors(directory) if self._is_implied(path)]
        for path in reversed(implied):
            if self._layout.mount_of(path) == point:
                backend, inner_path = self._route(path)
                backend.mkdir(inner_path, _IMPLIED_MODE)
                backend.sync(parent(inner_path))
