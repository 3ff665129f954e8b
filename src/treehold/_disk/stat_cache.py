"""When a fingerprint may stand in for reading a file."""

from collections.abc import Mapping

import msgspec

from treehold._disk.ignore_rules import IgnoreStatus
from treehold._errors import CorruptStoreError
from treehold._fs.capabilities import backend_at
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.entry import Entry, ExclusionReason
from treehold._objects.tree import Trees
from treehold._paths.names import pack_names, unpack_names
from treehold._store.tables.stat_cache import StatCacheRow

_decoder = msgspec.msgpack.Decoder(tuple[bytes, list[Stat]])
_NEAR_NS = 4_000_000_000


def encode_listing(names: bytes, listing: Mapping[str, Stat]) -> bytes:
    return msgspec.msgpack.encode((names, list(listing.values())))


def partial_row(directory: Entry, listing: Mapping[str, Stat]) -> StatCacheRow:
    """It vouches for the content of these entries of `directory`. The next walk judges them anew."""
    return StatCacheRow(encode_listing(pack_names(listing), listing), b"", "", b"", directory, b"", [], [])


def cached_entries(trees: Trees, row: StatCacheRow | None) -> dict[str, tuple[Stat, Entry]]:
    """A directory's entries, other than directories, each with the fingerprint that gave it."""
    if row is None:
        return {}
    try:
        names, stats = _decoder.decode(row.listing)
        entries = trees.read(row.entry.id).entries
    except (CorruptStoreError, msgspec.DecodeError):
        return {}
    return {
        name: (found, entries[name])
        for name, found in zip(unpack_names(names), stats, strict=False)
        if name in entries and not entries[name].is_directory
    }


def racy_cutoff_ns(filesystem: FileSystem, path: str) -> int:
    """Each mount has a clock of its own."""
    return backend_at(filesystem, path)[0].settled_ns()


def is_past_racy_window(found: Stat, settled: int) -> bool:
    # The file could change again before the clock moves, so recent times cannot vouch for it yet.
    return found.ctime_ns <= settled and not settled < found.mtime_ns <= settled + _NEAR_NS


def is_cacheable(found: Stat, entry: Entry, status: IgnoreStatus, settled: int) -> bool:
    """Whether seeing this fingerprint again will prove that the entry is still right."""
    if entry.exclusion in (ExclusionReason.UNREADABLE, ExclusionReason.NO_ROOM):
        return False
    return (
        entry.is_directory
        or not (entry.id or status is IgnoreStatus.ASIDE)
        or is_past_racy_window(found, settled)
    )
