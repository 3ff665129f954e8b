"""Which objects a set of entries needs."""

from collections.abc import Iterable, Iterator

from treehold._errors import CorruptStoreError
from treehold._objects.entry import Entry
from treehold._objects.tree import TreeCache, Trees
from treehold._store.store import Store
from treehold._store.tables.journal import Batch
from treehold._store.tables.records import RecordBody


def entries_of_body(body: RecordBody) -> Iterator[Entry]:
    return (side for _, before, after in body.deltas for side in (before, after) if side is not None)


def entries_of_batch(batch: Batch) -> Iterator[Entry]:
    return (side for action in batch.actions for side in (action.before, action.after) if side is not None)


class Reachability:
    """Reads each tree once, and from the store itself: a cached copy would hide damage."""

    def __init__(self, store: Store) -> None:
        self.reached: set[bytes] = set()
        self._trees = Trees(store.objects, TreeCache())
        self._chunks = store.objects.chunk_lists()
        self._read: set[bytes] = set()

    def add(self, entries: Iterable[Entry]) -> None:
        waiting = list(entries)
        while waiting:
            entry = waiting.pop()
            if entry.id:
                self.reached.update((entry.id, *self._chunks.get(entry.id, ())))
            # A file may hold the very bytes of a tree, so being reached does not mean having been read.
            if entry.id and entry.is_directory and entry.id not in self._read:
                self._read.add(entry.id)
                waiting += self.children(entry) or ()

    def children(self, directory: Entry) -> list[Entry] | None:
        """None if its tree is damaged."""
        try:
            return list(self._trees.read(directory.id).entries.values())
        except CorruptStoreError:
            return None
