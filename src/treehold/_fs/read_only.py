"""A wrapper that makes a backend read-only."""

import errno
from typing import NoReturn

from treehold._fs.capabilities import (
    host_roots,
    is_on_disk,
    is_watchable,
    keeps_directories_open,
    keeps_root_open,
    lists_names,
)
from treehold._fs.errors import os_error
from treehold._fs.protocol import FileSystem, Stat


class ReadOnlyFileSystem:
    """A view of another backend that passes reads on to it, and refuses every change with `EROFS`.

    It passes on only the calls that it names, so a method that is added to `FileSystem` later cannot write
    through it. It has `open_feed` and `names` if the wrapped backend has them.
    """

    def __init__(self, filesystem: FileSystem, /) -> None:
        self._inner = filesystem
        self.host_roots = host_roots(filesystem)
        """The paths of the wrapped backend's root on this machine, the real one first. There may be none."""
        vars(self).update(_optional_methods(filesystem))

    def attach(self, expected: str | None) -> str:
        """Look up the wrapped backend's root again, and return its identity."""
        return self._inner.attach(expected)

    def settled_ns(self) -> int:
        """Return a time that is earlier than any unfinished or future write to the wrapped backend."""
        return self._inner.settled_ns()

    def stat(self, path: str) -> Stat:
        """Return the metadata of an entry, with the mode that it has in the wrapped backend."""
        return self._inner.stat(path)

    def identify(self, path: str) -> str:
        """Return a token that follows an entry through renames."""
        return self._inner.identify(path)

    def scan(self, path: str) -> dict[str, Stat]:
        """Return the metadata of every entry of a directory, by name."""
        return self._inner.scan(path)

    def read(self, path: str, offset: int, length: int) -> bytes:
        """Return up to `length` bytes of a regular file, from `offset` on."""
        return self._inner.read(path, offset, length)

    def read_link(self, path: str) -> str:
        """Return the target of a symlink."""
        return self._inner.read_link(path)

    def is_being_written(self, path: str) -> bool:
        """Return whether a program has this file open for writing."""
        return self._inner.is_being_written(path)

    def may_write(self, path: str) -> bool:
        """Return False, whatever the permissions of the entry are."""
        return False

    def sync(self, path: str) -> None:
        """Check only that the entry exists, since nothing can have been written through this view."""
        self._inner.stat(path)

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        """Refuse the change, by raising `EROFS`."""
        raise os_error(errno.EROFS)

    create = _refuse
    mkdir = _refuse
    symlink = _refuse
    hardlink = _refuse
    rename = _refuse
    exchange = _refuse
    remove = _refuse
    chmod = _refuse


def _optional_methods(filesystem: FileSystem) -> dict[str, object]:
    """Return the optional methods of a backend that a read-only view of it has too, by name."""
    methods: dict[str, object] = {}
    if is_watchable(filesystem):
        methods["open_feed"] = filesystem.open_feed
    if lists_names(filesystem):
        methods["names"] = filesystem.names
    if keeps_directories_open(filesystem):
        methods["_working_in"] = filesystem._working_in
    if keeps_root_open(filesystem):
        methods["_keep_root_open"] = filesystem._keep_root_open
    if is_on_disk(filesystem):
        methods["_born_ns"] = filesystem._born_ns
        methods["_dictates_modes"] = filesystem._dictates_modes
    return methods
