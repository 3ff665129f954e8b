"""A draft as a read-only filesystem: its stored tree, and the parent's disk wherever that tree omits something."""

import contextlib
import errno
import os
import stat

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._fs.capabilities import backend_at
from treehold._fs.errors import GONE_ERRNOS, os_error
from treehold._fs.protocol import FileSystem, Stat
from treehold._fs.read_only import ReadOnlyFileSystem
from treehold._objects.entry import UNSEEN, Entry, ExclusionReason, Kind, is_saved_directory
from treehold._objects.renames import Relocation
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, join, split
from treehold._store.store import Store
from treehold._store.tables.transactions import TransactionRow

_FILE_TYPES = {Kind.FILE: stat.S_IFREG, Kind.DIRECTORY: stat.S_IFDIR, Kind.SYMLINK: stat.S_IFLNK}
_UNKNOWN_STAT = Stat(mode=0, size=0, mtime_ns=0, ctime_ns=0, inode=0)


class DraftFileSystem(ReadOnlyFileSystem):
    """The files of a draft. It caches what it finds, so use one for a single operation."""

    def __init__(self, trees: Trees, row: TransactionRow, parent: DiskCache) -> None:
        self._parent = parent
        self._parent_files = parent.filesystem
        self._trees = trees
        self._base = row.base
        self._to_parent = Relocation(row.moves).reversed()
        self._entries: dict[str, Entry | None] = {ROOT: row.tree}
        # The parent is asked only whether it omits a path, so it need not read the files that it covers.
        parent.coverage.max_new_file_size = 0

    def saved(self, path: str) -> Entry | None:
        """Return the draft's own entry at a path, or None if there is none or the parent's disk has it."""
        entry = self._entry(path)
        return entry if entry is not None and entry.id else None

    def backend_at(self, path: str) -> tuple[FileSystem, str]:
        """Return the parent's backend that a path belongs to, and the path inside that backend."""
        return backend_at(self._parent_files, self._to_parent.forward(path) or path)

    def stat(self, path: str) -> Stat:
        """Return an entry's status. A saved entry has no times and no inode."""
        entry = self.saved(path)
        if entry is None:
            return self._parent_files.stat(self._path_in_parent(path))
        return _stat_of(entry)

    def identify(self, path: str) -> str:
        """Return the identity that an entry has on the parent's disk."""
        return self._parent_files.identify(self._path_in_parent(path))

    def scan(self, path: str) -> dict[str, Stat]:
        """List a directory: its saved entries, and the omitted ones that the parent has now."""
        directory = self.saved(path)
        if directory is None:
            return self._parent_files.scan(self._path_in_parent(path))
        if not directory.is_directory:
            raise os_error(errno.ENOTDIR)
        entries = self._trees.read(directory.id).entries
        listing = {name: _stat_of(child) for name, child in entries.items() if child.id}
        for name in {*entries, *self._names_in_parent(path)} - listing.keys():
            try:
                listing[name] = self.stat(join(path, name))
            except OSError as error:
                if error.errno not in GONE_ERRNOS:
                    listing[name] = _UNKNOWN_STAT
        return listing

    def read(self, path: str, offset: int, length: int) -> bytes:
        """Return part of a file, from the store if the draft has saved it."""
        entry = self.saved(path)
        if entry is None:
            return self._parent_files.read(self._path_in_parent(path), offset, length)
        if entry.kind is not Kind.FILE:
            raise os_error(errno.EISDIR if entry.is_directory else errno.ELOOP)
        return self._trees.objects.read_range(entry.id, offset, length)

    def read_link(self, path: str) -> str:
        """Return the target of a symbolic link, from the store if the draft has saved it."""
        entry = self.saved(path)
        if entry is None:
            return self._parent_files.read_link(self._path_in_parent(path))
        return os.fsdecode(self._trees.objects.read(entry.id))

    def may_write(self, path: str) -> bool:
        """Return whether a file's mode in the draft, or else the parent's disk, allows writing to it."""
        with contextlib.suppress(OSError):
            if not self.stat(path).mode & stat.S_IWUSR:
                return self._parent_files.may_write(self._path_in_parent(path))
        return True

    def is_being_written(self, path: str) -> bool:
        """Return False, because no program can have a stored file open."""
        return False

    def _entry(self, path: str) -> Entry | None:
        """Return the draft's entry at a path. One without an id stands for whatever the parent has there."""
        uncached = []
        while path not in self._entries:
            uncached.append(path)
            path = split(path)[0]
        entry = self._entries[path]
        for path in reversed(uncached):
            directory = entry
            if directory is not None and not directory.id:
                entry = UNSEEN
            else:
                entry = self._trees.child(directory, split(path)[1])
                if entry is None and is_saved_directory(directory) and self._is_new_and_omitted(path):
                    entry = UNSEEN
            self._entries[path] = entry
        return entry

    def _is_new_and_omitted(self, path: str) -> bool:
        """Return whether the parent has gained an omitted entry at a path since the base. The draft sees those."""
        in_parent = self._to_parent.forward(path)
        if in_parent is None or self._trees.lookup(self._base, in_parent) is not None:
            return False
        with contextlib.suppress(OSError):
            entry = self._parent.entry(in_parent)
            # A covered file comes back as `NO_ROOM`, because of the limit that `__init__` set.
            return entry is not None and not entry.is_saved and entry.exclusion is not ExclusionReason.NO_ROOM
        return False

    def _path_in_parent(self, path: str) -> str:
        """Return the path that an entry had before the draft's moves. Raise if the draft has no such entry."""
        in_parent = None if self._entry(path) is None else self._to_parent.forward(path)
        if in_parent is None:
            raise os_error(errno.ENOENT)
        return in_parent

    def _names_in_parent(self, path: str) -> list[str]:
        with contextlib.suppress(OSError):
            return list(self._parent.names(self._path_in_parent(path)))
        return []


def _stat_of(entry: Entry) -> Stat:
    size = 0 if entry.is_directory else entry.size
    return Stat(_FILE_TYPES[entry.kind] | entry.mode, size, mtime_ns=0, ctime_ns=0, inode=0)


class DraftDiskCache(DiskCache):
    """A draft as the source of a plan. What the draft has saved is not read and hashed again."""

    def __init__(self, files: DraftFileSystem, store: Store, coverage: Coverage) -> None:
        super().__init__(files, store, coverage)
        self._draft_files = files

    def host_mount_points(self) -> set[str]:
        """Return none. A draft is not on the disk, so they matter only when it is committed."""
        return set()

    def unlisted_mount_points(self, path: str) -> list[str]:
        """Return none, for the same reason."""
        return []

    def _read_entry(self, path: str) -> Entry | None:
        entry = self._draft_files.saved(path)
        if entry is not None:
            self.stats[path] = _stat_of(entry)
            return entry
        entry = super()._read_entry(path)
        if entry is not None and entry.is_directory and entry.exclusion is None:
            # Even if the draft's rules no longer ignore it, it is the parent's, and is not walked.
            return entry.with_exclusion(ExclusionReason.IGNORED)
        return entry
