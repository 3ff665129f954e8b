"""A draft as something to read and to plan on: its stored tree, and the parent's disk wherever that omits."""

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

_TYPES = {Kind.FILE: stat.S_IFREG, Kind.DIRECTORY: stat.S_IFDIR, Kind.SYMLINK: stat.S_IFLNK}


class DraftFileSystem(ReadOnlyFileSystem):
    """For one operation."""

    def __init__(self, trees: Trees, row: TransactionRow, parent: DiskCache) -> None:
        self._inner = parent.filesystem
        self._trees = trees
        self._base = row.base
        self._origins = Relocation(row.moves).reversed()
        self._entries: dict[str, Entry | None] = {ROOT: row.tree}
        self._parent = parent
        parent.coverage.max_new_file_size = (
            0  # it is asked only whether it omits a path, so it need read no covered file
        )

    def saved(self, path: str) -> Entry | None:
        """None if the draft holds nothing there, or leaves it to the parent."""
        entry = self._entry(path)
        return entry if entry is not None and entry.id else None

    def backend_at(self, path: str) -> tuple[FileSystem, str]:
        return backend_at(self._inner, self._origins.forward(path) or path)

    def stat(self, path: str) -> Stat:
        if (entry := self.saved(path)) is None:
            return self._inner.stat(self._origin(path))
        return _stat(entry)

    def identify(self, path: str) -> str:
        return self._inner.identify(self._origin(path))

    def scan(self, path: str) -> dict[str, Stat]:
        if (entry := self.saved(path)) is None:
            return self._inner.scan(self._origin(path))
        if not entry.is_directory:
            raise os_error(errno.ENOTDIR)
        entries = self._trees.read(entry.id).entries
        listing = {name: _stat(child) for name, child in entries.items() if child.id}
        for name in {*entries, *self._parent_names(path)} - listing.keys():
            try:
                listing[name] = self.stat(join(path, name))
            except OSError as error:
                if error.errno not in GONE_ERRNOS:
                    listing[name] = Stat(0, 0, 0, 0, 0)
        return listing

    def read(self, path: str, offset: int, length: int) -> bytes:
        if (entry := self.saved(path)) is None:
            return self._inner.read(self._origin(path), offset, length)
        if entry.kind is not Kind.FILE:
            raise os_error(errno.EISDIR if entry.is_directory else errno.ELOOP)
        return self._trees.objects.read_range(entry.id, offset, length)

    def read_link(self, path: str) -> str:
        if (entry := self.saved(path)) is None:
            return self._inner.read_link(self._origin(path))
        return os.fsdecode(self._trees.objects.read(entry.id))

    def may_write(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            return bool(self.stat(path).mode & stat.S_IWUSR) or self._inner.may_write(self._origin(path))
        return True

    def is_being_written(self, path: str) -> bool:
        return False

    def _entry(self, path: str) -> Entry | None:
        unknown = []
        while path not in self._entries:
            unknown.append(path)
            path = split(path)[0]
        entry = self._entries[path]
        for path in reversed(unknown):
            holder = entry
            if holder is not None and not holder.id:
                entry = UNSEEN
            elif (entry := self._trees.child(holder, split(path)[1])) is None and is_saved_directory(holder):
                entry = UNSEEN if self._is_new_and_omitted(path) else None
            self._entries[path] = entry
        return entry

    def _is_new_and_omitted(self, path: str) -> bool:
        origin = self._origins.forward(path)
        if origin is None or self._trees.lookup(self._base, origin) is not None:
            return False
        with contextlib.suppress(OSError):
            entry = self._parent.entry(origin)
            return entry is not None and not entry.is_saved and entry.exclusion is not ExclusionReason.NO_ROOM
        return False

    def _origin(self, path: str) -> str:
        if self._entry(path) is None or (origin := self._origins.forward(path)) is None:
            raise os_error(errno.ENOENT)
        return origin

    def _parent_names(self, path: str) -> list[str]:
        with contextlib.suppress(OSError):
            return list(self._parent.names(self._origin(path)))
        return []


def _stat(entry: Entry) -> Stat:
    return Stat(_TYPES[entry.kind] | entry.mode, 0 if entry.is_directory else entry.size, 0, 0, 0)


class DraftDiskCache(DiskCache):
    """What the draft has saved is not read again."""

    def __init__(self, frozen: DraftFileSystem, store: Store, coverage: Coverage) -> None:
        super().__init__(frozen, store, coverage)
        self._frozen = frozen

    def _look(self, path: str) -> Entry | None:
        if (entry := self._frozen.saved(path)) is not None:
            self.stats[path] = _stat(entry)
            return entry
        entry = super()._look(path)
        # Even if the draft's rules no longer ignore it, it is the parent's, and is not walked.
        is_open = entry is not None and entry.is_directory and entry.exclusion is None
        return entry.with_exclusion(ExclusionReason.IGNORED) if entry is not None and is_open else entry
