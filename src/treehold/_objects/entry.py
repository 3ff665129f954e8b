"""What a tree says about one path."""

import stat
from enum import StrEnum
from typing import NamedTuple

import msgspec


class Kind(StrEnum):
    FILE = "file"
    DIRECTORY = "directory"
    SYMLINK = "symlink"
    SPECIAL = "special"


class ExclusionReason(StrEnum):
    """Why an entry is not an ordinary part of its tree."""

    KEPT_ASIDE = "kept_aside"
    IGNORED = "ignored"
    OVERSIZE = "oversize"
    UNREADABLE = "unreadable"
    SPECIAL = "special"
    NO_ROOM = "no_room"
    NOT_REACHED = "not_reached"
    UNAVAILABLE = "unavailable"
    REPOSITORY = "repository"
    STORE = "store"
    """Or a directory that is mounted at another point."""


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A directory without an `id` and without a `cover` is *shallow*: it says nothing of its children."""

    kind: Kind
    mode: int
    size: int = 0
    """For a directory, the bytes covered beneath it."""
    id: bytes = b""
    """The content, link target or tree. Empty if it was not saved."""
    exclusion: ExclusionReason | None = None
    totals: tuple[int, int, int] | None = None
    """For a directory: the files and links, the directories and the omitted entries beneath it."""
    identity: str = ""
    """For an omitted entry: what it can be recognised by under another name."""
    modified: int = 0
    """For an omitted file: its mtime, the only sign that it has changed."""

    @property
    def is_directory(self) -> bool:
        return self.kind is Kind.DIRECTORY

    @property
    def is_saved(self) -> bool:
        return bool(self.id) or self.exclusion is None

    @property
    def is_internal(self) -> bool:
        """A `.git` or our own store: never saved, never written, and no news to anyone."""
        return self.exclusion in (ExclusionReason.REPOSITORY, ExclusionReason.STORE)

    def shallow(self) -> "Entry":
        return Entry(self.kind, self.mode) if self.kind is Kind.DIRECTORY and self.id else self

    def with_mode(self, mode: int) -> "Entry":
        return msgspec.structs.replace(self, mode=mode)

    def with_exclusion(self, exclusion: ExclusionReason | None) -> "Entry":
        return msgspec.structs.replace(self, exclusion=exclusion)


UNSEEN = Entry(Kind.SPECIAL, 0, exclusion=ExclusionReason.NOT_REACHED)
UNAVAILABLE = Entry(Kind.DIRECTORY, 0o755, exclusion=ExclusionReason.UNAVAILABLE)
LINK_MODE = 0o777
_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.DIRECTORY, stat.S_IFLNK: Kind.SYMLINK}


class Delta(NamedTuple):
    """One path before and after. None is absent; directories are shallow."""

    path: str
    before: Entry | None
    after: Entry | None

    @property
    def is_known(self) -> bool:
        """Whether neither side is omitted."""
        return (self.before is None or self.before.is_saved) and (self.after is None or self.after.is_saved)

    @property
    def is_change(self) -> bool:
        return self.is_known and not same_entry(self.before, self.after)

    @property
    def is_lockout(self) -> bool:
        """Whether a `chmod` made it unreadable, or readable again."""
        before, after = self.before, self.after
        if before is None or after is None or before.kind is not after.kind or before.mode == after.mode:
            return False
        return ExclusionReason.UNREADABLE in (before.exclusion, after.exclusion)

    @property
    def has_vanished(self) -> bool:
        """Whether something that was never saved is no longer at this path."""
        before, after = self.before, self.after
        if (
            before is None
            or before.is_saved
            or before.kind is Kind.SPECIAL
            or before.exclusion is ExclusionReason.STORE
        ):
            return False
        return after is None or (
            after.kind is not before.kind and after.exclusion is not ExclusionReason.NOT_REACHED
        )

    @property
    def is_supplanted(self) -> bool:
        """Whether an omitted directory has given way to another."""
        before, after = self.before, self.after
        if (
            before is None
            or after is None
            or not (before.is_directory and before.identity and after.identity)
        ):
            return False
        return before.identity != after.identity and not before.identity.endswith("?")

    @property
    def is_outgrown(self) -> bool:
        """Whether a saved entry has been replaced by one that cannot be saved."""
        before, after = self.before, self.after
        if before is None or after is None or not before.is_saved or after.is_saved:
            return False
        return before.kind is not after.kind or (not before.is_directory and before.size != after.size)

    @property
    def is_kept_aside(self) -> bool:
        return any(
            side is not None and side.exclusion is ExclusionReason.KEPT_ASIDE
            for side in (self.before, self.after)
        )


class Move(NamedTuple):
    """An entry that was really renamed, so that it can be renamed back with all that it holds."""

    source: str
    destination: str


def is_saved_directory(entry: Entry | None) -> bool:
    """Whether it is a directory whose children can be read."""
    return entry is not None and entry.is_directory and bool(entry.id)


def is_saved_file(entry: Entry | None) -> bool:
    """Whether it is a regular file whose content is saved."""
    return entry is not None and entry.kind is Kind.FILE and bool(entry.id)


def kind_of(mode: int) -> Kind:
    return _KINDS.get(mode & 0o170000, Kind.SPECIAL)


def same_content(one: Entry | None, other: Entry | None) -> bool:
    """Equal in kind and content. Children are not a directory's content."""
    if one is None or other is None:
        return one is other
    return one.kind is other.kind and (one.kind is Kind.DIRECTORY or one.id == other.id)


def same_entry(one: Entry | None, other: Entry | None) -> bool:
    """Equal in kind, content and mode, whatever their cover."""
    return same_content(one, other) and (one is None or other is None or one.mode == other.mode)
