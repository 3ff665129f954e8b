"""New objects on their way into the store."""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from blake3 import blake3

from treehold._objects.blobs import CHUNK_SIZE, Objects, object_id
from treehold._posix.system import release_free_memory
from treehold._store.database import Database

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor


_BATCH_BYTES = 24 << 20
_WORKERS = 2


class WriteBuffer(Objects):
    """Holds objects until `flush`, and reads them back meanwhile. For one thread and one operation.

    A large intake does not wait: full batches are compressed and stored in the background.
    """

    def __init__(self, database: Database, *, repair: bool = False) -> None:
        super().__init__(database)
        self._objects = Objects(database)
        self._repair = repair
        self._was_large = False
        self._waiting: dict[bytes, bytes] = {}
        self._waiting_bytes = 0
        self._chunked: dict[bytes, tuple[int, list[bytes]]] = {}
        self._pool: ThreadPoolExecutor | None = None
        self._running: deque[Future[None]] = deque()

    def add(self, data: bytes) -> bytes:
        if len(data) > CHUNK_SIZE:
            return self.add_chunks(data[at : at + CHUNK_SIZE] for at in range(0, len(data), CHUNK_SIZE))[0]
        id = object_id(data)
        if id not in self._waiting:
            self._waiting[id] = data
            self._waiting_bytes += len(data) + 200
            if self._waiting_bytes >= _BATCH_BYTES:
                self._hand_over()
        return id

    def add_chunks(self, chunks: Iterable[bytes]) -> tuple[bytes, int]:
        """Add content that comes in pieces of `CHUNK` bytes. Returns its id and its size."""
        whole, size, ids = blake3(), 0, []
        for chunk in chunks:
            whole.update(chunk)
            size += len(chunk)
            ids.append(self.add(chunk))
        if len(ids) < 2:
            return ids[0] if ids else self.add(b""), size
        self._chunked[whole.digest()] = size, ids
        return whole.digest(), size

    def flush(self) -> None:
        """Store everything. Inside a transaction, `settle` must have come first."""
        self.wait()
        self._objects.store(self._waiting, repair=self._repair)
        for id, (size, chunk_ids) in self._chunked.items():
            self._objects.store_chunked(id, size, chunk_ids)
        self._waiting, self._waiting_bytes, self._chunked = {}, 0, {}
        if self._was_large:
            self._was_large = False
            release_free_memory()

    def wait(self) -> None:
        """Wait for the background batches."""
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown()
        while self._running:
            self._running.popleft().result()
        self._was_large |= pool is not None

    def abandon(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
        self._pool = None
        self._running.clear()

    def _hand_over(self) -> None:
        batch, self._waiting, self._waiting_bytes = self._waiting, {}, 0
        if self._database.is_in_transaction():
            # A worker would wait for the transaction, which would wait for the worker.
            self._objects.store(batch, repair=self._repair)
            return
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(_WORKERS, "treehold-intake")
        while len(self._running) > _WORKERS:
            self._running.popleft().result()
        self._running.append(self._pool.submit(self._objects.store, batch, repair=self._repair))

    def _load(self, id: bytes) -> bytes | list[bytes]:
        if id in self._waiting:
            return self._waiting[id]
        if id in self._chunked:
            return self._chunked[id][1]
        self.wait()
        return super()._load(id)
