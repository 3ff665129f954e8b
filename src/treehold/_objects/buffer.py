"""The write buffer, which collects new objects and stores them in batches."""

import itertools
from collections import deque
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from blake3 import blake3

from treehold._objects.blobs import CHUNK_SIZE, Fallback, Objects, ObjectStorage, object_id
from treehold._objects.chunking import Chunk, cut
from treehold._posix.system import release_free_memory
from treehold._tracing import in_context

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_BATCH_BYTES = 16 << 20
_OVERHEAD_PER_OBJECT = 200
"""Roughly the memory that a pending object takes besides its content, so that tiny ones fill a batch too."""
_WORKERS = 2


class WriteBuffer(Objects):
    """New objects that wait in memory for `flush`. It is for one thread and one operation.

    A pending object can be read back like a stored one, except that `present` sees only the store.
    To bound the memory, each batch that fills up is compressed and stored at once, in the background.
    """

    def __init__(
        self, storage: ObjectStorage, fallback: Fallback | None = None, *, repair: bool = False
    ) -> None:
        """Make an empty buffer. With `repair`, an added object replaces a stored copy that is damaged."""
        super().__init__(storage, fallback)
        # Storing goes through a plain `Objects`. Through `self`, a repair would check the pending copy.
        self._stored = Objects(storage)
        self._repair = repair
        self._pending: dict[bytes, bytes] = {}
        self._pending_bytes = 0
        self._chunk_lists: dict[bytes, list[Chunk]] = {}
        self._pool: ThreadPoolExecutor | None = None
        self._running: deque[Future[None]] = deque()
        self._has_used_workers = False

    def add(self, data: bytes) -> bytes:
        """Add an object, and return its id."""
        if len(data) > CHUNK_SIZE:
            id, _ = self._add_large([data])
            return id
        id = object_id(data)
        if id not in self._pending:
            self._pending[id] = data
            self._pending_bytes += len(data) + _OVERHEAD_PER_OBJECT
            if self._pending_bytes >= _BATCH_BYTES:
                self._store_full_batch()
        return id

    def add_chunks(self, pieces: Iterable[bytes]) -> tuple[bytes, int]:
        """Add an object that comes in pieces of any length, and return its id and its size."""
        remaining = iter(pieces)
        first = []
        size = 0
        for piece in remaining:
            first.append(piece)
            size += len(piece)
            if size > CHUNK_SIZE:
                return self._add_large(itertools.chain(first, remaining))
        return self.add(b"".join(first)), size

    def _add_large(self, pieces: Iterable[bytes]) -> tuple[bytes, int]:
        hasher = blake3()

        def hashed(piece: bytes) -> bytes:
            hasher.update(piece)
            return piece

        chunks = [(self.add(chunk), len(chunk)) for chunk in cut(map(hashed, pieces))]
        id = hasher.digest()
        self._chunk_lists[id] = chunks
        return id, sum(length for _, length in chunks)

    def flush(self) -> None:
        """Store everything that has been added.

        To flush inside a database transaction, call `wait` before the transaction begins. Otherwise a
        background batch would wait for the transaction, and the transaction for the batch.
        """
        self.wait()
        self._stored.store(self._pending, repair=self._repair)
        for id, chunks in self._chunk_lists.items():
            self._stored.store_chunked(id, chunks, repair=self._repair)
        self._pending = {}
        self._pending_bytes = 0
        self._chunk_lists = {}
        if self._has_used_workers:
            self._has_used_workers = False
            release_free_memory()

    def wait(self) -> None:
        """Wait until the background batches are stored, and raise the error of one that failed."""
        pool = self._pool
        self._pool = None
        if pool is not None:
            pool.shutdown()
        while self._running:
            self._running.popleft().result()
        if pool is not None:
            self._has_used_workers = True

    def abandon(self) -> None:
        """Cancel the background batches that have not begun, wait for the rest, and ignore their errors."""
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
        self._pool = None
        self._running.clear()

    def _store_full_batch(self) -> None:
        """Hand the pending objects to a worker, first waiting if too many batches are queued."""
        batch = self._pending
        self._pending = {}
        self._pending_bytes = 0
        if self._storage.is_in_transaction():
            # A worker would wait for the transaction, which would wait for the worker.
            self._stored.store(batch, repair=self._repair)
            return
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(_WORKERS, thread_name_prefix="treehold-buffer")
        while len(self._running) > _WORKERS:
            self._running.popleft().result()
        self._running.append(self._pool.submit(in_context(self._stored.store), batch, repair=self._repair))

    def load(self, id: bytes) -> bytes | list[Chunk]:
        """Return the content or the chunks of an object, which may be pending."""
        if id in self._pending:
            return self._pending[id]
        if id in self._chunk_lists:
            return self._chunk_lists[id]
        self.wait()  # The object may be in a batch that a worker has not stored yet.
        return super().load(id)

    def read_small(self, ids: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the contents of up to 500 objects, by id, including those that are pending."""
        pending = {id: self._pending[id] for id in ids if id in self._pending}
        return pending | super().read_small([id for id in ids if id not in pending])
