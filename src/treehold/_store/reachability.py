"""Finding the objects that a set of entries refers to, directly or through trees and chunk lists."""

from collections.abc import Iterable, Iterator

from treehold._errors import CorruptStoreError
from treehold._objects.blobs import Objects
from treehold._objects.entry import Entry
from treehold._objects.tree import TreeCache, Trees
from treehold._store.store import Store
from treehold._store.tables.checkpoints import CheckpointRow
from treehold._store.tables.journal import Batch
from treehold._store.tables.records import RecordBody, Recording
from treehold._store.tables.steps import StepRow
from treehold._store.tables.transactions import TransactionRow


def entries_of_body(body: RecordBody) -> Iterator[Entry]:
    """Yield the entries on both sides of a record's deltas."""
    for _, before, after in body.deltas:
        if before is not None:
            yield before
        if after is not None:
            yield after


def entries_of_row(row: object) -> Iterator[Entry]:
    """Yield the entries whose objects a row of history keeps. Those of a record are in its body."""
    if isinstance(row, CheckpointRow):
        yield row.tree
    elif isinstance(row, TransactionRow):
        yield from row.entries()
    elif isinstance(row, StepRow) and row.recording == Recording.FULL:
        yield row.before
        yield row.after
        if row.whole_before is not None:
            yield row.whole_before


def entries_of_batch(batch: Batch) -> Iterator[Entry]:
    """Yield the entries on both sides of a batch's actions."""
    for action in batch.actions:
        if action.before is not None:
            yield action.before
        if action.after is not None:
            yield action.after


class Reachability:
    """A growing set of the objects that can be reached from some entries.

    Each tree is read once, and from the database: a copy in the store's tree cache would hide damage.

    Attributes:
        reached: The ids found so far, whether or not their objects exist.
    """

    def __init__(self, store: Store) -> None:
        self.reached: set[bytes] = set()
        self._trees = Trees(Objects(store.object_table), TreeCache())
        self._chunk_lists = store.object_table.chunk_lists()
        # This is apart from `reached`, because a file may have the very bytes of a tree, and so its id.
        self._visited_trees: set[bytes] = set()

    def add(self, entries: Iterable[Entry]) -> set[bytes]:
        """Add everything that the entries refer to, and return the ids that are new.

        What is beneath a damaged tree cannot be found.
        """
        found = set()
        stack = list(entries)
        while stack:
            entry = stack.pop()
            if not entry.id:
                continue
            found.add(entry.id)
            found.update(self._chunk_lists.get(entry.id, ()))
            if entry.is_directory and entry.id not in self._visited_trees:
                self._visited_trees.add(entry.id)
                stack += self.children(entry) or ()
        found = found - self.reached
        self.reached |= found
        return found

    def children(self, directory: Entry) -> list[Entry] | None:
        """Return the entries in a saved directory, or None if its tree is missing or damaged."""
        try:
            return list(self._trees.read(directory.id).entries.values())
        except CorruptStoreError:
            return None
