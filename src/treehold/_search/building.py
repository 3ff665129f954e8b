"""Adding contents to the index."""

import contextlib
import os
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from treehold._errors import CorruptStoreError, about
from treehold._observe.progress import Meter
from treehold._search import segments
from treehold._search.index import Index, indexed_form
from treehold._search.segments import BINARY, GRAM, MULTIPLIER
from treehold._store.entries import Entry, Kind
from treehold._store.objects import Objects, in_batches
from treehold._store.store import Store
from treehold._store.trees import Trees
from treehold._text.encoding import decode

MAX_INDEXED = 64 << 20
_MAX_FILL = 0.24
"""Of a signature's bits. It is halved for as long as it stays under this."""
_MIN_BITS = 9
_SEGMENT_BYTES = 8 << 20
_FEW, _MAX_SMALL = 16, 64
_PIECE = 1 << 15
_THREADS = 2

_Signature = tuple[bytes, int, NDArray[np.uint8] | None]
"""A content, the number of bits in its hashes, and a byte for each hash."""


def build(index: Index, roots: Iterable[Entry], meter: Meter) -> int:
    """Index the covered files of these trees. Returns how many contents were new to it."""
    store = index.store
    with store.locks.hold("index"), about(index.shelf.directory):
        known = index.contents()
        sizes = {id: size for id, size in _contents(store.trees, roots).items() if id not in known.ids}
        count = len(sizes)
        small = {
            name: each
            for name, each in known.segments.items()
            if len(each.ids) < _FEW and each.size < _SEGMENT_BYTES // 2
        }
        if len(small) <= _MAX_SMALL:
            small = {}
        sizes |= {id: _SEGMENT_BYTES // 64 for each in small.values() for id in each.ids}
        growing: dict[int, _Growing] = {}
        for id, bits, flags in _signatures(store.objects, sizes):
            meter.advance()
            if (segment := growing.setdefault(bits, _Growing(bits))).add(id, flags):
                _shelve(index, growing.pop(segment.bits))
        for segment in growing.values():
            _shelve(index, segment)
        for name in small:
            index.shelf.remove(name)
    meter.finish()
    return count


def _contents(trees: Trees, roots: Iterable[Entry]) -> dict[bytes, int]:
    sizes, seen, waiting = {}, set(), list(roots)
    while waiting:
        entry = waiting.pop()
        if entry.cover is None and entry.kind is Kind.FILE and entry.size <= MAX_INDEXED:
            sizes[entry.id] = entry.size
        elif entry.cover is None and entry.is_directory and entry.id not in seen:
            seen.add(entry.id)
            waiting += trees.read(entry.id).entries.values()
    return sizes


def _signatures(objects: Objects, sizes: Mapping[bytes, int]) -> Iterator[_Signature]:
    def work(ids: list[bytes]) -> list[_Signature]:
        found, small = [], {}
        with contextlib.suppress(CorruptStoreError):
            small = objects.read_small(ids)
        for id in ids:
            with contextlib.suppress(CorruptStoreError):  # a compaction may have taken it
                found.append((id, *_signature(small[id] if id in small else objects.read(id))))
        return found

    with ThreadPoolExecutor(_THREADS, "treehold-index") as pool:
        running: deque[Future[list[_Signature]]] = deque()
        for batch in in_batches(sizes, sizes.__getitem__):
            running.append(pool.submit(work, batch))
            if len(running) > _THREADS:
                yield from running.popleft().result()
        for job in running:
            yield from job.result()


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.products = np.empty(_PIECE, np.uint32)
        self.places = np.empty(_PIECE, np.intp)


_scratch = _Scratch()


def _signature(data: bytes) -> tuple[int, NDArray[np.uint8] | None]:
    if data.isascii() and b"\0" not in data:
        data = data.lower()
    elif (decoded := decode(data)) is None:
        return BINARY, None
    else:
        data = indexed_form(decoded.text)
    count = max(len(data) - GRAM + 1, 0)
    bits = max(_MIN_BITS, min((3 * count).bit_length(), 19 if count < 1 << 20 else 22))
    flags = np.zeros(1 << bits, np.uint8)
    grams: NDArray[np.uint32] = np.ndarray((count,), "<u4", data, strides=(1,))
    for at in range(0, count, _PIECE):
        size = min(_PIECE, count - at)
        products, places = _scratch.products[:size], _scratch.places[:size]
        np.multiply(grams[at : at + size], np.uint32(MULTIPLIER), out=products)
        np.right_shift(products, np.uint32(32 - bits), out=places)
        flags[places] = 1
    used = int(np.count_nonzero(flags))
    while bits > _MIN_BITS and used < _MAX_FILL * (1 << (bits - 1)):
        bits, flags = bits - 1, (flags.view(np.uint16) != 0).view(np.uint8)
    return bits, flags


class _Growing:
    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.ids: list[bytes] = []
        self.columns: list[NDArray[np.uint8]] = []

    def add(self, id: bytes, flags: NDArray[np.uint8] | None) -> bool:
        """Returns whether it is full."""
        if flags is not None and len(self.ids) % 8:
            # Each byte is 0 or 1, so eight can be shifted at once.
            wide = self.columns[-1].view(np.uint64)
            wide |= flags.view(np.uint64) << np.uint64(len(self.ids) % 8)
        elif flags is not None:
            self.columns.append(flags)
        self.ids.append(id)
        return not len(self.ids) % 8 and len(self.columns) << self.bits >= _SEGMENT_BYTES


def _shelve(index: Index, segment: _Growing) -> None:
    rows = np.ascontiguousarray(np.array(segment.columns).T).tobytes()
    if (space := index.store.database.space) is not None:
        space.require(len(rows))
    index.shelf.add(segments.encode(segment.bits, segment.ids, memoryview(rows)))


def main() -> None:
    """In a process of its own: index the store that the argument names, unless stdin is closed first."""
    os.nice(15)
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    if os.path.isdir(os.path.join(sys.argv[1], "locks")):
        with contextlib.closing(Store(sys.argv[1])) as store:
            build(Index(store), current_trees(store), Meter(None, ""))


def current_trees(store: Store) -> list[Entry]:
    return [store.state.get().latest, *(row.tree for row in store.transactions.all())]
