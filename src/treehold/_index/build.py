"""Adding contents to the index: computing their signatures, and writing these as segments.

`segment` describes signatures and the format.
"""

import contextlib
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treehold._disk.progress import ProgressMeter
from treehold._errors import CorruptStoreError, errors_at
from treehold._index.background import start_builder
from treehold._index.index import Index, indexed_form
from treehold._index.segment import (
    BINARY,
    GRAM_SIZE,
    HASH_BITS,
    HASH_MULTIPLIER,
    Segment,
    encode_segment,
)
from treehold._objects.blobs import Objects, in_batches
from treehold._objects.entry import Entry, Kind
from treehold._objects.tree import Trees
from treehold._posix.workers import lower_priority
from treehold._store.store import Store
from treehold._text.encoding import decode

MAX_INDEXED_SIZE = 64 << 20
"""Larger files are not indexed."""

_MIN_BITS = 9
_MAX_BITS = 19
_MAX_BITS_IF_LARGE = 22
_LARGE_GRAM_COUNT = 1 << 20
_SLOTS_PER_GRAM = 4
"""A signature starts with more than this many slots for each gram, within the limits on its bits."""
_MAX_FILL = 0.16
"""A signature is halved for as long as less than this fraction of its slots would be set."""
_GRAMS_PER_PASS = 1 << 15
_HASH_MULTIPLIER = np.uint32(HASH_MULTIPLIER)

_SEGMENT_BYTES = 8 << 20
_SMALL_SEGMENT_CONTENTS = 16
"""A segment with fewer contents than this is small, unless it is half full."""
_MAX_SMALL_SEGMENTS = 64
_CONTENTS_PER_RUN = 128
"""How many neighbouring contents go to one process, when several build the index."""
_ASSUMED_CONTENT_SIZE = _SEGMENT_BYTES // 64
"""A segment does not record the sizes of its contents. This stands in when they are read again in batches."""
_MIN_BYTES_FOR_WORKERS = 64 << 20


class _Signature(NamedTuple):
    """Which gram hashes a content has."""

    bits: int
    """How many bits of each hash are used, or `BINARY`."""
    slots: NDArray[np.uint8] | None
    """A byte for each value of those bits: 1 if some gram has it, and otherwise 0. None if it is not text."""


def build_index(index: Index, meter: ProgressMeter, *, extra_workers: int = 0) -> int:
    """Index the latest snapshot and the drafts, under the index lock. Return how many contents were new.

    Args:
        index: The index to add to.
        meter: Advanced once for each content that this process indexes.
        extra_workers: How many worker processes may share the work, if there is enough of it.
    """
    store = index.store
    with store.locks.hold("index"), errors_at(index.segments.directory), contextlib.ExitStack() as running:
        index.segments.remove_partial_files()
        missing = _missing_contents(index)
        new_count = len(missing)
        merged = _segments_to_merge(index)
        if extra_workers and store.directory is not None and sum(missing.values()) > _MIN_BYTES_FOR_WORKERS:
            shard_count = extra_workers + 1
            started = [start_builder(store.directory, shard, shard_count) for shard in range(1, shard_count)]
            workers = [running.enter_context(worker) for worker in started if worker is not None]
            _add_contents(index, _missing_contents(index, 0, shard_count), meter)
            for worker in workers:
                worker.wait()
            # What a worker failed to do is still missing.
            missing = _missing_contents(index)
        # Segments are merged by indexing their contents again.
        again = {id: _ASSUMED_CONTENT_SIZE for segment in merged.values() for id in segment.ids}
        _add_contents(index, missing | again, meter)
        for name in merged:
            index.segments.remove(name)
    meter.finish()
    return new_count


def main(store_directory: str, shard: str, shard_count: str) -> None:
    """Run a builder process, which `background.start_builder` names in a string. It exits if stdin is closed.

    With one shard, it does a whole build at low priority. With several, it indexes its own shard for a parent
    that holds the index lock.
    """
    threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    # Opening a store that has been deleted would create it again.
    if not os.path.isdir(os.path.join(store_directory, "locks")):
        return
    with contextlib.closing(Store(store_directory)) as store:
        index = Index(store)
        meter = ProgressMeter(None, "")
        if int(shard_count) > 1:
            _add_contents(index, _missing_contents(index, int(shard), int(shard_count)), meter)
        else:
            lower_priority()
            build_index(index, meter)


def _exit_when_stdin_closes() -> None:
    os.read(0, 1)
    os._exit(0)


def _missing_contents(index: Index, shard: int = 0, shard_count: int = 1) -> dict[bytes, int]:
    """Return the size, by id, of each content of the latest snapshot or a draft that the index lacks.

    A shard is one process's part of them. It depends only on the trees, so no messages are needed. It is made of
    runs of neighbours, which share their blocks in the store.
    """
    store = index.store
    indexed = index.contents().ids
    roots = [store.state.get().latest, *(row.tree for row in store.transactions.all())]
    return {
        id: size
        for position, (id, size) in enumerate(_file_sizes(store.trees, roots).items())
        if position // _CONTENTS_PER_RUN % shard_count == shard and id not in indexed
    }


def _file_sizes(trees: Trees, roots: Iterable[Entry]) -> dict[bytes, int]:
    """Return the size, by content id, of each covered file in these trees that is small enough to index."""
    sizes = {}
    visited = set()
    pending = list(roots)
    while pending:
        entry = pending.pop()
        if entry.exclusion is not None:
            continue
        if entry.kind is Kind.FILE and entry.size <= MAX_INDEXED_SIZE:
            sizes[entry.id] = entry.size
        elif entry.is_directory and entry.id not in visited:
            visited.add(entry.id)
            pending += trees.read(entry.id).entries.values()
    return sizes


def _segments_to_merge(index: Index) -> dict[str, Segment]:
    """Return the small segments by name if there are too many of them, and otherwise none."""
    small = {
        name: segment
        for name, segment in index.contents().segments.items()
        if len(segment.ids) < _SMALL_SEGMENT_CONTENTS and segment.size < _SEGMENT_BYTES // 2
    }
    return small if len(small) > _MAX_SMALL_SEGMENTS else {}


def _add_contents(index: Index, sizes: Mapping[bytes, int], meter: ProgressMeter) -> None:
    """Index these contents. Signatures of the same size go into a segment together."""
    builders: dict[int, _SegmentBuilder] = {}
    for id, data in _read_contents(index.store.objects, sizes):
        bits, slots = _signature(data)
        meter.advance()
        if bits not in builders:
            builders[bits] = _SegmentBuilder(bits)
        builders[bits].add(id, slots)
        if builders[bits].is_full:
            builders.pop(bits).write(index)
    for builder in builders.values():
        builder.write(index)


def _read_contents(objects: Objects, sizes: Mapping[bytes, int]) -> Iterator[tuple[bytes, bytes]]:
    """Yield the id and the bytes of each content that can still be read."""
    for ids in in_batches(sizes, sizes.__getitem__):
        small = {}
        with contextlib.suppress(CorruptStoreError):
            small = objects.read_small(ids)
        for id in ids:
            try:
                data = small[id] if id in small else objects.read(id)
            except CorruptStoreError:
                continue  # A compaction may have dropped it.
            yield id, data


def _signature(data: bytes) -> _Signature:
    """Compute the signature of a content, with as few bits as keep it sparse."""
    if data.isascii() and b"\0" not in data:
        folded = data.lower()
    else:
        decoded = decode(data)
        if decoded is None:
            return _Signature(BINARY, None)
        if decoded.is_guessed and decoded.is_legacy:
            # Another version of chardet may guess otherwise, so the content is a candidate for every query.
            return _Signature(_MIN_BITS, np.ones(1 << _MIN_BITS, np.uint8))
        folded = indexed_form(decoded.text)
    gram_count = max(len(folded) - GRAM_SIZE + 1, 0)
    max_bits = _MAX_BITS if gram_count < _LARGE_GRAM_COUNT else _MAX_BITS_IF_LARGE
    bits = max(_MIN_BITS, min((_SLOTS_PER_GRAM * gram_count).bit_length(), max_bits))
    slots = np.zeros(1 << bits, np.uint8)
    # With a stride of one byte, this is every gram as an integer, and nothing is copied.
    grams: NDArray[np.uint32] = np.ndarray((gram_count,), "<u4", folded, strides=(1,))
    for start in range(0, gram_count, _GRAMS_PER_PASS):
        hashes = grams[start : start + _GRAMS_PER_PASS] * _HASH_MULTIPLIER
        np.right_shift(hashes, np.uint32(HASH_BITS - bits), out=hashes)
        slots[hashes.astype(np.intp)] = 1
    used = int(np.count_nonzero(slots))
    while bits > _MIN_BITS and used < _MAX_FILL * (1 << (bits - 1)):
        # Dropping the lowest bit of the hashes merges each pair of neighbouring slots.
        bits -= 1
        slots = (slots.view(np.uint16) != 0).view(np.uint8)
    return _Signature(bits, slots)


class _SegmentBuilder:
    """Collects signatures that have the same number of bits, for one segment."""

    def __init__(self, bits: int) -> None:
        self._bits = bits
        self._ids: list[bytes] = []
        self._columns: list[NDArray[np.uint8]] = []
        """Each holds the signatures of eight contents: a byte for each slot, with a bit for each content."""

    @property
    def is_full(self) -> bool:
        """Whether the segment has reached its size, with no bit of its last column unused."""
        return len(self._ids) % 8 == 0 and len(self._columns) << self._bits >= _SEGMENT_BYTES

    def add(self, id: bytes, slots: NDArray[np.uint8] | None) -> None:
        """Add a content. The builder may keep `slots` and change it."""
        if slots is not None:
            bit = len(self._ids) % 8
            if bit == 0:
                self._columns.append(slots)
            else:
                # Each byte is 0 or 1, so eight can be shifted at once.
                column = self._columns[-1].view(np.uint64)
                column |= slots.view(np.uint64) << np.uint64(bit)
        self._ids.append(id)

    def write(self, index: Index) -> None:
        """Add the segment to an index, provided that the store's disk has room for it."""
        rows = np.ascontiguousarray(np.array(self._columns).T).tobytes()
        space = index.store.database.space
        if space is not None:
            space.require_room_for(len(rows))
        index.segments.add(encode_segment(self._bits, self._ids, memoryview(rows)))
