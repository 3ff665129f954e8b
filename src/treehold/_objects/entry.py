"""Entries, which say what is at one path of a tree, and deltas, which say how that changed.

An entry is one of three things:

- *Covered*: an ordinary part of the tree. Its content is saved, and it has no exclusion reason.
- *Kept aside*: a small ignored text file, or ignored data that a step protected. Its content is saved, but diffs
  do not show it.
- *Omitted*: known to exist, but not saved. It has an exclusion reason and no id.
"""

import stat
from enum import StrEnum
from typing import NamedTuple

import msgspec

from treehold._posix.identity import is_same_entry


class Kind(StrEnum):
    """The type of an entry in a directory."""

    FILE = "file"
    """A regular file."""
    DIRECTORY = "directory"
    """A directory."""
    SYMLINK = "symlink"
    """A symbolic link."""
    SPECIAL = "special"
    """A device, a socket or a FIFO, or an entry whose type could not be found out. It is never saved."""


class ExclusionReason(StrEnum):
    """Why an entry is not an ordinary part of its tree. All but `KEPT_ASIDE` mean that it is omitted."""

    KEPT_ASIDE = "kept_aside"
    """It is ignored, but is a small text file such as `.env`, or protected data, so it is saved all the same."""
    IGNORED = "ignored"
    """An ignore rule matches it."""
    OVERSIZE = "oversize"
    """It is larger than `max_file_size`."""
    UNREADABLE = "unreadable"
    """It could not be read."""
    SPECIAL = "special"
    """It is a device, a socket or a FIFO."""
    NO_ROOM = "no_room"
    """The store's disk was too full for it."""
    NOT_REACHED = "not_reached"
    """No scan has got as far as it, so it may not even exist."""
    UNAVAILABLE = "unavailable"
    """It is the root of a mount that could not be reached."""
    REPOSITORY = "repository"
    """It is a `.git`."""
    STORE = "store"
    """It is treehold's store, or a directory that is mounted at another point."""


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A file, link or directory in a tree. It is stored as an array, so the order of the fields is fixed.

    A directory with neither an `id` nor an `exclusion` is *shallow*: it says nothing about its children.
    """

    kind: Kind
    mode: int
    """The permission bits."""
    size: int = 0
    """The length of the content. For a directory, the total of the covered entries beneath it."""
    id: bytes = b""
    """The object that holds the content, the link's target or the tree. Empty if that was not saved."""
    exclusion: ExclusionReason | None = None
    totals: tuple[int, int, int] | None = None
    """For a saved directory, three counts of what is beneath it: files and links, directories, omissions."""
    identity: str = ""
    """For an omitted entry, a token that follows it through renames. One that ends in "?" is only a guess."""
    modified: int = 0
    """For an omitted entry, its mtime in nanoseconds if that was noted. It may be the only sign of a change."""

    @property
    def is_directory(self) -> bool:
        """Whether it is a directory, be it saved, shallow or omitted."""
        return self.kind is Kind.DIRECTORY

    @property
    def is_saved(self) -> bool:
        """Whether it is covered or kept aside, rather than omitted."""
        return bool(self.id) or self.exclusion is None

    @property
    def is_internal(self) -> bool:
        """Whether it is a `.git` or our own store, which are never saved, written or reported as omitted."""
        return self.exclusion in (ExclusionReason.REPOSITORY, ExclusionReason.STORE)

    def shallow(self) -> "Entry":
        """Return a saved directory without its children, and any other entry as it is."""
        if self.kind is Kind.DIRECTORY and self.id:
            return Entry(self.kind, self.mode)
        return self

    def with_mode(self, mode: int) -> "Entry":
        """Return a copy with other permission bits."""
        return msgspec.structs.replace(self, mode=mode)

    def with_exclusion(self, exclusion: ExclusionReason | None) -> "Entry":
        """Return a copy with another exclusion reason, or with none."""
        return msgspec.structs.replace(self, exclusion=exclusion)


UNKNOWN_DIRECTORY_MODE = 0o755
"""The mode that is stored for a directory whose real mode is unknown."""
UNSEEN = Entry(Kind.SPECIAL, 0, exclusion=ExclusionReason.NOT_REACHED)
"""Stands for a path of which nothing is known, not even whether it exists."""
UNAVAILABLE = Entry(Kind.DIRECTORY, UNKNOWN_DIRECTORY_MODE, exclusion=ExclusionReason.UNAVAILABLE)
"""Stands for the root of a mount that cannot be reached."""
LINK_MODE = 0o777
"""The mode that is stored for every symbolic link, whatever the platform reports."""

_FILE_TYPE_BITS = 0o170000
_KIND_OF_FILE_TYPE = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.DIRECTORY, stat.S_IFLNK: Kind.SYMLINK}


class Delta(NamedTuple):
    """One path before and after a change. None means that it is absent. Directories are shallow."""

    path: str
    before: Entry | None
    after: Entry | None

    @property
    def is_known(self) -> bool:
        """Whether neither side is omitted."""
        return (self.before is None or self.before.is_saved) and (self.after is None or self.after.is_saved)

    @property
    def is_change(self) -> bool:
        """Whether both sides are known, and they differ in existence, kind, content or mode."""
        return self.is_known and not same_entry(self.before, self.after)

    @property
    def changes_readability(self) -> bool:
        """Whether a `chmod` made the entry unreadable, or readable again."""
        before = self.before
        after = self.after
        if before is None or after is None:
            return False
        if before.kind is not after.kind or before.mode == after.mode:
            return False
        return ExclusionReason.UNREADABLE in (before.exclusion, after.exclusion)

    @property
    def has_vanished(self) -> bool:
        """Whether an omitted entry has gone from this path, so that the store cannot bring it back."""
        before = self.before
        after = self.after
        if before is None or before.is_saved:
            return False
        if before.kind is Kind.SPECIAL or before.exclusion is ExclusionReason.STORE:
            return False
        if after is None:
            return True
        return after.kind is not before.kind and after.exclusion is not ExclusionReason.NOT_REACHED

    @property
    def is_overwritten(self) -> bool:
        """Whether an omitted file has other content now, so that the store cannot bring the old one back."""
        before = self.before
        after = self.after
        if before is None or after is None or before.is_saved or before.is_internal:
            return False
        if before.kind is not Kind.FILE or after.kind is not Kind.FILE:
            return False
        if before.size != after.size:
            return True
        if before.exclusion is ExclusionReason.IGNORED and after.exclusion is ExclusionReason.KEPT_ASIDE:
            return True  # It was binary, or else it would have been kept aside too.
        return not after.is_saved and (before.modified, before.identity) != (after.modified, after.identity)

    @property
    def changes_omitted(self) -> bool:
        """Whether an omitted entry has appeared, or shows a sign that it or something in it has changed."""
        before = self.before
        after = self.after
        if after is None or after.is_saved or after.kind is Kind.SPECIAL:
            return False
        if before is None:
            return not after.is_internal
        if before.is_saved:
            return False
        if after.is_internal:
            return before.modified != after.modified
        return before.with_exclusion(None) != after.with_exclusion(None)

    @property
    def is_omitted_directory_replaced(self) -> bool:
        """Whether an omitted directory has been replaced by another omitted entry."""
        before = self.before
        after = self.after
        if before is None or after is None:
            return False
        if not (before.is_directory and before.identity and after.identity):
            return False
        # A guessed identity includes the mtime, so it can change while the directory stays the same one.
        return not is_same_entry(before.identity, after.identity) and not before.identity.endswith("?")

    @property
    def is_replaced_by_omitted(self) -> bool:
        """Whether a saved entry has been replaced by a different one that is omitted."""
        before = self.before
        after = self.after
        if before is None or after is None:
            return False
        if not before.is_saved or after.is_saved:
            return False
        return before.kind is not after.kind or (not before.is_directory and before.size != after.size)

    @property
    def is_kept_aside(self) -> bool:
        """Whether either side is kept aside."""
        _, before, after = self
        if before is not None and before.exclusion is ExclusionReason.KEPT_ASIDE:
            return True
        return after is not None and after.exclusion is ExclusionReason.KEPT_ASIDE


class Move(NamedTuple):
    """A real rename, as opposed to one inferred from content. Renaming it back restores all that it holds."""

    source: str
    destination: str


def is_saved_directory(entry: Entry | None) -> bool:
    """Return whether an entry is a directory whose children can be read."""
    return entry is not None and entry.is_directory and bool(entry.id)


def is_saved_file(entry: Entry | None) -> bool:
    """Return whether an entry is a regular file whose content is saved."""
    return entry is not None and entry.kind is Kind.FILE and bool(entry.id)


def kind_of(mode: int) -> Kind:
    """Return the kind that the type bits of a `stat` mode give."""
    return _KIND_OF_FILE_TYPE.get(mode & _FILE_TYPE_BITS, Kind.SPECIAL)


def same_content(one: Entry | None, other: Entry | None) -> bool:
    """Return whether two entries are both absent, or equal in kind and content.

    A directory's children are not its content, so any two directories are the same.
    """
    if one is None or other is None:
        return one is other
    return one.kind is other.kind and (one.kind is Kind.DIRECTORY or one.id == other.id)


def same_entry(one: Entry | None, other: Entry | None) -> bool:
    """Return whether two entries have the same content and mode. Exclusion reasons are not compared."""
    return same_content(one, other) and (one is None or other is None or one.mode == other.mode)
