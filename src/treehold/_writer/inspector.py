"""Comparing what is on the disk with what a batch expects there."""

import os
from stat import S_IMODE

from treehold._disk.capture import hash_file
from treehold._disk.view import DiskView
from treehold._fs.errors import GONE_ERRNOS, stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.blobs import object_id
from treehold._objects.entry import Entry, Kind, kind_of
from treehold._objects.tree import Trees
from treehold._paths.names import join


class Inspector:
    def __init__(self, filesystem: FileSystem, trees: Trees) -> None:
        self._filesystem = filesystem
        self._trees = trees
        self._hashed: dict[str, tuple[Stat, bytes]] = {}

    def stat(self, path: str) -> Stat | None:
        return stat_or_none(self._filesystem, path)

    def exact_stat(self, path: str) -> Stat | None:
        """Also None if only another spelling of the name exists."""
        return DiskView(self._filesystem).stat(path)

    def holds(self, path: str, expected: Entry | None, *, strictly: bool = False) -> bool:
        """Whether `path` has this content, and a directory these children and no others.

        `strictly` also asks that files have their modes, and that nobody is writing to them.
        """
        if expected is None:
            return False
        stack = [(path, expected)]
        try:
            while stack:
                path, expected = stack.pop()
                found = self.stat(path)
                if found is None or kind_of(found.mode) is not expected.kind:
                    return False
                if expected.is_directory:
                    children = self._trees.read(expected.id).entries
                    if children.keys() != self._filesystem.scan(path).keys():
                        return False
                    stack += [(join(path, name), child) for name, child in children.items()]
                elif not self._has_content(path, found, expected, strictly):
                    return False
        except OSError as error:
            if error.errno not in GONE_ERRNOS:
                raise
            return False
        return True

    def _has_content(self, path: str, found: Stat, expected: Entry, strictly: bool) -> bool:
        if expected.kind is Kind.SYMLINK:
            return object_id(os.fsencode(self._filesystem.read_link(path))) == expected.id
        if strictly and (S_IMODE(found.mode) != expected.mode or self._filesystem.is_being_written(path)):
            return False
        if found.size != expected.size:
            return False
        if path not in self._hashed or self._hashed[path][0] != found:
            try:
                digest = hash_file(self._filesystem, path, found.size)
            except PermissionError:
                # We may have made it so ourselves.
                return not strictly and S_IMODE(found.mode) == expected.mode
            self._hashed[path] = found, digest
        return self._hashed[path][1] == expected.id
