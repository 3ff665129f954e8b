"""Storing downloaded blocks, and joining chunks into their objects as they arrive."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from blake3 import blake3

from treehold._objects.blobs import CHUNK_SIZE, Objects, ObjectStorage
from treehold._objects.chunking import MAX_CHUNK_SIZE, Chunk
from treehold._objects.rows import BLOCK_SIZE, Block, chunked_row
from treehold._remote.files.backend import damage_error
from treehold._remote.files.format import BlockKind
from treehold._remote.files.packs import ReadBlock

ContentHandler = Callable[[Mapping[bytes, Iterable[bytes]]], None]
"""Takes checked contents by id. Each is in pieces, which it may go through several times."""

_BATCH_BYTES = 8 << 20
_MAX_HELD_BYTES = 24 << 20


class Arrivals:
    """Puts one download into a store, a batch at a time. It is for one thread.

    A block that is wanted whole is stored as it was compressed for the remote, and an object in chunks keeps those.
    Chunks also wait in memory for the rest of their objects, unless there are too many.
    """

    def __init__(
        self,
        storage: ObjectStorage,
        chunk_lists: Mapping[bytes, list[bytes]],
        expected_chunks: Collection[bytes],
        on_content: ContentHandler | None,
    ) -> None:
        """Prepare for some objects in chunks. Their chunks are either expected or in the store."""
        self._storage = storage
        self._objects = Objects(storage)
        self._chunk_lists = chunk_lists
        self._on_content = on_content
        self._blocks: list[Block] = []
        self._loose: dict[bytes, bytes] = {}
        self._joined: dict[bytes, list[Chunk]] = {}
        self._batch_bytes = 0

        self._held: dict[bytes, bytes] = {}
        self._held_bytes = 0
        self._owners: dict[bytes, list[bytes]] = {}
        self._uses: Counter[bytes] = Counter()
        self._awaited: Counter[bytes] = Counter()
        for id, chunk_ids in chunk_lists.items():
            for chunk_id in set(chunk_ids):
                self._uses[chunk_id] += 1
                if chunk_id in expected_chunks:
                    self._owners.setdefault(chunk_id, []).append(id)
                    self._awaited[id] += 1
        self._ready = [id for id in chunk_lists if not self._awaited[id]]

    def add(self, block: ReadBlock) -> None:
        """Take a block of whole objects and expected chunks."""
        sizes = {id: len(data) for id, data in block.objects.items()}
        size = sum(sizes.values())
        if max(sizes.values()) > CHUNK_SIZE:
            raise damage_error("a large object is not in chunks")
        if block.frame is not None and block.kind is BlockKind.CONTENT and 0 < size <= BLOCK_SIZE:
            self._blocks.append(Block(sizes, block.frame))
            self._batch_bytes += len(block.frame)
        else:
            self._loose |= block.objects
            self._batch_bytes += size
        for id in sizes.keys() & self._owners.keys():
            self._hold(id, block.objects[id])

        if self._batch_bytes > _BATCH_BYTES or self._held_bytes > _MAX_HELD_BYTES:
            self.flush()
        if self._held_bytes > _MAX_HELD_BYTES:
            for id in list(self._held)[: len(self._held) // 2 + 1]:
                self._held_bytes -= len(self._held.pop(id))

    def join_ready(self) -> int:
        """Check each object whose chunks have all arrived, and return how many there were."""
        count = len(self._ready)
        while self._ready:
            id = self._ready.pop()
            chunk_ids = self._chunk_lists[id]
            pieces = _Pieces(chunk_ids, self._read_chunk)
            hasher = blake3()
            lengths = []
            for piece in pieces:
                hasher.update(piece)
                lengths.append(len(piece))
            # Were a small object stored in chunks, it could not serve as a chunk itself.
            if hasher.digest() != id or sum(lengths) <= MAX_CHUNK_SIZE or not all(lengths):
                raise damage_error(f"the chunks of object {id.hex()[:16]} do not match its name")
            self._joined[id] = list(zip(chunk_ids, lengths, strict=True))
            if self._on_content is not None:
                self._on_content({id: pieces})
            for chunk_id in set(chunk_ids):
                self._uses[chunk_id] -= 1
                if not self._uses[chunk_id]:
                    self._held_bytes -= len(self._held.pop(chunk_id, b""))
        return count

    def flush(self) -> None:
        """Store all that has arrived. The lists of chunks go last, so that none is stored without its chunks."""
        self._storage.put([], self._blocks)
        self._objects.store(self._loose)
        self._storage.put([chunked_row(id, chunks) for id, chunks in self._joined.items()])
        self._blocks = []
        self._loose = {}
        self._joined = {}
        self._batch_bytes = 0

    def _hold(self, chunk_id: bytes, data: bytes) -> None:
        self._held[chunk_id] = data
        self._held_bytes += len(data)
        for id in self._owners.pop(chunk_id):
            self._awaited[id] -= 1
            if not self._awaited[id]:
                self._ready.append(id)

    def _read_chunk(self, id: bytes) -> bytes:
        content = self._held.get(id) or self._objects.load(id)
        if not isinstance(content, bytes):
            raise damage_error("a list of chunks names another list")
        return content


class _Pieces:
    """The contents of some chunks, which are read again each time."""

    def __init__(self, ids: list[bytes], read: Callable[[bytes], bytes]) -> None:
        self._ids = ids
        self._read = read

    def __iter__(self) -> Iterator[bytes]:
        return map(self._read, self._ids)
