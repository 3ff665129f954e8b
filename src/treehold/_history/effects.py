"""Which changes in history are still in effect."""

from collections.abc import Collection

from treehold._paths.names import enclosing, parent
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, RecordRow, Reversal


class Effects:
    """A change is in effect unless a record that is itself in effect at that path took it back."""

    def __init__(self, store: Store, disregarded: Collection[int] = ()) -> None:
        """`disregarded` are records whose reversals do not count, because they are being undone too."""
        self._store = store
        self._disregarded = disregarded
        self._reversals: dict[int, list[tuple[Reversal, set[str] | None, set[str]]]] = {}

    def remaining(self, record: RecordRow, *, with_conflicts: bool = False) -> RecordBody:
        """What is left of a record. Paths that an undo passed over as conflicts count `with_conflicts`."""
        if self._is_wholly_reversed(record.sequence, with_conflicts):
            return RecordBody([], [])
        body = self._store.records.body(record.sequence)
        if not self._of(record.sequence):
            return body
        holders = {parent(delta.path) for delta in body.deltas}
        deltas = [
            each for each in body.deltas if not self._is_reversed(record.sequence, each.path, with_conflicts)
        ]
        # A directory is made or removed along with what it holds, whether or not it was named.
        implied = {path for path, before, after in deltas if path in holders and not (before and after)}
        implied -= {end for move in body.moves for end in move}
        if not any(each.path not in implied and body.concerns_undo(each) for each in deltas):
            return RecordBody([], [])
        return body._replace(deltas=deltas)

    def is_in_effect(self, record: RecordRow) -> bool:
        return not self._of(record.sequence) or bool(self.remaining(record).deltas)

    def _of(self, record: int) -> list[tuple[Reversal, set[str] | None, set[str]]]:
        if record not in self._reversals:
            self._reversals[record] = [
                (each, None if each.paths is None else set(each.paths), set(each.left))
                for each in self._store.records.reversals(record)
                if each.by not in self._disregarded
            ]
        return self._reversals[record]

    def _is_wholly_reversed(self, record: int, with_conflicts: bool) -> bool:
        return any(
            paths is None and not (with_conflicts and left) and not self._of(reversal.by)
            for reversal, paths, left in self._of(record)
        )

    def _is_reversed(self, record: int, path: str, with_conflicts: bool) -> bool:
        return any(
            (paths is None or enclosing(path, paths))
            and not (with_conflicts and enclosing(path, left))
            and not self._is_reversed(reversal.by, path, False)
            for reversal, paths, left in self._of(record)
        )
