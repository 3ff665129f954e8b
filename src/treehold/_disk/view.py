"""Reading by path, in the same manner from the disk and from a stored tree."""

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

_SPELLING_UNKNOWN_ERRNOS = (errno.EACCES, errno.ENAMETOOLONG, errno.EILSEQ)
"""Errors that leave a name's spelling unchecked. The name is then taken as it was given."""


class View(Protocol):
    """A tree in which links can be resolved.

    No method follows a link. Each expects that the path's parent has been looked up already.
    """

    def entry(self, path: str) -> Entry | None:
        """Return a path's entry, or None if it is absent."""

    def read_link(self, path: str) -> str:
        """Return the target of a symlink."""


class DiskView:
    """The disk as it is now. Its entries have no ids, because no content is read until it is asked for.

    A path exists only under its exact spelling, even on a disk that folds case or Unicode forms. treehold's own
    temporary files are hidden. Each directory is listed at most once.
    """

    def __init__(self, filesystem: FileSystem) -> None:
        self.filesystem = filesystem
        self._misspelled: set[str] = set()
        self._listings: dict[str, dict[str, Stat]] = {}

    def stat(self, path: str) -> Stat | None:
        """Return a path's `stat`, or None if it is absent."""
        if self._misspelled and enclosing(path, self._misspelled):
            return None
        stat = stat_or_none(self.filesystem, path)
        if stat is not None and path != ROOT and not self._has_exact_name(path):
            self._misspelled.add(path)
            return None
        return stat

    def entry(self, path: str) -> Entry | None:
        """Return a path's entry, or None if it is absent."""
        stat = self.stat(path)
        return None if stat is None else _entry_from_stat(stat)

    def children(self, path: str) -> dict[str, Entry]:
        """Return a directory's entries, by name."""
        return {name: _entry_from_stat(stat) for name, stat in self.listing(path).items()}

    def listing(self, path: str) -> dict[str, Stat]:
        """Return the `stat` of each name in a directory."""
        if path not in self._listings:
            listing = self.filesystem.scan(path)
            self._listings[path] = {
                name: stat for name, stat in listing.items() if not is_temporary_name(name)
            }
        return self._listings[path]

    def read(self, path: str, offset: int, length: int) -> bytes:
        """Return `length` bytes of a file, or fewer at its end."""
        return self.filesystem.read(path, offset, length)

    def read_link(self, path: str) -> str:
        """Return the target of a symlink."""
        return self.filesystem.read_link(path)

    def _has_exact_name(self, path: str) -> bool:
        """Return whether a path that `stat` has found is in its directory under that very name."""
        directory, name = split(path)
        if is_temporary_name(name):
            return False
        try:
            # A listing can be slow, and is needed only if the disk answers to another spelling too.
            if directory not in self._listings and not self._finds_other_spelling(directory, name):
                return True
            return name in self.listing(directory)
        except OSError as error:
            if isinstance(error, UnavailableError) or error.errno in _SPELLING_UNKNOWN_ERRNOS:
                return True
            raise

    def _finds_other_spelling(self, directory: str, name: str) -> bool:
        return any(stat_or_none(self.filesystem, join(directory, other)) for other in _other_spellings(name))


def _other_spellings(name: str) -> set[str]:
    """Return spellings that a disk which folds case or Unicode forms would take for the same name."""
    if name.isascii():
        return {name.swapcase()} - {name}
    import unicodedata

    swapped = "".join(map(_swap_case, name))
    return {swapped, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)} - {name}


def _swap_case(letter: str) -> str:
    """Swap a letter's case, unless that would make several letters of it, as it does of `ß`."""
    swapped = letter.swapcase()
    return swapped if len(swapped) == 1 else letter


def _entry_from_stat(stat: Stat) -> Entry:
    kind = kind_of(stat.mode)
    mode = LINK_MODE if kind is Kind.SYMLINK else S_IMODE(stat.mode)
    size = 0 if kind is Kind.DIRECTORY else stat.size
    return Entry(kind, mode, size)


class TreeView:
    """A stored tree. Asking about something that it did not save raises `UnavailableError`.

    So a path in an ignored directory, for example, is never mistaken for one that was absent.
    """

    def __init__(self, trees: Trees, root: Entry) -> None:
        self.trees = trees
        self._entries: dict[str, Entry | None] = {ROOT: root}

    def entry(self, path: str) -> Entry | None:
        """Return a path's entry, or None if it is known to have been absent."""
        if path not in self._entries:
            directory, name = split(path)
            parent_entry = self.entry(directory)
            if parent_entry is not None and parent_entry.is_directory:
                self._require_saved(directory)
            self._entries[path] = self.trees.child(parent_entry, name)
        entry = self._entries[path]
        if entry is not None and entry.exclusion is ExclusionReason.NOT_REACHED:
            raise not_saved_error(path, entry)
        return entry

    def children(self, path: str) -> dict[str, Entry]:
        """Return a directory's entries, by name."""
        return self.trees.read(self._require_saved(path).id).entries

    def is_partial(self, path: str) -> bool:
        """Return whether a directory was never listed whole, so that it may have had more children."""
        return self.trees.read(self._require_saved(path).id).absent is not None

    def read(self, path: str, offset: int, length: int) -> bytes:
        """Return `length` bytes of a file, or fewer at its end."""
        return self.trees.objects.read_range(self._require_saved(path).id, offset, length)

    def read_link(self, path: str) -> str:
        """Return the target of a symlink."""
        return os.fsdecode(self.trees.objects.read(self._require_saved(path).id))

    def _require_saved(self, path: str) -> Entry:
        """Return the entry of a path that exists, or raise if its content was not saved."""
        entry = self.entry(path)
        assert entry is not None
        if not entry.id:
            raise not_saved_error(path, entry)
        return entry


def not_saved_error(path: str, entry: Entry) -> UnavailableError:
    """Return the error for reading an entry that a revision omitted."""
    reason = (entry.exclusion or ExclusionReason.NOT_REACHED).replace("_", " ")
    return UnavailableError(f"this revision did not save it ({reason}).", path=path)
