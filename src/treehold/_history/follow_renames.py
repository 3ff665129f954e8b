"""Following a file through the renames in history. Within one record, `_objects/renames.py` detects them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from treehold._objects.blobs import Objects
from treehold._objects.diff import compose_deltas, flatten
from treehold._objects.entry import Delta, Move, is_saved_file
from treehold._objects.renames import Relocation, RenameDetector
from treehold._paths.names import ROOT
from treehold._store.store import Store


class _Changes:
    """The changes of one record, or the net changes of several, ready to be searched for renames."""

    def __init__(self, objects: Objects, deltas: Iterable[Delta], moves: Iterable[Move] = ()) -> None:
        self.deltas = {delta.path: delta for delta in deltas}
        self.relocation = Relocation(moves)
        self._objects = objects

    @cached_property
    def detector(self) -> RenameDetector:
        """The detector for these changes. Most records never need one."""
        return RenameDetector.for_files(self.deltas.values(), self._objects)

    def removes_file(self, path: str) -> bool:
        """Return whether a saved file was at a path before these changes, and none is there after them."""
        delta = self.deltas.get(path)
        return delta is not None and is_saved_file(delta.before) and not is_saved_file(delta.after)


class RenameHistory:
    """Tells where later records took a file.

    Use one for a single operation, under the write lock. It reads no record until it is asked about a file.
    """

    def __init__(self, store: Store, *, by_content: bool) -> None:
        """Choose which renames count.

        Args:
            store: The store that holds the history.
            by_content: Besides recorded moves, recognise renames that were recorded as a removal and an addition.
                A commit does not need this, because it compares the trees that it merges.
        """
        self._store = store
        self._by_content = by_content
        self._records: dict[int, _Changes] = {}
        self._loaded_after: int | None = None
        self._net_changes: dict[tuple[int, frozenset[int]], _Changes] = {}

    def follow(
        self,
        path: str,
        after: int,
        *,
        without: frozenset[int] = frozenset(),
        unrecorded: Callable[[], Iterable[Delta]] | None = None,
    ) -> str | None:
        """Return the path that a file has now, or None if it is gone or the answer would be a guess.

        Args:
            path: The path that the file had.
            after: The sequence number of the record after which it had that path.
            without: The sequence numbers of records to pass over.
            unrecorded: Returns the additions since then that are in no record. It is called only if the records
                do not say where the file went.
        """
        current: str | None = path
        is_present = True
        for sequence, record in self._records_after(after, without).items():
            if current is None:
                break
            moved = record.relocation.forward(current)
            if record.removes_file(current):
                found = record.detector.destination(current, record.relocation.forward)
                if found is None and record.detector.has_candidates(current):
                    return None
                if found is not None and found != moved and self._is_copy(record, current, found, sequence):
                    return None
                is_present = False
                moved = found or moved
            current = moved
            if current in record.deltas:
                is_present = is_saved_file(record.deltas[current].after)
        if current is None or is_present:
            return current

        # The new file may have been seen in another snapshot than the removal of the old one.
        net = self._net_changes_after(after, without, unrecorded)
        found = net.detector.destination(path)
        if found is None or self._is_copy(net, path, found, after + 1):
            return None
        return found

    def has_changed(self, path: str, after: int) -> bool:
        """Return whether any record after a sequence number lists a path. This needs `by_content`."""
        return any(path in record.deltas for record in self._records_after(after).values())

    def _records_after(self, after: int, without: Collection[int] = ()) -> dict[int, _Changes]:
        """Return the records after a sequence number that could rename something, oldest first."""
        if self._loaded_after is None or after < self._loaded_after:
            before = None if self._loaded_after is None else self._loaded_after + 1
            self._records = self._load(after, before) | self._records
            self._loaded_after = after
        return {
            sequence: record
            for sequence, record in self._records.items()
            if sequence > after and sequence not in without
        }

    def _load(self, after: int, before: int | None) -> dict[int, _Changes]:
        records = {}
        for row in self._store.records.scan(after, before, backward=False):
            body = self._store.records.body(row.sequence)
            deltas = body.deltas if self._by_content else []
            if deltas or body.moves:
                records[row.sequence] = _Changes(self._store.objects, deltas, body.moves)
        return records

    def _net_changes_after(
        self, after: int, without: frozenset[int], unrecorded: Callable[[], Iterable[Delta]] | None
    ) -> _Changes:
        """Return all that has changed after a sequence number, as if it were one record."""
        key = (after, without)
        if key not in self._net_changes:
            records = self._records_after(after, without).values()
            deltas = compose_deltas(list(record.deltas.values()) for record in records)
            if unrecorded is not None:
                deltas += unrecorded()
            self._net_changes[key] = _Changes(self._store.objects, deltas)
        return self._net_changes[key]

    def _is_copy(self, changes: _Changes, source: str, destination: str, sequence: int) -> bool:
        """Return whether a file that only resembles `source` is an exact copy of some other file.

        That other file must still exist, and be unchanged since before the record `sequence`.
        """
        old = changes.deltas[source].before
        new = changes.deltas[destination].after
        if old is None or new is None or old.id == new.id:
            return False
        return any(
            original != destination and not self.has_changed(original, after=sequence - 1)
            for original in self._paths_by_content.get(new.id, ())
        )

    @cached_property
    def _paths_by_content(self) -> Mapping[bytes, list[str]]:
        """The files of the latest snapshot, by their ids."""
        paths: dict[bytes, list[str]] = {}
        for path, entry in flatten(self._store.trees, self._store.state.get().latest, ROOT):
            if is_saved_file(entry):
                paths.setdefault(entry.id, []).append(path)
        return paths
