"""The index's files, which are called segments, and the directory that holds them.

A gram is four consecutive bytes of case-folded text. A content's signature has `2 ** bits` slots, and a slot is set
if the top `bits` bits of some gram's hash are its number. A segment is immutable, and holds signatures that have the
same `bits`. It has one row for each slot, with one bit for each content, so a gram costs one short read.

The layout, with little-endian integers:

    header      the magic string, `bits`, and the number of contents
    ids         the id of each content
    checksums   a CRC-32 for each block of the rows
    checksum    a CRC-32 of all the above
    rows

Everything has a checksum, because a damaged index must not make a search miss a match.
"""

import contextlib
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence

from treehold._objects.blobs import ID_SIZE

GRAM_SIZE = 4
HASH_BITS = 32
HASH_MULTIPLIER = 0x9E3779B1
"""A gram's hash is the gram, as a little-endian integer, times this, cut to `HASH_BITS` bits."""
BINARY = 0
"""The `bits` of a segment that lists contents which are not text. It has no rows."""

_HASH_MASK = (1 << HASH_BITS) - 1
_MAGIC = b"treeidx2"
"""This must change whenever the same bytes would get another signature, such as when they are decoded otherwise.

Each release takes the segments of another for damaged ones, so it removes them and never trusts them.
"""
_HEADER = struct.Struct("<8sII")
_BLOCK_SIZE = 2048
_CHECKSUM_SIZE = 4
_SUFFIX = ".segment"
_PARTIAL_SUFFIX = ".partial"

Reader = Callable[[int, int], bytes]
"""A function that reads from a segment, given an offset and a length."""
GramQuery = Sequence[Sequence[Sequence[int]]]
"""Clauses, each a list of literals, each a list of gram hashes.

A content can match only if, for every clause, it has all the hashes of one of the literals.
"""


class DamagedSegmentError(Exception):
    """A segment has the wrong size, magic string or checksum."""


def gram_hashes(data: bytes) -> list[int]:
    """Return the hash of each distinct gram, in the order of their first occurrence."""
    grams = dict.fromkeys(data[start : start + GRAM_SIZE] for start in range(len(data) - GRAM_SIZE + 1))
    return [(int.from_bytes(gram, "little") * HASH_MULTIPLIER) & _HASH_MASK for gram in grams]


def encode_segment(bits: int, ids: Sequence[bytes], rows: bytes | memoryview) -> list[bytes | memoryview]:
    """Return the bytes of a segment, in pieces so that the rows are not copied."""
    checksums = [_checksum(rows[start : start + _BLOCK_SIZE]) for start in range(0, len(rows), _BLOCK_SIZE)]
    head = b"".join([_HEADER.pack(_MAGIC, bits, len(ids)), *ids, *checksums])
    return [head, _checksum(head), rows]


class Segment:
    """The part of a segment that is kept in memory: everything but its rows."""

    def __init__(self, read: Reader, size: int) -> None:
        """Read and check the start of a segment of `size` bytes, or raise `DamagedSegmentError`."""
        magic, bits, count = _HEADER.unpack(read(0, _HEADER.size).ljust(_HEADER.size))
        row_size = (count + 7) // 8
        # A damaged header can give any `bits`, and shifting by billions would use up the memory.
        rows_size = 0 if bits == BINARY or bits > HASH_BITS else row_size << bits
        block_count = (rows_size + _BLOCK_SIZE - 1) // _BLOCK_SIZE
        ids_end = _HEADER.size + count * ID_SIZE
        checksums_end = ids_end + block_count * _CHECKSUM_SIZE
        rows_start = checksums_end + _CHECKSUM_SIZE
        if magic != _MAGIC or size != rows_start + rows_size:
            raise DamagedSegmentError
        head = read(0, rows_start)
        if _checksum(head[:checksums_end]) != head[checksums_end:]:
            raise DamagedSegmentError
        self.bits: int = bits
        self.size = size
        self.ids = [head[start : start + ID_SIZE] for start in range(_HEADER.size, ids_end, ID_SIZE)]
        self._checksums = head[ids_end:checksums_end]
        self._row_size: int = row_size
        self._rows_start = rows_start

    def candidates(self, read: Reader, query: GramQuery) -> list[bytes]:
        """Return the ids of the contents that can match a query. If they are not text, return them all.

        Raises:
            DamagedSegmentError: A row that the query needs has the wrong checksum.
        """
        if self.bits == BINARY:
            return list(self.ids)
        # Each set of contents here is an integer with a bit for each content, as a row is.
        remaining = (1 << len(self.ids)) - 1
        for clause in query:
            with_any_literal = 0
            for hashes in clause:
                with_this_literal = remaining & ~with_any_literal
                for gram_hash in hashes:
                    if not with_this_literal:
                        break
                    with_this_literal &= self._read_row(read, gram_hash >> (HASH_BITS - self.bits))
                with_any_literal |= with_this_literal
            remaining = with_any_literal
        return [self.ids[number] for number in _positions_of_ones(remaining)]

    def _read_row(self, read: Reader, slot: int) -> int:
        """Read the blocks that hold a row, check them, and return the row."""
        row_start = slot * self._row_size
        first_block = row_start // _BLOCK_SIZE
        end_block = (row_start + self._row_size - 1) // _BLOCK_SIZE + 1
        data = read(self._rows_start + first_block * _BLOCK_SIZE, (end_block - first_block) * _BLOCK_SIZE)
        for block in range(first_block, end_block):
            start = (block - first_block) * _BLOCK_SIZE
            expected = self._checksums[block * _CHECKSUM_SIZE : (block + 1) * _CHECKSUM_SIZE]
            if _checksum(data[start : start + _BLOCK_SIZE]) != expected:
                raise DamagedSegmentError
        start = row_start - first_block * _BLOCK_SIZE
        return int.from_bytes(data[start : start + self._row_size], "little")


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_SIZE, "little")


def _positions_of_ones(mask: int) -> Iterator[int]:
    """Yield the position of each set bit, lowest first. Searching a string is quicker than shifting a long integer."""
    digits = f"{mask:b}"[::-1]
    position = digits.find("1")
    while position >= 0:
        yield position
        position = digits.find("1", position + 1)


class SegmentDirectory:
    """Where segments are kept: in a directory, which anybody may delete, or in memory if that is None."""

    def __init__(self, directory: str | None) -> None:
        self.directory = directory
        self._in_memory: dict[str, bytes] = {}

    def names(self) -> frozenset[str]:
        """Return the names of the finished segments. A directory that cannot be listed has none."""
        if self.directory is None:
            return frozenset(self._in_memory)
        try:
            return frozenset(name for name in os.listdir(self.directory) if name.endswith(_SUFFIX))
        except OSError:
            return frozenset()

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[tuple[Reader, int]]:
        """Give a function that reads from a segment, and the segment's size."""
        if self.directory is None:
            data = self._in_memory.get(name, b"")
            yield (lambda offset, length: data[offset : offset + length]), len(data)
            return
        fd = os.open(f"{self.directory}/{name}", os.O_RDONLY)
        try:
            yield (lambda offset, length: os.pread(fd, length, offset)), os.fstat(fd).st_size
        finally:
            os.close(fd)

    def add(self, pieces: list[bytes | memoryview]) -> None:
        """Write a segment under a new name. It is not synced, because its checksums reveal a torn write."""
        name = os.urandom(8).hex() + _SUFFIX
        if self.directory is None:
            self._in_memory[name] = b"".join(pieces)
            return
        with contextlib.suppress(FileExistsError):
            os.mkdir(self.directory, 0o700)
        partial_name = name + _PARTIAL_SUFFIX
        try:
            with open(f"{self.directory}/{partial_name}", "wb") as file:
                file.writelines(pieces)
            os.rename(f"{self.directory}/{partial_name}", f"{self.directory}/{name}")
        finally:
            self.remove(partial_name)

    def remove_partial_files(self) -> None:
        """Remove what an interrupted builder left behind. No other builder may be running."""
        if self.directory is None:
            return
        with contextlib.suppress(OSError):
            for name in os.listdir(self.directory):
                if name.endswith(_PARTIAL_SUFFIX):
                    self.remove(name)

    def remove(self, name: str) -> None:
        """Remove a segment or a partial file. A failure is ignored."""
        self._in_memory.pop(name, None)
        if self.directory is not None:
            with contextlib.suppress(OSError):
                os.unlink(f"{self.directory}/{name}")
