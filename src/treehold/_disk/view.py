"""Reading a state by path, whether it is the disk or a stored tree, and resolving links in it."""

import errno
import os
from stat import S_IMODE
from typing import Protocol

from treehold._errors import UnavailableError
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.entry import LINK_MODE, Entry, ExclusionReason, Kind, kind_of
from treehold._objects.tree import Trees
from treehold._paths.names import ROOT, enclosing, is_temporary_name, join, split


class View(Protocol):
    """No method follows a link. Each expects that the path's parent has been looked up."""

    def entry(self, path: str) -> Entry | None: ...

    def read_link(self, path: str) -> str: ...


class DiskView:
    """The disk now. Its entries have no ids: nothing is read until it is asked for."""

    def __init__(self, filesystem: FileSystem) -> None:
        self.filesystem = filesystem
        self._misspelled: set[str] = set()
        self._listings: dict[str, dict[str, Stat]] = {}

    def stat(self, path: str) -> Stat | None:
        if self._misspelled and enclosing(path, self._misspelled):
            return None
        found = stat_or_none(self.filesystem, path)
        if found is not None and path != ROOT and not self._is_spelled_so(path):
            self._misspelled.add(path)
            return None
        return found

    def entry(self, path: str) -> Entry | None:
        found = self.stat(path)
        return None if found is None else _unread(found)

    def children(self, path: str) -> dict[str, Entry]:
        return {name: _unread(found) for name, found in self.listing(path).items()}

    def listing(self, path: str) -> dict[str, Stat]:
        if path not in self._listings:
            scanned = self.filesystem.scan(path).items()
            self._listings[path] = {name: found for name, found in scanned if not is_temporary_name(name)}
        return self._listings[path]

    def read(self, path: str, offset: int, length: int) -> bytes:
        return self.filesystem.read(path, offset, length)

    def read_link(self, path: str) -> str:
        return self.filesystem.read_link(path)

    def _is_spelled_so(self, path: str) -> bool:
        """A disk that folds case or Unicode forms also answers to names that it does not hold."""
        directory, name = split(path)
        if is_temporary_name(name):
            return False
        try:
            if directory not in self._listings and not any(
                stat_or_none(self.filesystem, join(directory, other)) for other in _other_spellings(name)
            ):
                return True
            return name in self.listing(directory)
        except OSError as error:
            if isinstance(error, UnavailableError) or error.errno in (
                errno.EACCES,
                errno.ENAMETOOLONG,
                errno.EILSEQ,
            ):
                return True
            raise


def _other_spellings(name: str) -> set[str]:
    if name.isascii():
        return {name.swapcase()} - {name}
    import unicodedata

    swapped = "".join(other if len(other := letter.swapcase()) == 1 else letter for letter in name)
    return {swapped, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)} - {name}


def _unread(found: Stat) -> Entry:
    kind = kind_of(found.mode)
    mode = LINK_MODE if kind is Kind.SYMLINK else S_IMODE(found.mode)
    return Entry(kind, mode, 0 if kind is Kind.DIRECTORY else found.size)


class TreeView:
    """A stored state. Asking about something that it did not save is an error, never an absence."""

    def __init__(self, trees: Trees, root: Entry) -> None:
        self.trees = trees
        self._entries: dict[str, Entry | None] = {ROOT: root}

    def entry(self, path: str) -> Entry | None:
        if path not in self._entries:
            directory, name = split(path)
            holder = self.entry(directory)
            if holder is not None and holder.is_directory:
                self._saved(directory)
            self._entries[path] = self.trees.child(holder, name)
        entry = self._entries[path]
        if entry is not None and entry.exclusion is ExclusionReason.NOT_REACHED:
            raise not_saved_error(path, entry)
        return entry

    def children(self, path: str) -> dict[str, Entry]:
        return self.trees.read(self._saved(path).id).entries

    def is_partial(self, path: str) -> bool:
        return self.trees.read(self._saved(path).id).absent is not None

    def read(self, path: str, offset: int, length: int) -> bytes:
        return self.trees.objects.read_range(self._saved(path).id, offset, length)

    def read_link(self, path: str) -> str:
        return os.fsdecode(self.trees.objects.read(self._saved(path).id))

    def _saved(self, path: str) -> Entry:
        entry = self.entry(path)
        assert entry is not None
        if not entry.id:
            raise not_saved_error(path, entry)
        return entry


def not_saved_error(path: str, entry: Entry) -> UnavailableError:
    reason = (entry.exclusion or ExclusionReason.NOT_REACHED).replace("_", " ")
    return UnavailableError(f"this revision did not save it ({reason}).", path=path)
