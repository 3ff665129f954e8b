"""Writing and reading packs, which are sealed blocks laid end to end. Only an index says where each one begins."""

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from types import TracebackType
from typing import NamedTuple, Self

from treehold._cache import LruCache
from treehold._objects.blobs import ID_SIZE, object_id
from treehold._objects.rows import BLOCK_SIZE
from treehold._remote.files.backend import damage_error, missing_file_error
from treehold._remote.files.connection import Connection
from treehold._remote.files.format import (
    MAX_BLOCK_BYTES,
    NO_OBJECT,
    PACKS,
    Block,
    BlockKind,
    Index,
    Pack,
    new_token,
)
from treehold._remote.files.transfers import in_parallel
from treehold._store.tables.remote import BlockPlace, Location
from treehold._tracing import in_context

BLOCK_BYTES = BLOCK_SIZE
"""As in the store, which can then keep a downloaded block without compressing it again."""
PACK_BYTES = 8 << 20
"""Before compression. Readers depend on neither size."""
CACHED_INDEXES = 16
"""How many index files to keep in memory while going through names, which may share them."""

_UPLOAD_THREADS = 4
_DOWNLOAD_THREADS = 5
_UNSEALING_THREADS = 2
_BLOCKS_PER_TASK = 8
_UNSEALING_LEAD = 12
"""How many tasks each of those threads may be ahead, so that they go on while the store waits for its disk."""
_MAX_RANGE_BYTES = 2 << 20
_MAX_GAP_BYTES = 16 << 10
"""Two blocks that are closer than this are fetched in one request."""
_CACHE_BYTES = 16 << 20


@dataclass
class _OpenBlock:
    """A block that has not been sealed."""

    kind: BlockKind
    ids: list[bytes] = field(default_factory=list)
    contents: list[bytes] = field(default_factory=list)
    size: int = 0


class PackWriter:
    """Gathers objects into packs, which worker threads seal and upload. Use it in a `with` block.

    Attributes:
        packs: Those that have been uploaded.
    """

    def __init__(self, connection: Connection, on_upload: Callable[[Pack], None] | None = None) -> None:
        """`on_upload` is called in this thread for each uploaded pack, even if another one fails."""
        self.packs: list[Pack] = []
        self._connection = connection
        self._on_upload = on_upload
        self._open_blocks: dict[tuple[BlockKind, bool], _OpenBlock] = {}
        self._full_blocks: list[_OpenBlock] = []
        self._pool = ThreadPoolExecutor(_UPLOAD_THREADS, thread_name_prefix="treehold-upload")
        self._uploads: deque[Future[Pack]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._full_blocks += self._open_blocks.values()
                self._start_upload()
                self._wait_until_at_most(0)
        finally:
            self._pool.shutdown(cancel_futures=True)
            for upload in self._uploads:
                if not upload.cancelled() and upload.exception() is None:
                    self._note_upload(upload.result())

    def add(self, id: bytes, data: bytes, kind: BlockKind, *, is_metadata: bool) -> None:
        """Add an object. Metadata is kept apart from files, so that it can be fetched without them."""
        key = (kind, is_metadata)
        block = self._open_blocks.get(key)
        if block is not None and block.size + len(data) > BLOCK_BYTES:
            self._full_blocks.append(block)
            block = None
            if sum(full.size for full in self._full_blocks) >= PACK_BYTES:
                self._wait_until_at_most(_UPLOAD_THREADS - 1)
                self._start_upload()
        if block is None:
            block = self._open_blocks[key] = _OpenBlock(kind)
        block.ids.append(id)
        block.contents.append(data)
        block.size += len(data)

    def _start_upload(self) -> None:
        if self._full_blocks:
            self._uploads.append(self._pool.submit(in_context(self._upload), deque(self._full_blocks)))
            self._full_blocks = []

    def _wait_until_at_most(self, count: int) -> None:
        while len(self._uploads) > count or (self._uploads and self._uploads[0].done()):
            pack = self._uploads[0].result()
            self._uploads.popleft()
            self._note_upload(pack)

    def _note_upload(self, pack: Pack) -> None:
        self.packs.append(pack)
        if self._on_upload is not None:
            self._on_upload(pack)

    def _upload(self, blocks: deque[_OpenBlock]) -> Pack:
        name = new_token()
        path = pack_path(name)
        pieces = []
        listing = []
        start = 0
        while blocks:
            block = blocks.popleft()
            sealed = self._connection.sealer.seal(b"".join(block.contents), path, start)
            sizes = list(map(len, block.contents))
            listing.append(Block(block.kind, start, len(sealed), b"".join(block.ids), sizes))
            pieces.append(sealed)
            start += len(sealed)
        self._connection.backend.write(path, b"".join(pieces))
        return Pack(name, start, listing)


class ReadBlock(NamedTuple):
    """The wanted objects of one block."""

    objects: dict[bytes, bytes]
    """What the block holds for each, in order, which is its content or its chunks' ids."""
    frame: bytes | None
    """The block as it is compressed, if it holds just those."""
    kind: BlockKind


class PackReader:
    """Downloads objects, and checks them. It keeps the latest blocks, since neighbours are often wanted next."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._blocks: LruCache[BlockPlace, bytes] = LruCache(_CACHE_BYTES)

    def read(self, locations: Mapping[bytes, Location]) -> Iterator[tuple[bytes, bytes]]:
        """Yield each object's id and what its block holds for it. Raise `CorruptStoreError` for a damaged pack."""
        for block in self.read_blocks(locations):
            yield from block.objects.items()

    def read_blocks(
        self, locations: Mapping[bytes, Location], on_block: Callable[[ReadBlock], None] | None = None
    ) -> Generator[ReadBlock, None, None]:
        """Yield the blocks that hold some objects. `on_block` gets each first, usually in a worker thread."""
        members: dict[BlockPlace, list[tuple[int, int, bytes]]] = {}
        for id, (place, offset, size) in locations.items():
            members.setdefault(place, []).append((offset, size, id))

        def take_apart(place: BlockPlace, content: bytes, frame: bytes | None) -> ReadBlock:
            block = _take_apart(place, content, frame, sorted(members[place]))
            if on_block is not None:
                on_block(block)
            return block

        def unseal(sealed_blocks: list[tuple[BlockPlace, bytes]]) -> list[ReadBlock]:
            return [take_apart(place, *self._unseal(place, sealed)) for place, sealed in sealed_blocks]

        uncached = []
        for place in sorted(members):
            content = self._blocks.get(place)
            if content is None:
                uncached.append(place)
            else:
                yield take_apart(place, content, None)
        ranges = in_parallel(self._download, _in_ranges(uncached), _DOWNLOAD_THREADS)
        tasks = (
            each[at : at + _BLOCKS_PER_TASK]
            for each in ranges
            for at in range(0, len(each), _BLOCKS_PER_TASK)
        )
        with (
            contextlib.closing(ranges),
            contextlib.closing(in_parallel(unseal, tasks, _UNSEALING_THREADS, lead=_UNSEALING_LEAD)) as done,
        ):
            for blocks in done:
                yield from blocks

    def _unseal(self, place: BlockPlace, sealed: bytes) -> tuple[bytes, bytes]:
        path = pack_path(place.pack)
        content, frame = self.connection.sealer.unseal_with_frame(
            sealed, path, place.start, limit=MAX_BLOCK_BYTES
        )
        self._blocks.put(place, content, weight=len(content) + 1)
        return content, frame

    def _download(self, places: list[BlockPlace]) -> list[tuple[BlockPlace, bytes]]:
        path = pack_path(places[0].pack)
        start = places[0].start
        data = self.connection.backend.read_range(path, start, places[-1].start + places[-1].length - start)
        if data is None:
            raise missing_file_error(path)
        return [(place, data[place.start - start : place.start - start + place.length]) for place in places]


def pack_path(name: str) -> str:
    """Return where a pack is on its remote."""
    return f"{PACKS}/{name}"


def place_of(pack: Pack, block: Block) -> BlockPlace:
    """Return where one of a pack's blocks is."""
    return BlockPlace(pack.name, block.start, block.length, int(block.kind))


def objects_of(block: Block) -> Iterator[tuple[bytes, int, int]]:
    """Yield the id, offset and size of each object of a block that is still in use."""
    offset = 0
    for id, size in zip(split_ids(block.ids), block.sizes, strict=True):
        if id != NO_OBJECT:
            yield id, offset, size
        offset += size


def split_ids(data: bytes) -> list[bytes]:
    """Return the ids that are joined in some bytes."""
    return [data[start : start + ID_SIZE] for start in range(0, len(data), ID_SIZE)]


def walk_indexes(
    read: Callable[[str], Index], top: Index, *, without: Iterable[str] = ()
) -> Iterator[tuple[str | None, Index]]:
    """Yield a manifest's own index under the name None, and then each index file that it leads to."""
    yield None, top
    seen = set(without)
    names = top.indexes
    while unread := [name for name in dict.fromkeys(names) if name not in seen]:
        seen.update(unread)
        names = []
        for name, index in zip(unread, in_parallel(read, unread, _DOWNLOAD_THREADS), strict=True):
            names += index.indexes
            yield name, index


def _take_apart(
    place: BlockPlace, content: bytes, frame: bytes | None, members: list[tuple[int, int, bytes]]
) -> ReadBlock:
    """Cut objects out of a block, given their offsets, sizes and ids, and check them."""
    kind = BlockKind(place.kind)
    is_chunked = kind.is_chunked
    objects = {}
    end = 0
    for offset, size, id in members:
        data = objects[id] = content[offset : offset + size]
        is_sound = size % ID_SIZE == 0 if is_chunked else object_id(data) == id
        if not is_sound or len(data) != size:
            raise damage_error(f"object {id.hex()[:16]} in {pack_path(place.pack)} does not match its name")
        if offset != end:
            frame = None
        end = offset + size
    return ReadBlock(objects, frame if end == len(content) else None, kind)


def _in_ranges(places: list[BlockPlace]) -> Iterator[list[BlockPlace]]:
    """Group sorted blocks into the runs that one request fetches."""
    run: list[BlockPlace] = []
    for place in places:
        if run:
            gap = place.start - run[-1].start - run[-1].length
            is_full = place.start + place.length - run[0].start > _MAX_RANGE_BYTES
            if place.pack != run[0].pack or not 0 <= gap <= _MAX_GAP_BYTES or is_full:
                yield run
                run = []
        run.append(place)
    if run:
        yield run
