"""Cutting large content into chunks, and encoding the list of them.

The cuts are chosen by the content (FastCDC), so an insertion changes only the chunks around it. Readers do not
depend on where the cuts are, so the sizes can change without a new format.
"""

import struct
from collections.abc import Iterable, Iterator

from blake3 import blake3

MAX_CHUNK_SIZE = 64 << 10
"""The length of the longest chunk that is cut. An append stores the last chunk again, so this bounds its cost."""
_MIN_CHUNK_SIZE = 16 << 10
_USUAL_CHUNK_SIZE = 32 << 10

_ENTRY = struct.Struct("<32sI")
_CHECKSUM_SIZE = 8

Chunk = tuple[bytes, int]
"""The id and the length of a part of a large object."""


def cut(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the same bytes as chunks. The result does not depend on how they were divided into pieces."""
    from pyfastcdc import FastCDC

    chunker = FastCDC(_USUAL_CHUNK_SIZE, min_size=_MIN_CHUNK_SIZE, max_size=MAX_CHUNK_SIZE)
    # The last chunk of a piece may have ended only because the piece did, so it is cut again with the next.
    last = b""
    for piece in pieces:
        for chunk in chunker.cut_buf(last + piece):
            if chunk.offset:
                yield last
            last = bytes(chunk.data)
    if last:
        yield last


def append_cost(size: int) -> int:
    """Return roughly how much is stored again when content of this size grows: its last chunk, and the list."""
    return MAX_CHUNK_SIZE + size // _USUAL_CHUNK_SIZE * _ENTRY.size


def encode_chunk_list(id: bytes, chunks: Iterable[Chunk]) -> bytes:
    """Return the stored form of an object's list of chunks."""
    entries = b"".join(_ENTRY.pack(*chunk) for chunk in chunks)
    return entries + _checksum(id, entries)


def decode_chunk_list(id: bytes, data: bytes) -> list[Chunk] | None:
    """Return the chunks in the result of `encode_chunk_list`, or None if it is damaged."""
    entries = data[:-_CHECKSUM_SIZE]
    if data[-_CHECKSUM_SIZE:] != _checksum(id, entries) or len(entries) % _ENTRY.size:
        return None
    return list(_ENTRY.iter_unpack(entries))


def _checksum(id: bytes, entries: bytes) -> bytes:
    """Return what ties a list to its object. A read of a range cannot check the hash of the whole content."""
    return blake3(id + entries).digest(_CHECKSUM_SIZE)
