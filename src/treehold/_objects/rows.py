"""The stored forms of objects, and the packing of small ones into blocks that are compressed together."""

import struct
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from treehold._objects.chunking import Chunk, decode_chunk_list, encode_chunk_list
from treehold._objects.compression import compress_all

CHUNK_SIZE = 2 << 20
"""Content longer than this is stored in chunks. It is also how much of a large file is handled at a time."""
ID_SIZE = 32
"""The length of an object's id, in bytes."""
BLOCK_SIZE = 256 << 10
"""The most content that a block holds. Reading one object decompresses its whole block."""

_MAX_MEMBER_SIZE = BLOCK_SIZE // 2
_LOCATION = struct.Struct("<QI")
_MAX_BLOCK_NUMBER = (1 << 63) - 1
_TREE_PREFIXES = (b"\x93\xc4", b"\x93\xc5", b"\x93\xc6")
"""How an encoded tree begins: a MessagePack array of three, of which the first is binary."""


class Form(IntEnum):
    """How an object's content is stored."""

    RAW = 0
    """As it is."""
    ZSTD = 1
    """As one zstd frame."""
    FIXED_CHUNKS = 2
    """As the joined ids of its pieces of `CHUNK_SIZE`. Only format 1 wrote this."""
    IN_BLOCK = 3
    """As the number of a block, and the offset in that block's content."""
    CHUNKS = 4
    """As a list of chunks, each of which is an object too."""


CHUNKED_FORMS = (int(Form.FIXED_CHUNKS), int(Form.CHUNKS))

ObjectRow = tuple[bytes, int, int, bytes]
"""An object as it is stored: its id, the size of its content, its `Form`, and the data in that form."""


class Block(NamedTuple):
    """The contents of several objects, joined and compressed. It gets its number when it is stored."""

    members: dict[bytes, int]
    """The size of each object, by id, in the order of their contents."""
    data: bytes

    def rows(self, number: int) -> list[ObjectRow]:
        """Return the rows of the members, given the block's number."""
        rows = []
        form = int(Form.IN_BLOCK)
        offset = 0
        for id, size in self.members.items():
            rows.append((id, size, form, _LOCATION.pack(number, offset)))
            offset += size
        return rows


def pack(contents: Mapping[bytes, bytes]) -> tuple[list[ObjectRow], list[Block]]:
    """Compress contents, given by id. Return the rows of those that stand alone, and blocks of the others."""
    groups = _group(contents)
    joined = [b"".join(group.values()) for group in groups]
    rows: list[ObjectRow] = []
    blocks = []
    for group, data, compressed in zip(groups, joined, compress_all(joined), strict=True):
        if len(group) > 1:
            blocks.append(Block({id: len(content) for id, content in group.items()}, compressed))
            continue
        (id,) = group
        if len(compressed) < len(data):
            rows.append((id, len(data), int(Form.ZSTD), compressed))
        else:
            rows.append((id, len(data), int(Form.RAW), data))
    return rows, blocks


def _group(contents: Mapping[bytes, bytes]) -> list[dict[bytes, bytes]]:
    """Divide contents into those that are compressed together. Neighbours stay so, as they are read together."""
    groups = []
    filling: dict[bytes, bytes] = {}
    room = 0
    for id, data in contents.items():
        size = len(data)
        # Among files, trees would make a listing of the whole tree decompress all its content. A file that is
        # mistaken for a tree only compresses a little less.
        if not 0 < size <= _MAX_MEMBER_SIZE or data.startswith(_TREE_PREFIXES):
            groups.append({id: data})
            continue
        if size > room:
            filling = {}
            groups.append(filling)
            room = BLOCK_SIZE
        filling[id] = data
        room -= size
    return groups


def chunked_row(id: bytes, chunks: list[Chunk]) -> ObjectRow:
    """Return the row of an object that is stored in these chunks."""
    return id, sum(length for _, length in chunks), int(Form.CHUNKS), encode_chunk_list(id, chunks)


def decode_location(data: bytes) -> tuple[int, int]:
    """Return the block's number and the offset in the data of an `IN_BLOCK` row.

    If the data is damaged, the number may be 0, which no block has.
    """
    if len(data) != _LOCATION.size:
        return 0, 0
    number, offset = _LOCATION.unpack(data)
    return (number, offset) if number <= _MAX_BLOCK_NUMBER else (0, 0)


def decode_chunks(id: bytes, size: int, form: int, data: bytes) -> list[Chunk] | None:
    """Return the chunks of a row that has one of `CHUNKED_FORMS`, or None if the row is damaged."""
    if form == Form.CHUNKS:
        return decode_chunk_list(id, data)
    ids = [data[start : start + ID_SIZE] for start in range(0, len(data), ID_SIZE)]
    if len(ids) != (size + CHUNK_SIZE - 1) // CHUNK_SIZE:
        return None
    return [(chunk_id, min(CHUNK_SIZE, size - index * CHUNK_SIZE)) for index, chunk_id in enumerate(ids)]
