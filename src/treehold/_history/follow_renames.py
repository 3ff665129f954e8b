"""Following a file through the renames in history. Within one record, `_objects/renames.py` detects them."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Protocol

from treehold._objects.blobs import Objects
from treehold._objects.diff import flatten
from treehold._objects.entry import Delta, Move, is_saved_file
from treehold._objects.renames import Relocation, RenameDetector
from treehold._paths.names import ROOT, parent
from treehold._store.store import Store


class UnrecordedFiles(Protocol):
    """The files that may be new although no record adds them, because a first snapshot records no additions."""

    def additions(self) -> Iterable[Delta]:
        """Return an addition for each of the files."""

    def appeared_with_removal(self, path: str, removed: str, sequence: int) -> bool:
        """Return whether a file may have been first seen by the snapshot whose record has a removal."""


class _Changes:
    """The changes of one record, ready to be searched for renames."""

    def __init__(self, objects: Objects, deltas: Iterable[Delta], moves: Iterable[Move] = ()) -> None:
        self.deltas = {delta.path: delta for delta in deltas}
        self.relocation = Relocation(moves)
        self._objects = objects

    @cached_property
    def detector(self) -> RenameDetector:
        """The detector for these changes. Most records never need one."""
        return RenameDetector.for_files(self.deltas.values(), self._objects)

    def removed_id(self, path: str) -> bytes | None:
        """Return the id of the saved file that these changes take from a path, if they leave none there."""
        delta = self.deltas.get(path)
        if delta is None or delta.before is None:
            return None
        return delta.before.id if is_saved_file(delta.before) and not is_saved_file(delta.after) else None

    def may_rename(self, path: str) -> bool:
        """Return whether a removed file has a destination here, or more than one."""
        found = self.detector.destination(path, self.relocation.forward)
        return found is not None or self.detector.has_candidates(path)

    def is_only_empty(self, source: str, destination: str) -> bool:
        """Return whether a paired file is empty, and no file with content went the same way between directories."""
        before = self.deltas[source].before
        if before is None or before.size:
            return False
        return (parent(source), parent(destination)) not in self.detector.directory_moves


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
        self._with_unrecorded: dict[tuple[int, int], _Changes] = {}

    def follow(
        self,
        path: str,
        after: int,
        *,
        without: frozenset[int] = frozenset(),
        unrecorded: UnrecordedFiles | None = None,
    ) -> str | None:
        """Return the path that a file has now, or None if it is gone or the answer would be a guess.

        A removal is paired only with an addition that was seen at the same time. A file that was seen earlier
        stood beside the original, and one that was seen later may share no more than a licence header with it.

        Args:
            path: The path that the file had.
            after: The sequence number of the record after which it had that path.
            without: The sequence numbers of records to pass over.
            unrecorded: The files that may have been added since then without a record. They are considered only
                if the records do not say where the file went.
        """
        current = path
        removed_id = None  # The file's content, while it is deleted.
        earlier: list[tuple[_Changes, str]] = []  # Each record so far, with the file's path before it.
        for sequence, record in self._records_after(after, without).items():
            moved = record.relocation.forward(current)
            if removed_id is None and record.removed_id(current) is not None:
                changes = record
                if unrecorded is not None and not record.may_rename(current):
                    changes = self._add_unrecorded(record, unrecorded, after, sequence)
                found = changes.detector.destination(current, record.relocation.forward)
                if found is None:
                    if changes.detector.has_candidates(current):
                        return None
                    removed_id = record.removed_id(current)
                elif found != moved:
                    if self._is_doubtful(changes, current, found, sequence, earlier):
                        return None
                    if (
                        unrecorded is not None
                        and found not in record.deltas
                        and not unrecorded.appeared_with_removal(found, current, sequence)
                    ):
                        return None
                    moved = found
            elif removed_id is not None and moved in record.deltas:
                # A deleted file can be brought back, but any other file at its path is a new one.
                entry = record.deltas[moved].after
                if entry is not None and entry.id == removed_id:
                    removed_id = None
            if moved is None:
                return None
            earlier.append((record, current))
            current = moved
        return current if removed_id is None else None

    def first_changes(self, after: int) -> dict[str, tuple[int, Delta]]:
        """Return the first delta of each path after a sequence number, with the number of its record."""
        first: dict[str, tuple[int, Delta]] = {}
        for sequence, record in self._records_after(after).items():
            for path, delta in record.deltas.items():
                first.setdefault(path, (sequence, delta))
        return first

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

    def _add_unrecorded(
        self, record: _Changes, unrecorded: UnrecordedFiles, after: int, sequence: int
    ) -> _Changes:
        """Return the changes of the record `sequence`, with the unrecorded additions since the record `after`."""
        key = (after, sequence)
        if key not in self._with_unrecorded:
            added = [delta for delta in unrecorded.additions() if delta.path not in record.deltas]
            deltas = [*record.deltas.values(), *added]
            self._with_unrecorded[key] = _Changes(self._store.objects, deltas) if added else record
        return self._with_unrecorded[key]

    def _is_doubtful(
        self,
        changes: _Changes,
        source: str,
        destination: str,
        sequence: int,
        earlier: list[tuple[_Changes, str]],
    ) -> bool:
        """Return whether a file that was paired with `source` by its content may well be another file."""
        if changes.is_only_empty(source, destination) or self._is_copy(
            changes, source, destination, sequence
        ):
            return True
        # It may be a file that once stood beside the source, was deleted, and has now come back.
        new = changes.deltas[destination].after
        return new is not None and any(
            path != destination and record.removed_id(destination) == new.id for record, path in earlier
        )

    def _is_copy(self, changes: _Changes, source: str, destination: str, sequence: int) -> bool:
        """Return whether a file that only resembles `source` is an exact copy of some other file.

        That other file must still exist, and be unchanged since before the record `sequence`.
        """
        old = changes.deltas[source].before
        new = changes.deltas[destination].after
        if old is None or new is None or old.id == new.id:
            return False
        records = self._records_after(sequence - 1).values()
        return any(
            original != destination and not any(original in record.deltas for record in records)
            for original in self._paths_by_content.get(new.id, ())
        )

    @cached_property
    def _paths_by_content(self) -> Mapping[bytes, list[str]]:
        """The files of the latest snapshot, by their ids."""
        paths: dict[bytes, list[str]] = {}
        for path, entry in flatten(self._store.trees, self._store.last_known_tree(), ROOT):
            if is_saved_file(entry):
                paths.setdefault(entry.id, []).append(path)
        return paths
