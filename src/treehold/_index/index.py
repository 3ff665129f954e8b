"""The index, by content. It only chooses candidates, and whatever it does not hold is one."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from treehold._index.segment import BINARY, GRAM, DamagedSegmentError, Segment, SegmentDirectory, hashes_of
from treehold._store.store import Store
from treehold._text.literals import RequiredLiterals, fold

_MAX_GRAMS = 24


class Contents(NamedTuple):
    """The index at one moment."""

    segments: Mapping[str, Segment]
    ids: frozenset[bytes]
    binary: frozenset[bytes]


class Index:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.segments = SegmentDirectory(store.directory and os.path.join(store.directory, "index"))
        self._contents = Contents({}, frozenset(), frozenset())

    def contents(self) -> Contents:
        known, names = self._contents, self.segments.names()
        if names != known.segments.keys():
            segments = {
                name: each for name in names if (each := known.segments.get(name) or self._load(name))
            }
            known = self._contents = Contents(
                segments,
                frozenset[bytes]().union(*(each.ids for each in segments.values())),
                frozenset(id for each in segments.values() if each.bits == BINARY for id in each.ids),
            )
        return known

    def candidates(self, contents: Contents, clauses: list[list[list[int]]]) -> set[bytes]:
        """Of the contents that it holds: those that can match, and those that are not text."""
        found: set[bytes] = set()
        for name, segment in contents.segments.items():
            try:
                with self.segments.opened(name) as (read, _):
                    found.update(segment.candidates(read, clauses))
            except (OSError, DamagedSegmentError) as error:
                found.update(segment.ids)
                if isinstance(error, DamagedSegmentError):
                    self.segments.remove(name)
        return found

    def prune(self) -> None:
        """After a compaction: drop the segments whose contents have mostly gone. The rest of them are indexed again."""
        for name, segment in self.contents().segments.items():
            if 2 * len(self.store.objects.present(segment.ids)) < len(segment.ids):
                self.segments.remove(name)

    def _load(self, name: str) -> Segment | None:
        try:
            with self.segments.opened(name) as (read, size):
                return Segment(read, size)
        except DamagedSegmentError:
            self.segments.remove(name)
        except OSError:
            pass
        return None


def indexed_form(text: str) -> bytes:
    return fold(text).encode("utf-8", "surrogatepass")


def query_of(needs: RequiredLiterals) -> list[list[list[int]]]:
    """Empty if the index cannot help."""
    clauses = ([indexed_form(each) for each in clause] for clause in needs.clauses)
    return [
        [hashes[:: len(hashes) // _MAX_GRAMS + 1] for hashes in map(hashes_of, clause)]
        for clause in clauses
        if min(map(len, clause)) >= GRAM
    ]
