"""Reading and storing objects: byte strings that are named by their BLAKE3 hashes.

An object is a file's content, a link's target or an encoded tree. Whatever is read is checked against its
id, so damage to the store shows as `CorruptStoreError` and never as wrong bytes.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Protocol, TypeVar

from blake3 import blake3

from treehold._errors import CorruptStoreError, corrupt_store_error
from treehold._objects.compression import compress_all, decompress

T = TypeVar("T")

CHUNK_SIZE = 2 << 20
"""Content longer than this is stored as a list of objects of this size."""
ID_SIZE = 32
"""The length of an object's id, in bytes."""

_READ_BATCH_OBJECTS = 200
_READ_BATCH_BYTES = 2 * CHUNK_SIZE


class Form(IntEnum):
    """How an object's content is stored."""

    RAW = 0
    """As it is."""
    ZSTD = 1
    """As one zstd frame."""
    CHUNKS = 2
    """As the ids of its chunks, joined. Each chunk is an object too."""


ObjectRow = tuple[bytes, int, int, bytes]
"""An object as it is stored: its id, the size of its content, its `Form`, and the data in that form."""


class ObjectStorage(Protocol):
    """Where the rows of objects are kept. It neither compresses nor checks them, and it is thread-safe."""

    def get(self, id: bytes) -> tuple[int, int, bytes] | None:
        """Return an object's size, form and data, or None if it is not stored."""

    def get_many(self, ids: Collection[bytes]) -> list[ObjectRow]:
        """Return the rows that exist for up to 500 ids, in any order."""

    def present(self, ids: list[bytes]) -> set[bytes]:
        """Return the ids that have rows."""

    def put(self, rows: list[ObjectRow]) -> None:
        """Store all of the rows or none, replacing any that have the same ids."""

    def is_in_transaction(self) -> bool:
        """Return whether this thread is in a transaction, for which every other thread has to wait."""


def object_id(data: bytes) -> bytes:
    """Return the id of the object that has this content."""
    return blake3(data).digest()


def split_ids(data: bytes) -> list[bytes]:
    """Return the ids in the data of an object whose form is `CHUNKS`."""
    return [data[start : start + ID_SIZE] for start in range(0, len(data), ID_SIZE)]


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
    """The objects of one store. Reading one that is missing or damaged raises `CorruptStoreError`."""

    def __init__(self, storage: ObjectStorage) -> None:
        self._storage = storage

    def read(self, id: bytes) -> bytes:
        """Return an object's whole content."""
        return b"".join(self.chunks(id))

    def read_range(self, id: bytes, offset: int, length: int) -> bytes:
        """Return up to `length` bytes from `offset`, loading only the chunks that hold them."""
        content = self._load(id)
        if isinstance(content, bytes):
            return content[offset : offset + length]
        first_chunk, start = divmod(offset, CHUNK_SIZE)
        end_chunk = (offset + length + CHUNK_SIZE - 1) // CHUNK_SIZE
        data = b"".join(map(self.read, content[first_chunk:end_chunk]))
        return data[start : start + length]

    def chunks(self, id: bytes) -> Iterator[bytes]:
        """Yield an object's content in pieces of at most `CHUNK_SIZE` bytes.

        Each piece is checked before it is yielded. That the pieces make up the right whole is checked only
        after the last, so a caller must run the iterator to its end.
        """
        content = self._load(id)
        if isinstance(content, bytes):
            yield content
            return
        hasher = blake3()
        for chunk in map(self.read, content):
            hasher.update(chunk)
            yield chunk
        if hasher.digest() != id:
            raise damaged_object_error(id, "does not match its name")

    def read_small(self, ids: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the contents of up to 500 objects, by id, in one query.

        Objects that are missing or are stored in chunks are left out.
        """
        return {
            id: _decode(id, size, form, data)
            for id, size, form, data in self._storage.get_many(ids)
            if form != Form.CHUNKS
        }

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
        """Compress and store the contents, given by id, that are not stored yet.

        With `repair`, those that are stored already are checked, and replaced if they are damaged.
        """
        present = self.present(list(contents))
        new = {
            id: data
            for id, data in contents.items()
            if id not in present or (repair and not self.is_intact(id))
        }
        rows: list[ObjectRow] = []
        for (id, data), compressed in zip(new.items(), compress_all(list(new.values())), strict=True):
            if len(compressed) < len(data):
                rows.append((id, len(data), int(Form.ZSTD), compressed))
            else:
                rows.append((id, len(data), int(Form.RAW), data))
        self._storage.put(rows)

    def store_chunked(self, id: bytes, size: int, chunk_ids: list[bytes]) -> None:
        """Store a large object as the list of its chunks, which must be stored already."""
        self._storage.put([(id, size, int(Form.CHUNKS), b"".join(chunk_ids))])

    def _load(self, id: bytes) -> bytes | list[bytes]:
        """Return an object's content or, if it is stored in chunks, their ids."""
        row = self._storage.get(id)
        if row is None:
            raise damaged_object_error(id, "is missing")
        size, form, data = row
        if form == Form.CHUNKS:
            return split_ids(data)
        return _decode(id, size, form, data)


def damaged_object_error(id: bytes, problem: str) -> CorruptStoreError:
    """Return the error for an object that cannot be used. `problem` is a phrase such as "is missing"."""
    return corrupt_store_error(f"object {id.hex()[:16]} {problem}")


def _decode(id: bytes, size: int, form: int, data: bytes) -> bytes:
    """Return the content of a row that is not in chunks, having checked it against its id."""
    content = decompress(data, size) if form == Form.ZSTD else data
    if object_id(content) != id:
        raise damaged_object_error(id, "does not match its name")
    return content
