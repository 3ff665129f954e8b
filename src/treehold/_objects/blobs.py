"""Content, named by its BLAKE3 hash. Whatever is read is checked against its name."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from enum import IntEnum
from typing import TYPE_CHECKING, TypeVar

from blake3 import blake3

from treehold._errors import CorruptStoreError, corrupt_store_error
from treehold._objects.compression import compress_all, decompress
from treehold._store.database import Database

if TYPE_CHECKING:
    pass


T = TypeVar("T")
CHUNK_SIZE = 2 << 20
"""Content longer than this is stored as a list of objects of this size."""
ID_SIZE = 32


class Form(IntEnum):
    RAW = 0
    ZSTD = 1
    CHUNKS = 2


def object_id(data: bytes) -> bytes:
    return blake3(data).digest()


def _split_ids(data: bytes) -> list[bytes]:
    return [data[at : at + ID_SIZE] for at in range(0, len(data), ID_SIZE)]


def in_batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """For `read_small`: not too many at a time, and not too much."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == 200 or size > 2 * CHUNK_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _checked(id: bytes, size: int, form: int, data: bytes) -> bytes:
    content = decompress(data, size) if form == Form.ZSTD else data
    if object_id(content) != id:
        raise corrupt_store_error(f"object {id.hex()[:16]} does not match its name")
    return content


class Objects:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, id: bytes) -> bytes:
        return b"".join(self.chunks(id))

    def read_range(self, id: bytes, offset: int, length: int) -> bytes:
        content = self._load(id)
        if isinstance(content, bytes):
            return content[offset : offset + length]
        wanted = content[offset // CHUNK_SIZE : (offset + length + CHUNK_SIZE - 1) // CHUNK_SIZE]
        return b"".join(map(self.read, wanted))[offset % CHUNK_SIZE :][:length]

    def chunks(self, id: bytes) -> Iterator[bytes]:
        content = self._load(id)
        if isinstance(content, bytes):
            yield content
            return
        whole = blake3()
        for chunk in map(self.read, content):
            whole.update(chunk)
            yield chunk
        if whole.digest() != id:
            raise corrupt_store_error(f"object {id.hex()[:16]} does not match its name")

    def is_intact(self, id: bytes) -> bool:
        try:
            for _ in self.chunks(id):
                pass
        except CorruptStoreError:
            return False
        return True

    def _load(self, id: bytes) -> bytes | list[bytes]:
        """An object's content, or the ids of its chunks."""
        rows = self._database.query("SELECT size, form, CAST(data AS BLOB) FROM objects WHERE id = ?", (id,))
        if not rows:
            raise corrupt_store_error(f"object {id.hex()[:16]} is missing")
        size, form, data = rows[0]
        return _split_ids(data) if form == Form.CHUNKS else _checked(id, size, form, data)

    def read_small(self, ids: Collection[bytes]) -> dict[bytes, bytes]:
        """Up to 500 objects in one query. Those that are missing or in chunks are left out."""
        sql = (
            f"SELECT id, size, form, CAST(data AS BLOB) FROM objects WHERE id IN ({','.join('?' * len(ids))})"
        )
        return {
            row[0]: _checked(*row) for row in self._database.query(sql, list(ids)) if row[2] != Form.CHUNKS
        }

    def store(self, contents: Mapping[bytes, bytes], *, repair: bool = False) -> None:
        """Store what is not there yet. With `mend`, what is there is checked, and replaced if damaged."""
        present = self.present(list(contents))
        new = {
            id: data
            for id, data in contents.items()
            if id not in present or (repair and not self.is_intact(id))
        }
        rows = []
        for (id, data), packed in zip(new.items(), compress_all(list(new.values())), strict=True):
            form, stored = (Form.ZSTD, packed) if len(packed) < len(data) else (Form.RAW, data)
            rows.append((id, len(data), int(form), stored))
        self._insert(rows)

    def store_chunked(self, id: bytes, size: int, chunk_ids: list[bytes]) -> None:
        """The chunks must be stored already."""
        self._insert([(id, size, int(Form.CHUNKS), b"".join(chunk_ids))])

    def inventory(self) -> list[tuple[bytes, int]]:
        """Every object, with the bytes that it takes."""
        return self._database.query("SELECT id, length(data) FROM objects")

    def chunk_lists(self) -> dict[bytes, list[bytes]]:
        rows = self._database.query(
            "SELECT id, CAST(data AS BLOB) FROM objects WHERE form = ?", (int(Form.CHUNKS),)
        )
        return {id: _split_ids(data) for id, data in rows}

    def drop(self, ids: list[bytes]) -> None:
        # A few at a time, because even deleting needs room in the log, and the disk may be full.
        for at in range(0, len(ids), 200):
            self._database.execute_many(
                "DELETE FROM objects WHERE id = ?", [(id,) for id in ids[at : at + 200]]
            )
            self._database.relieve()

    def _insert(self, rows: list[tuple[bytes, int, int, bytes]]) -> None:
        if not rows:
            return
        if self._database.space is not None:
            self._database.space.require(sum(len(row[3]) for row in rows))
        with self._database.transaction():
            # Many rows to a statement: each statement gives up the interpreter lock and waits for it.
            for at in range(0, len(rows), 200):
                some = rows[at : at + 200]
                self._database.execute(
                    "INSERT OR REPLACE INTO objects VALUES " + ",".join(["(?,?,?,?)"] * len(some)),
                    [value for row in some for value in row],
                )

    def present(self, ids: list[bytes]) -> set[bytes]:
        present: set[bytes] = set()
        for at in range(0, len(ids), 500):
            some = ids[at : at + 500]
            sql = f"SELECT id FROM objects WHERE id IN ({','.join('?' * len(some))})"
            present.update(id for (id,) in self._database.query(sql, some))
        return present
