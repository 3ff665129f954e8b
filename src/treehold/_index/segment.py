"""The index's files. Each is immutable, and holds the signatures of contents that have as many distinct grams.

A signature has a bit for each hash of a 4-byte gram of the folded text. A segment is stored a bit to a row, so that
a gram costs one short read. Every block has a checksum: a damaged index must not make a search miss.
"""

import contextlib
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence

from treehold._objects.blobs import ID_SIZE

GRAM = 4
MULTIPLIER = 0x9E3779B1
BINARY = 0
"""The `bits` of a segment that lists contents which are not text."""

_MAGIC = b"treeidx1"
_HEAD = struct.Struct("<8sII")
_BLOCK = 2048

Reader = Callable[[int, int], bytes]


class DamagedSegmentError(Exception):
    pass


def encode(bits: int, ids: Sequence[bytes], rows: bytes | memoryview) -> list[bytes | memoryview]:
    sums = [zlib.crc32(rows[at : at + _BLOCK]) for at in range(0, len(rows), _BLOCK)]
    head = _HEAD.pack(_MAGIC, bits, len(ids)) + b"".join(ids) + struct.pack(f"<{len(sums)}I", *sums)
    return [head, struct.pack("<I", zlib.crc32(head)), rows]


class Segment:
    def __init__(self, read: Reader, size: int) -> None:
        magic, self.bits, count = _HEAD.unpack(read(0, _HEAD.size).ljust(_HEAD.size))
        self._width = (count + 7) // 8
        length = 0 if self.bits == BINARY or self.bits > 32 else self._width << self.bits
        blocks, ids_end = -(-length // _BLOCK), _HEAD.size + count * ID_SIZE
        self._start = ids_end + 4 * blocks + 4
        if magic != _MAGIC or size != self._start + length:
            raise DamagedSegmentError
        head = read(0, self._start)
        if struct.pack("<I", zlib.crc32(head[:-4])) != head[-4:]:
            raise DamagedSegmentError
        self.ids = [head[at : at + ID_SIZE] for at in range(_HEAD.size, ids_end, ID_SIZE)]
        self.size = size
        self._sums = head[ids_end:-4]

    def candidates(self, read: Reader, clauses: Sequence[Sequence[Sequence[int]]]) -> list[bytes]:
        """The contents that have, for each clause, all the hashes of one of its alternatives."""
        left = (1 << len(self.ids)) - 1
        for clause in clauses if self.bits != BINARY else ():
            found = 0
            for hashes in clause:
                some = left & ~found
                for each in hashes:
                    if some:
                        some &= self._row(read, each >> (32 - self.bits))
                found |= some
            left = found
        return [self.ids[number] for number in _set_bits(left)]

    def _row(self, read: Reader, number: int) -> int:
        first, last = number * self._width // _BLOCK, ((number + 1) * self._width - 1) // _BLOCK
        data = read(self._start + first * _BLOCK, (last + 1 - first) * _BLOCK)
        for block in range(first, last + 1):
            own = data[(block - first) * _BLOCK :][:_BLOCK]
            if zlib.crc32(own).to_bytes(4, "little") != self._sums[4 * block : 4 * block + 4]:
                raise DamagedSegmentError
        return int.from_bytes(data[number * self._width - first * _BLOCK :][: self._width], "little")


def hashes_of(data: bytes) -> list[int]:
    grams = dict.fromkeys(data[at : at + GRAM] for at in range(len(data) - GRAM + 1))
    return [int.from_bytes(gram, "little") * MULTIPLIER & 0xFFFFFFFF for gram in grams]


def _set_bits(mask: int) -> Iterator[int]:
    digits, at = f"{mask:b}"[::-1], -1
    while (at := digits.find("1", at + 1)) >= 0:
        yield at


class SegmentDirectory:
    """Where segments are kept: in a directory, which anybody may delete, or in memory."""

    def __init__(self, directory: str | None) -> None:
        self.directory = directory
        self._held: dict[str, bytes] = {}

    def names(self) -> frozenset[str]:
        if self.directory is None:
            return frozenset(self._held)
        try:
            return frozenset(name for name in os.listdir(self.directory) if name.endswith(".segment"))
        except OSError:
            return frozenset()

    @contextlib.contextmanager
    def opened(self, name: str) -> Iterator[tuple[Reader, int]]:
        """A way to read it, and its size."""
        if self.directory is None:
            data = self._held.get(name, b"")
            yield (lambda at, length: data[at : at + length]), len(data)
            return
        fd = os.open(f"{self.directory}/{name}", os.O_RDONLY)
        try:
            yield (lambda at, length: os.pread(fd, length, at)), os.fstat(fd).st_size
        finally:
            os.close(fd)

    def add(self, pieces: list[bytes | memoryview]) -> None:
        """It need not be durable: the checksums tell."""
        name = os.urandom(8).hex() + ".segment"
        if self.directory is None:
            self._held[name] = b"".join(pieces)
            return
        with contextlib.suppress(FileExistsError):
            os.mkdir(self.directory, 0o700)
        try:
            with open(partial := f"{self.directory}/{name}.partial", "wb") as file:
                file.writelines(pieces)
            os.rename(partial, f"{self.directory}/{name}")
        finally:
            self.remove(f"{name}.partial")

    def sweep(self) -> None:
        """Remove what a builder that was cut off left. No other may be running."""
        with contextlib.suppress(OSError):
            for name in os.listdir(self.directory) if self.directory else ():
                if name.endswith(".partial"):
                    self.remove(name)

    def remove(self, name: str) -> None:
        self._held.pop(name, None)
        if self.directory is not None:
            with contextlib.suppress(OSError):
                os.unlink(f"{self.directory}/{name}")
