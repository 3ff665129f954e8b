"""Adding contents to the index."""

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from treehold._disk.progress import ProgressMeter
from treehold._errors import CorruptStoreError, errors_at
from treehold._index.background import start_builder
from treehold._index.index import Index, indexed_form
from treehold._index.segment import BINARY, GRAM, MULTIPLIER, encode
from treehold._objects.blobs import Objects, in_batches
from treehold._objects.entry import Entry, Kind
from treehold._objects.tree import Trees
from treehold._store.store import Store
from treehold._text.encoding import decode

MAX_INDEXED = 64 << 20
_MAX_FILL = 0.16
"""Of a signature's bits. It is halved for as long as it stays under this."""
_MIN_BITS = 9
_SEGMENT_BYTES = 8 << 20
_FEW, _MAX_SMALL = 16, 64
_PIECE = 1 << 15
_MULTIPLIER = np.uint32(MULTIPLIER)
_WORTH_HELPERS = 64 << 20

_Signature = tuple[bytes, int, NDArray[np.uint8] | None]
"""A content, the number of bits in its hashes, and a byte for each hash."""


def build(index: Index, meter: ProgressMeter, *, helpers: int = 0) -> int:
    """Index the last known tree and the drafts. Returns how many contents were new to the index."""
    store = index.store
    with store.locks.hold("index"), errors_at(index.segments.directory), contextlib.ExitStack() as running:
        index.segments.sweep()
        left = sizes = _missing(index)
        known = index.contents().segments
        small = [
            name for name, each in known.items() if len(each.ids) < _FEW and each.size < _SEGMENT_BYTES // 2
        ]
        merged = small if len(small) > _MAX_SMALL else []
        if helpers and store.directory is not None and sum(sizes.values()) > _WORTH_HELPERS:
            shares = helpers + 1
            started = [start_builder(store.directory, share, shares) for share in range(1, shares)]
            children = [running.enter_context(child) for child in started if child is not None]
            _add(index, _share(sizes, 0, shares), meter)
            for child in children:
                child.wait()
            left = _missing(index)
        _add(index, left | {id: _SEGMENT_BYTES // 64 for name in merged for id in known[name].ids}, meter)
        for name in merged:
            index.segments.remove(name)
    meter.finish()
    return len(sizes)


def _missing(index: Index) -> dict[bytes, int]:
    store, known = index.store, index.contents().ids
    roots = [store.state.get().latest, *(row.tree for row in store.transactions.all())]
    return {id: size for id, size in _contents(store.trees, roots).items() if id not in known}


def _share(sizes: Mapping[bytes, int], share: int, shares: int) -> dict[bytes, int]:
    return {id: size for id, size in sizes.items() if id[0] % shares == share}


def _add(index: Index, sizes: Mapping[bytes, int], meter: ProgressMeter) -> None:
    growing: dict[int, _Growing] = {}
    for id, bits, flags in _signatures(index.store.objects, sizes):
        meter.advance()
        if growing.setdefault(bits, _Growing(bits)).add(id, flags):
            _shelve(index, growing.pop(bits))
    for segment in growing.values():
        _shelve(index, segment)


def _contents(trees: Trees, roots: Iterable[Entry]) -> dict[bytes, int]:
    sizes, seen, waiting = {}, set(), list(roots)
    while waiting:
        entry = waiting.pop()
        if entry.exclusion is None and entry.kind is Kind.FILE and entry.size <= MAX_INDEXED:
            sizes[entry.id] = entry.size
        elif entry.exclusion is None and entry.is_directory and entry.id not in seen:
            seen.add(entry.id)
            waiting += trees.read(entry.id).entries.values()
    return sizes


def _signatures(objects: Objects, sizes: Mapping[bytes, int]) -> Iterator[_Signature]:
    for ids in in_batches(sizes, sizes.__getitem__):
        small = {}
        with contextlib.suppress(CorruptStoreError):
            small = objects.read_small(ids)
        for id in ids:
            try:
                data = small[id] if id in small else objects.read(id)
            except CorruptStoreError:
                continue  # a compaction may have taken it
            yield id, *_signature(data)


def _signature(data: bytes) -> tuple[int, NDArray[np.uint8] | None]:
    if data.isascii() and b"\0" not in data:
        data = data.lower()
    elif (decoded := decode(data)) is None:
        return BINARY, None
    else:
        data = indexed_form(decoded.text)
    count = max(len(data) - GRAM + 1, 0)
    bits = max(_MIN_BITS, min((4 * count).bit_length(), 19 if count < 1 << 20 else 22))
    flags = np.zeros(1 << bits, np.uint8)
    grams: NDArray[np.uint32] = np.ndarray((count,), "<u4", data, strides=(1,))
    for at in range(0, count, _PIECE):
        hashes = grams[at : at + _PIECE] * _MULTIPLIER
        flags[np.right_shift(hashes, np.uint32(32 - bits), out=hashes).astype(np.intp)] = 1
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
    index.segments.add(encode(segment.bits, segment.ids, memoryview(rows)))


def main(directory: str, share: str, shares: str) -> None:
    """In a process of its own, until stdin is closed. With several `shares`, it helps one that holds the lock."""
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    if os.path.isdir(os.path.join(directory, "locks")):
        with contextlib.closing(Store(directory)) as store:
            if int(shares) > 1:
                _add(
                    index := Index(store),
                    _share(_missing(index), int(share), int(shares)),
                    ProgressMeter(None, ""),
                )
            else:
                os.nice(15)
                build(Index(store), ProgressMeter(None, ""))
