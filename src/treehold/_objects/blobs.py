"""Reading and storing objects: byte strings that are named by their BLAKE3 hashes.

An object is a file's content, a link's target or an encoded tree. Whatever is read is checked against its
id, so damage to the store shows as `CorruptStoreError` and never as wrong bytes.

Small objects that are stored together share a compressed block. So to read many of them quickly, keep to the
order in which they were stored, which for a snapshot is that of their paths.
"""

import itertools
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from blake3 import blake3

from treehold._cache import LruCache
from treehold._errors import CorruptStoreError, corrupt_store_error
from treehold._objects.chunking import Chunk
from treehold._objects.compression import decompress
from treehold._objects.rows import (
    BLOCK_SIZE,
    CHUNKED_FORMS,
    Block,
    Form,
    ObjectRow,
    chunked_row,
    decode_chunks,
    decode_location,
    pack,
)
from treehold._objects.rows import CHUNK_SIZE as CHUNK_SIZE
from treehold._objects.rows import ID_SIZE as ID_SIZE
from treehold._tracing import measure

T = TypeVar("T")

_READ_BATCH_OBJECTS = 200
_READ_BATCH_BYTES = 2 * CHUNK_SIZE
_CACHED_BLOCKS = 64

# One cache serves the whole process, so that its size does not grow with the number of workspaces. The key has
# the reader in it, so a new reader sees the store as it is now.
_blocks: LruCache[tuple[int, int], bytes] = LruCache(_CACHED_BLOCKS)
_reader_numbers = itertools.count()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_blocks.reset)


class ObjectStorage(Protocol):
    """Where the rows of objects are kept. It neither compresses nor checks them, and it is thread-safe."""

    def get(self, id: bytes) -> tuple[int, int, bytes] | None:
        """Return an object's size, form and data, or None if it is not stored."""

    def get_many(self, ids: Collection[bytes]) -> list[ObjectRow]:
        """Return the rows that exist for up to 500 ids, with those of each block together."""

    def get_block(self, number: int) -> tuple[int, bytes] | None:
        """Return the size of a block's content and its compressed data, or None if there is no such block."""

    def present(self, ids: list[bytes]) -> set[bytes]:
        """Return the ids that have rows."""

    def put(self, rows: list[ObjectRow], blocks: Sequence[Block] = ()) -> None:
        """Store all of the rows and blocks or none, replacing any objects that have the same ids."""

    def is_in_transaction(self) -> bool:
        """Return whether this thread is in a transaction, for which every other thread has to wait."""


class Fallback:
    """Where the objects that a store lacks may still come from.

    Attributes:
        fetch: Stores an object and returns True, or returns False if it knows of no such object.
    """

    def __init__(self) -> None:
        self.fetch: Callable[[bytes], bool] = lambda id: False


def object_id(data: bytes) -> bytes:
    """Return the id of the object that has this content."""
    return blake3(data).digest()


def in_batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Group items into batches that are small enough, in number and in bytes, for `Objects.read_small`."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == _READ_BATCH_OBJECTS or size > _READ_BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


class Objects:
    """The objects of one store. Reading one that is missing or damaged raises `CorruptStoreError`.

    A block that was read lately is not read again. To find out what is damaged, use a new instance.
    """

    def __init__(self, storage: ObjectStorage, fallback: Fallback | None = None) -> None:
        self._storage = storage
        self._fallback = fallback or Fallback()
        self._reader_number = next(_reader_numbers)

    def read(self, id: bytes) -> bytes:
        """Return an object's whole content."""
        content = self.load(id)
        if isinstance(content, bytes):
            return content
        return b"".join(self._read_whole(id, content))

    def read_range(self, id: bytes, offset: int, length: int) -> bytes:
        """Return up to `length` bytes from `offset`, loading only the chunks that hold them."""
        content = self.load(id)
        if isinstance(content, bytes):
            return content[offset : offset + length]
        wanted = []
        skipped = 0
        position = 0
        for chunk in content:
            if position >= offset + length:
                break
            position += chunk[1]
            if position <= offset:
                skipped = position
            else:
                wanted.append(chunk)
        start = offset - skipped
        return b"".join(self._read_chunks(wanted))[start : start + length]

    def chunks(self, id: bytes) -> Iterator[bytes]:
        """Yield an object's content in pieces of at most `CHUNK_SIZE` bytes, which may end anywhere.

        Each piece is checked before it is yielded. That the pieces make up the right whole is checked only
        after the last, so a caller must run the iterator to its end.
        """
        content = self.load(id)
        if isinstance(content, bytes):
            yield content
        else:
            yield from self._read_whole(id, content)

    def load(self, id: bytes) -> bytes | list[Chunk]:
        """Return an object's content or, if it is stored in chunks, the list of them."""
        row = self._row(id)
        while True:
            try:
                return self._decode(id, *row)
            except CorruptStoreError:
                # A compaction may have moved the object to another block since its row was read.
                tried = row
                row = self._row(id)
                if row == tried:
                    raise

    def read_small(self, ids: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the contents of up to 500 objects, by id, with one query and one more for each block.

        Objects that are missing or are stored in chunks are left out.
        """
        contents = {}
        for id, size, form, data in self._storage.get_many(ids):
            if form in CHUNKED_FORMS:
                continue
            try:
                contents[id] = self._decode_content(id, size, form, data)
            except CorruptStoreError:
                contents[id] = self._read_unchunked(id)
        return contents

    def present(self, ids: list[bytes]) -> set[bytes]:
        """Return the ids that are stored, without checking their content."""
        return self._storage.present(ids)

    def is_intact(self, id: bytes) -> bool:
        """Return whether an object is stored and matches its id. All of it is read."""
        try:
            for _ in self.chunks(id):
                pass
        except CorruptStoreError:
            return False
        return True

    def store(self, contents: Mapping[bytes, bytes], *, repair: bool = False) -> None:
        """Compress and store the contents, given by id, that are not stored yet. None may exceed `CHUNK_SIZE`.

        With `repair`, those that are stored already are checked, and replaced if they are damaged.
        """
        present = self.present(list(contents))
        checker = Objects(self._storage)
        new = {
            id: data
            for id, data in contents.items()
            if id not in present or (repair and not checker.is_intact(id))
        }
        rows, blocks = pack(new)
        self._storage.put(rows, blocks)
        measure("bytes_stored", sum(len(row[-1]) for row in rows) + sum(len(block.data) for block in blocks))

    def store_chunked(self, id: bytes, chunks: list[Chunk], *, repair: bool = False) -> None:
        """Store a large object as the list of its chunks, which must be stored already.

        A list that is there stays if it is whole, though it may have other cuts. A compaction that is under way
        keeps only the chunks of the list that it has read. With `repair`, their content is checked too.
        """
        new_row = chunked_row(id, chunks)[1:]
        old_row = self._storage.get(id)
        if old_row == new_row:
            return
        if old_row is not None and old_row[1] in CHUNKED_FORMS:
            old_ids = {chunk_id for chunk_id, _ in decode_chunks(id, *old_row) or ()}
            is_complete = bool(old_ids) and self.present(list(old_ids)) == old_ids
            if is_complete and (not repair or Objects(self._storage).is_intact(id)):
                return
        self._storage.put([(id, *new_row)])

    def _row(self, id: bytes) -> tuple[int, int, bytes]:
        """Return an object's size, form and data. This is the only place that decides that one is missing."""
        row = self._storage.get(id)
        if row is None and self._fallback.fetch(id):
            row = self._storage.get(id)
        if row is None:
            raise damaged_object_error(id, "is missing")
        return row

    def _read_whole(self, id: bytes, chunks: list[Chunk]) -> Iterator[bytes]:
        hasher = blake3()
        for piece in self._read_chunks(chunks):
            hasher.update(piece)
            yield piece
        if hasher.digest() != id:
            raise damaged_object_error(id, "does not match its name")

    def _read_chunks(self, chunks: list[Chunk]) -> Iterator[bytes]:
        """Yield the content of chunks, joined into pieces of at most `CHUNK_SIZE` bytes."""
        for run in _in_runs(chunks):
            contents = self.read_small({id for id, _ in run})
            for id, length in run:
                if id not in contents:
                    contents[id] = self._read_unchunked(id)
                if len(contents[id]) != length:
                    raise damaged_object_error(id, "is not as long as its list of chunks says")
            yield b"".join(contents[id] for id, _ in run)

    def _read_unchunked(self, id: bytes) -> bytes:
        content = self.load(id)
        if not isinstance(content, bytes):
            raise damaged_object_error(id, "is a list of chunks inside another")
        return content

    def _decode(self, id: bytes, size: int, form: int, data: bytes) -> bytes | list[Chunk]:
        if form not in CHUNKED_FORMS:
            return self._decode_content(id, size, form, data)
        chunks = decode_chunks(id, size, form, data)
        if not chunks:
            raise damaged_object_error(id, "has a damaged list of chunks")
        return chunks

    def _decode_content(self, id: bytes, size: int, form: int, data: bytes) -> bytes:
        """Return the content of a row that is not in chunks, having checked it against its id."""
        if form == Form.IN_BLOCK:
            return self._read_from_block(id, size, *decode_location(data))
        if form == Form.ZSTD and size <= CHUNK_SIZE:
            data = decompress(data, size)
        if object_id(data) != id:
            raise damaged_object_error(id, "does not match its name")
        return data

    def _read_from_block(self, id: bytes, size: int, number: int, offset: int) -> bytes:
        key = (self._reader_number, number)
        block = _blocks.get(key)
        if block is not None:
            content = block[offset : offset + size]
            if object_id(content) == id:
                return content
            # After a transaction is rolled back, the numbers of its blocks are given out again.
            _blocks.discard(key)
        row = self._storage.get_block(number)
        if row is None or row[0] > BLOCK_SIZE:
            raise damaged_object_error(id, "is in a block that is missing or damaged")
        block_size, data = row
        block = decompress(data, block_size)
        _blocks.put(key, block)
        content = block[offset : offset + size]
        if object_id(content) != id:
            raise damaged_object_error(id, "does not match its name")
        return content


def damaged_object_error(id: bytes, problem: str) -> CorruptStoreError:
    """Return the error for an object that cannot be used. `problem` is a phrase such as "is missing"."""
    return corrupt_store_error(f"object {id.hex()[:16]} {problem}")


def _in_runs(chunks: list[Chunk]) -> Iterator[list[Chunk]]:
    """Group chunks into runs that one query can read, and that hold at most `CHUNK_SIZE` bytes."""
    run: list[Chunk] = []
    size = 0
    for chunk in chunks:
        if run and (size + chunk[1] > CHUNK_SIZE or len(run) == _READ_BATCH_OBJECTS):
            yield run
            run = []
            size = 0
        run.append(chunk)
        size += chunk[1]
    if run:
        yield run
