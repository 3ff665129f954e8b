"""When an unchanged `stat` may stand in for reading a file.

The stat cache has one row for each directory, with the `stat` of every entry in it and the tree that they gave.
Every write moves a file's ctime, which no program can set back, so an equal `stat` normally proves equal content.

The exception is what git calls a *racily clean* file: one that was written so recently that it could be written
again within the same tick of the filesystem's clock, and keep its timestamps. So the clock is read *before* a file
is examined, which gives the *racy cutoff*, and a `stat` is cached only if its timestamps are no later than that.
"""

from collections.abc import Mapping
from stat import S_ISREG

import msgspec

from treehold._disk.ignore_rules import IgnoreStatus
from treehold._errors import CorruptStoreError
from treehold._fs.capabilities import backend_at
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.entry import Entry, ExclusionReason
from treehold._objects.tree import Trees
from treehold._paths.names import pack_names, unpack_names
from treehold._store.tables.stat_cache import StatCacheRow

_listing_decoder = msgspec.msgpack.Decoder(tuple[bytes, list[Stat]])
_LENGTH_BYTES_BY_HEADER = {b"\x92\xc4": 1, b"\x92\xc5": 2, b"\x92\xc6": 4}
"""How a listing starts in MessagePack: an array of two, and then bytes whose length takes this much room."""
_RACY_MTIME_WINDOW_NS = 4_000_000_000
"""An mtime further past the cutoff than this was set on purpose, and is no sign of a recent write."""


def encode_listing(listing: Mapping[str, Stat]) -> bytes:
    """Encode a directory's names and `stat`s, so that a whole listing can be compared as one string of bytes."""
    return msgspec.msgpack.encode((pack_names(listing), list(listing.values())))


def decode_listing(row: StatCacheRow) -> dict[str, Stat] | None:
    """Return the listing that a row holds, or None if it is damaged."""
    try:
        packed_names, stats = _listing_decoder.decode(row.listing)
        return dict(zip(unpack_names(packed_names), stats, strict=True))
    except (msgspec.DecodeError, ValueError):
        return None


def packed_names_of(row: StatCacheRow) -> bytes:
    """Return the packed names in a row's listing. A decoder would spend far longer on skipping the `stat`s."""
    listing = row.listing
    start = 2 + _LENGTH_BYTES_BY_HEADER.get(listing[:2], 0)
    return listing[start : start + int.from_bytes(listing[2:start])]


def hard_linked_names(listing: Mapping[str, Stat]) -> list[str]:
    """Return the files in a listing that have more than one name."""
    return [name for name, stat in listing.items() if stat.links > 1 and S_ISREG(stat.mode)]


def partial_row(directory: Entry, listing: Mapping[str, Stat]) -> StatCacheRow:
    """Return a row that caches the content of some of a directory's files.

    It names no ignore rules. So the next walk works out the status of each entry again, but need not read these.
    """
    return StatCacheRow(
        listing=encode_listing(listing),
        rules=b"",
        index="",
        gitignore=b"",
        entry=directory,
        subdirectories=b"",
        statuses=[],
        subtrees=[],
    )


def cached_entries(trees: Trees, row: StatCacheRow | None) -> dict[str, tuple[Stat, Entry]]:
    """Return the `stat` and the entry that a row has for each name, leaving out directories.

    A row that is missing or damaged has none.
    """
    if row is None:
        return {}
    try:
        entries = trees.read(row.entry.id).entries
    except CorruptStoreError:
        return {}
    return {
        name: (stat, entries[name])
        for name, stat in (decode_listing(row) or {}).items()
        if name in entries and not entries[name].is_directory
    }


def racy_cutoff_ns(filesystem: FileSystem, path: str) -> int:
    """Return a time that is earlier than the ctime of any write to a path that is under way or yet to come.

    Each mount has a clock of its own.
    """
    backend = backend_at(filesystem, path)[0]
    return backend.settled_ns()


def is_past_racy_window(stat: Stat, cutoff_ns: int) -> bool:
    """Return whether a file's timestamps are old enough that any later write must change them."""
    if stat.ctime_ns > cutoff_ns:
        return False
    return not cutoff_ns < stat.mtime_ns <= cutoff_ns + _RACY_MTIME_WINDOW_NS


def is_cacheable(stat: Stat, entry: Entry, status: IgnoreStatus, cutoff_ns: int) -> bool:
    """Return whether seeing this `stat` again will prove that the entry is still right."""
    if entry.exclusion in (ExclusionReason.UNREADABLE, ExclusionReason.NO_ROOM):
        return False  # the cause can go away while the file stays as it is
    if entry.is_directory:
        return True
    # An ignored file that was not kept aside would be, if its content became text.
    if entry.id or status is IgnoreStatus.ASIDE:
        return is_past_racy_window(stat, cutoff_ns)
    return True  # the entry does not depend on the content
