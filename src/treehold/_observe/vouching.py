"""When a fingerprint may stand in for reading a file."""

from collections.abc import Mapping

import msgspec

from treehold._errors import CorruptStoreError
from treehold._fs.protocol import FileSystem, Stat, backend_at
from treehold._observe.rules import Verdict
from treehold._store.codec import pack_names, unpack_names
from treehold._store.entries import Cover, Entry
from treehold._store.fingerprints import Fingerprints
from treehold._store.trees import Trees

_decoder = msgspec.msgpack.Decoder(tuple[bytes, list[Stat]])
_NEAR_NS = 4_000_000_000


def encode_listing(names: bytes, listing: Mapping[str, Stat]) -> bytes:
    return msgspec.msgpack.encode((names, list(listing.values())))


def partial_row(directory: Entry, listing: Mapping[str, Stat]) -> Fingerprints:
    """It vouches for the content of these entries of `directory`. The next walk judges them anew."""
    return Fingerprints(encode_listing(pack_names(listing), listing), b"", "", b"", directory, b"", [], [])


def remembered(trees: Trees, row: Fingerprints | None) -> dict[str, tuple[Stat, Entry]]:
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


def settled_at(filesystem: FileSystem, path: str) -> int:
    """Each mount has a clock of its own."""
    return backend_at(filesystem, path)[0].settled_ns()


def is_settled(found: Stat, settled: int) -> bool:
    # The file could change again before the clock moves, so recent times cannot vouch for it yet.
    return found.ctime_ns <= settled and not settled < found.mtime_ns <= settled + _NEAR_NS


def vouches(found: Stat, entry: Entry, verdict: Verdict, settled: int) -> bool:
    """Whether seeing this fingerprint again will prove that the entry is still right."""
    if entry.cover in (Cover.UNREADABLE, Cover.NO_ROOM):
        return False
    return entry.is_directory or not (entry.id or verdict is Verdict.ASIDE) or is_settled(found, settled)
