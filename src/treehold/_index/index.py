"""Asking the index which contents can match.

The index is keyed by content id, not by path, so it is never out of date. It only chooses candidates, and a content
that it does not hold is always one.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from treehold._index.segment import (
    BINARY,
    GRAM_SIZE,
    DamagedSegmentError,
    GramQuery,
    Segment,
    SegmentDirectory,
    gram_hashes,
)
from treehold._store.store import Store
from treehold._text.required_literals import RequiredLiterals, fold

_MAX_GRAMS_PER_LITERAL = 24


class IndexContents(NamedTuple):
    """What the index holds at one moment."""

    segments: Mapping[str, Segment]
    """The segments, by file name."""
    ids: frozenset[bytes]
    """The ids of all their contents."""
    binary: frozenset[bytes]
    """Those of the contents that are not text."""


class Index:
    """The search index of one store. Other processes may add and remove segments at any time."""

    def __init__(self, store: Store) -> None:
        self.store = store
        directory = None if store.directory is None else os.path.join(store.directory, "index")
        self.segments = SegmentDirectory(directory)
        self._contents = IndexContents(segments={}, ids=frozenset(), binary=frozenset())

    def contents(self) -> IndexContents:
        """Return what the index holds now. It is the same object for as long as the segments are the same."""
        previous = self._contents
        names = self.segments.names()
        if names == previous.segments.keys():
            return previous
        segments = {}
        for name in names:
            segment = previous.segments.get(name) or self._load(name)
            if segment is not None:
                segments[name] = segment
        binary_segments = [segment for segment in segments.values() if segment.bits == BINARY]
        contents = IndexContents(
            segments=segments,
            ids=frozenset[bytes]().union(*(segment.ids for segment in segments.values())),
            binary=frozenset[bytes]().union(*(segment.ids for segment in binary_segments)),
        )
        self._contents = contents
        return contents

    def candidates(self, contents: IndexContents, query: GramQuery) -> set[bytes]:
        """Return the ids among `contents` that can match, and those that are not text.

        All the contents of a segment that cannot be read are candidates. A damaged segment is removed.
        """
        found: set[bytes] = set()
        for name, segment in contents.segments.items():
            try:
                with self.segments.open(name) as (read, _):
                    found.update(segment.candidates(read, query))
            except DamagedSegmentError:
                found.update(segment.ids)
                self.segments.remove(name)
            except OSError:
                found.update(segment.ids)
        return found

    def prune(self) -> None:
        """Remove the segments of which a compaction has dropped most contents.

        The next build indexes their remaining contents again.
        """
        for name, segment in self.contents().segments.items():
            if 2 * len(self.store.objects.present(segment.ids)) < len(segment.ids):
                self.segments.remove(name)

    def _load(self, name: str) -> Segment | None:
        """Read a segment's header, or return None if that fails. A damaged segment is removed."""
        try:
            with self.segments.open(name) as (read, size):
                return Segment(read, size)
        except DamagedSegmentError:
            self.segments.remove(name)
        except OSError:
            pass
        return None


def indexed_form(text: str) -> bytes:
    """Return the bytes from which a text's grams are taken. Case is folded, so one index serves every search."""
    return fold(text).encode("utf-8", "surrogatepass")


def gram_query(required: RequiredLiterals) -> GramQuery:
    """Return the query for a pattern's required literals. It is empty if the index cannot help."""
    query = []
    for clause in required.clauses:
        literals = [indexed_form(literal) for literal in clause]
        # A literal that is shorter than a gram could be in any content, and so could its clause.
        if min(map(len, literals)) >= GRAM_SIZE:
            query.append([_sample(gram_hashes(literal)) for literal in literals])
    return query


def _sample(hashes: list[int]) -> list[int]:
    """Return at most `_MAX_GRAMS_PER_LITERAL` evenly spaced hashes, because each costs a read of every segment."""
    stride = len(hashes) // _MAX_GRAMS_PER_LITERAL + 1
    return hashes[::stride]
