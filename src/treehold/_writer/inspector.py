"""Comparing what is on the disk with what a batch expects there."""

import os
from stat import S_IMODE

from treehold._disk.capture import hash_file
from treehold._disk.view import DiskView
from treehold._fs.capabilities import working_in
from treehold._fs.errors import GONE_ERRNOS, stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.blobs import object_id
from treehold._objects.entry import Entry, Kind, kind_of
from treehold._objects.tree import Trees
from treehold._paths.names import join


class Inspector:
    """Checks paths on the disk against entries, and changes nothing.

    It does not use the stat cache. It does remember the hash of each file that it has read, for as long as
    that file's `stat` stays the same, so make a new one for each batch.
    """

    def __init__(self, filesystem: FileSystem, trees: Trees) -> None:
        self._filesystem = filesystem
        self._trees = trees
        self._hashes: dict[str, tuple[Stat, bytes]] = {}

    def stat(self, path: str) -> Stat | None:
        """Return a path's `Stat`, or None if nothing is there. A disk that folds case may match another name."""
        return stat_or_none(self._filesystem, path)

    def exact_stat(self, path: str) -> Stat | None:
        """Return a path's `Stat`, or None if nothing is there under exactly this spelling."""
        return DiskView(self._filesystem).stat(path)

    def matches(self, path: str, expected: Entry | None, *, strictly: bool = False) -> bool:
        """Return whether a path has the expected kind and content. Nothing matches None.

        A directory must have the expected children, each matching likewise, and no others. With `strictly`,
        files must also have the expected modes, and nobody may have them open for writing.
        """
        if expected is None:
            return False
        try:
            if not self._entry_matches(path, expected, strictly=strictly):
                return False
            return not expected.is_directory or self._children_match(path, expected, strictly=strictly)
        except OSError as error:
            if error.errno not in GONE_ERRNOS:
                raise
            return False

    def _children_match(self, top: str, expected: Entry, *, strictly: bool) -> bool:
        """Return whether all that is beneath a directory matches."""
        stack = [(top, expected)]
        while stack:
            directory, expected = stack.pop()
            children = self._trees.read(expected.id).entries
            with working_in(self._filesystem, directory):
                if children.keys() != self._filesystem.scan(directory).keys():
                    return False
                for name, child in children.items():
                    path = join(directory, name)
                    if not self._entry_matches(path, child, strictly=strictly):
                        return False
                    if child.is_directory:
                        stack.append((path, child))
        return True

    def _entry_matches(self, path: str, expected: Entry, *, strictly: bool) -> bool:
        """Return whether one entry matches, leaving aside the children of a directory."""
        found = self.stat(path)
        if found is None or kind_of(found.mode) is not expected.kind:
            return False
        if expected.is_directory:
            return True
        if expected.kind is Kind.SYMLINK:
            return object_id(os.fsencode(self._filesystem.read_link(path))) == expected.id
        return self._file_matches(path, found, expected, strictly=strictly)

    def _file_matches(self, path: str, found: Stat, expected: Entry, *, strictly: bool) -> bool:
        has_expected_mode = S_IMODE(found.mode) == expected.mode
        if strictly and (not has_expected_mode or self._filesystem.is_being_written(path)):
            return False
        if found.size != expected.size:
            return False
        try:
            return self._hash(path, found) == expected.id
        except PermissionError:
            # The batch itself may have given the file a mode that we cannot read. Then size and mode must do.
            return not strictly and has_expected_mode

    def _hash(self, path: str, found: Stat) -> bytes:
        if path in self._hashes:
            hashed_stat, digest = self._hashes[path]
            if hashed_stat == found:
                return digest
        digest = hash_file(self._filesystem, path, found.size)
        self._hashes[path] = (found, digest)
        return digest
