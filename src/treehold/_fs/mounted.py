"""Several backends as one tree."""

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

_IMPLIED = Stat(stat.S_IFDIR | 0o755, 0, 0, 0, 0)
"""A directory on the way to a mount, which no backend holds."""


class MountedFileSystem:
    def __init__(self, layout: Layout, backends: Mapping[str, FileSystem]) -> None:
        self.unavailable: Mapping[str, UnavailableError] = {}
        """Calls on these mounts fail. It is set by whoever checks the roots."""
        self._layout = layout
        self._backends = backends

    def backend_at(self, path: str) -> tuple[FileSystem, str]:
        point = self._layout.mount_of(path)
        if point is None or point not in self._backends or point in self.unavailable:
            return self, path
        return self._backends[point], relocate(path, point, ROOT)

    def attach(self, expected: str | None) -> str:
        return " ".join(backend.attach(None) for backend in self._backends.values())

    def settled_ns(self) -> int:
        return min(backend.settled_ns() for backend in self._backends.values())

    @contextlib.contextmanager
    def _working_in(self, directory: str) -> Iterator[None]:
        backend, inner = self.backend_at(directory)
        with contextlib.nullcontext() if backend is self else working_in(backend, inner):
            yield

    def stat(self, path: str) -> Stat:
        if path in self._layout.mount_ancestors:
            return self._real_directory(path) or _IMPLIED
        backend, inner = self._route(path)
        return backend.stat(inner)

    def identify(self, path: str) -> str:
        backend, inner = self._route(path)
        return f"{self._layout.mount_of(path)}:{backend.identify(inner)}"

    def scan(self, path: str) -> dict[str, Stat]:
        own = {} if self._is_implied(path) else (route := self._route(path))[0].scan(route[1])
        return own | {
            name: self.stat(join(path, name)) for name in sorted(self._layout.mount_ancestors.get(path, ()))
        }

    def names(self, path: str) -> dict[str, bool]:
        own = {} if self._is_implied(path) else list_names(*self._route(path))
        return own | dict.fromkeys(self._layout.mount_ancestors.get(path, ()), True)

    def read(self, path: str, offset: int, length: int) -> bytes:
        if path in self._layout.mount_ancestors:
            raise os_error(errno.EISDIR)
        backend, inner = self._route(path)
        return backend.read(inner, offset, length)

    def read_link(self, path: str) -> str:
        if path in self._layout.mount_ancestors:
            raise os_error(errno.EINVAL)
        backend, inner = self._route(path)
        return backend.read_link(inner)

    def may_write(self, path: str) -> bool:
        if self._is_implied(path):
            return self._layout.mount_of(path) is not None
        backend, inner = self._route(path)
        return backend.may_write(inner)

    def is_being_written(self, path: str) -> bool:
        backend, inner = self._route(path)
        return backend.is_being_written(inner)

    def create(self, path: str, chunks: Iterable[bytes], mode: int, like: str | None = None) -> None:
        backend, inner = self._route_new(path)
        model, like_inner = (None, None) if like is None else self._route(like)
        backend.create(inner, chunks, mode, like_inner if model is backend else None)

    def mkdir(self, path: str, mode: int) -> None:
        backend, inner = self._route_new(path)
        backend.mkdir(inner, mode)

    def symlink(self, path: str, target: str) -> None:
        backend, inner = self._route_new(path)
        backend.symlink(inner, target)

    def hardlink(self, path: str, existing: str) -> None:
        backend, inner = self._route_new(path)
        backend.hardlink(inner, self._beside(path, existing))

    def rename(self, source: str, destination: str) -> None:
        backend, inner = self._route_new(destination)
        backend.rename(self._beside(destination, source), inner)

    def exchange(self, first: str, second: str) -> None:
        self._route(first)[0].exchange(self._beside(second, first), self._beside(first, second))

    def remove(self, path: str) -> None:
        self._route(path)[0].remove(self._beside(path, path))

    def chmod(self, path: str, mode: int) -> None:
        self._make_real(path)
        backend, inner = self._route(path)
        backend.chmod(inner, mode)

    def sync(self, path: str) -> None:
        if not self._is_implied(path):
            backend, inner = self._route(path)
            backend.sync(inner)

    def _route(self, path: str) -> tuple[FileSystem, str]:
        point = self._layout.mount_of(path)
        if point is None:
            raise os_error(errno.ENOENT)
        if (cause := self.unavailable.get(point)) is not None:
            raise MountUnavailableError(cause.message, path=path, hint=cause.hint)
        return self._backends[point], relocate(path, point, ROOT)

    def _route_new(self, path: str) -> tuple[FileSystem, str]:
        if path in self._layout.mount_ancestors:
            raise os_error(errno.EEXIST)
        self._make_real(parent(path))
        return self._route(path)

    def _beside(self, other: str, path: str) -> str:
        """`path` in its backend, which must be `other`'s too. It may be about to leave."""
        if path in self._layout.mount_ancestors:
            raise os_error(errno.EBUSY)
        if self._layout.mount_of(path) != self._layout.mount_of(other):
            raise os_error(errno.EXDEV)
        return self._route(path)[1]

    def _real_directory(self, path: str) -> Stat | None:
        try:
            backend, inner = self._route(path)
            found = backend.stat(inner)
        except OSError:
            return None
        return found if stat.S_ISDIR(found.mode) else None

    def _is_implied(self, path: str) -> bool:
        if path not in self._layout.mount_ancestors or path in self._layout.mount_points:
            return False
        return self._layout.mount_of(path) not in self.unavailable and self._real_directory(path) is None

    def _make_real(self, directory: str) -> None:
        if self._is_implied(directory):
            if self._layout.mount_of(directory) is None:
                raise os_error(errno.EROFS)
            for above in reversed(list(filter(self._is_implied, self_and_ancestors(directory)))):
                if self._layout.mount_of(above) == self._layout.mount_of(directory):
                    backend, inner = self._route(above)
                    backend.mkdir(inner, 0o755)
                    backend.sync(parent(inner))
