"""A backend that can only be read."""

import errno
from typing import NoReturn

from treehold._fs.capabilities import host_roots
from treehold._fs.errors import os_error
from treehold._fs.protocol import FileSystem, Stat

_OPTIONAL = ("open_feed", "names", "_born_ns", "_working_in", "_dictates_modes")


class ReadOnlyFileSystem:
    """Passes on the calls that it names here and no others, so a method added to the protocol cannot write."""

    def __init__(self, filesystem: FileSystem, /) -> None:
        self._inner = filesystem
        self.host_roots = host_roots(filesystem)
        vars(self).update(
            {name: getattr(filesystem, name) for name in _OPTIONAL if hasattr(filesystem, name)}
        )

    def attach(self, expected: str | None) -> str:
        return self._inner.attach(expected)

    def settled_ns(self) -> int:
        return self._inner.settled_ns()

    def stat(self, path: str) -> Stat:
        return self._inner.stat(path)

    def identify(self, path: str) -> str:
        return self._inner.identify(path)

    def scan(self, path: str) -> dict[str, Stat]:
        return self._inner.scan(path)

    def read(self, path: str, offset: int, length: int) -> bytes:
        return self._inner.read(path, offset, length)

    def read_link(self, path: str) -> str:
        return self._inner.read_link(path)

    def is_being_written(self, path: str) -> bool:
        return self._inner.is_being_written(path)

    def may_write(self, path: str) -> bool:
        return False

    def sync(self, path: str) -> None:
        self._inner.stat(path)

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise os_error(errno.EROFS)

    create = mkdir = symlink = hardlink = rename = exchange = remove = chmod = _refuse
