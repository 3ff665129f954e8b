"""Finding damage, and saying what it affects."""

from collections.abc import Iterable
from dataclasses import dataclass

from treehold._errors import CorruptStoreError
from treehold._objects.entry import Entry
from treehold._store.reachability import Reachability, entries_of_body
from treehold._store.store import Store
from treehold._store.tables.records import Recording


@dataclass(frozen=True)
class Verification:
    objects: int
    """How many were checked."""
    damaged: tuple[str, ...]
    missing: tuple[str, ...]
    checkpoints: tuple[str, ...]
    """Those that cannot be restored whole."""
    steps: tuple[str, ...]
    problems: tuple[str, ...]
    """With the database itself."""
    transactions: tuple[str, ...] = ()
    """The named ones that have lost something."""

    @property
    def ok(self) -> bool:
        return not (self.damaged or self.missing or self.checkpoints or self.steps or self.problems)


def verify(store: Store) -> Verification:
    """Holds up nothing but compaction."""
    with store.gc_lock(shared=True):
        problems = store.database.check()
        # The rows first: whatever they name is stored by then, so it is in the inventory.
        latest, checkpoints = store.state.get().latest, store.checkpoints.all()
        steps, records = store.steps.all(), store.records.all()
        drafts, checker = store.transactions.all(), _Checker(store)
        spoiled = [row.name for row in drafts if not checker.is_sound(row.entries()) and row.name]
        checker.is_sound([latest])
        broken = [row.number for row in checkpoints if not checker.is_sound([row.tree])]
        hurt = {
            row.number
            for row in steps
            if row.recording == Recording.FULL and not checker.is_sound([row.before, row.after])
        }
        for record in (each for each in records if each.recording == Recording.FULL):
            try:
                is_sound = checker.is_sound(entries_of_body(store.records.body(record.sequence)))
            except CorruptStoreError as error:
                is_sound = False
                problems.append(error.message)
            hurt |= set() if is_sound or record.step is None else {record.step}
    return Verification(
        len(checker.present),
        tuple(sorted(id.hex() for id in checker.damaged)),
        tuple(sorted(id.hex() for id in checker.missing)),
        tuple(f"c{number}" for number in broken),
        tuple(f"s{number}" for number in sorted(hurt)),
        tuple(problems),
        tuple(spoiled),
    )


class _Checker:
    def __init__(self, store: Store) -> None:
        self.present = {id for id, _ in store.objects.inventory()}
        chunks = store.objects.chunk_lists()
        # A sweep that was cut off may have taken the chunks of a list that nothing needs.
        self._incomplete = {
            id: set(parts) - self.present for id, parts in chunks.items() if not self.present >= set(parts)
        }
        self.damaged = {
            id for id in self.present - self._incomplete.keys() if not store.objects.is_intact(id)
        }
        self.missing: set[bytes] = set()
        self._reachability = Reachability(store)
        self._trees: dict[bytes, bool] = {}

    def is_sound(self, entries: Iterable[Entry]) -> bool:
        return all([self._is_sound(entry) for entry in entries])  # noqa: C419 - all are looked at, to find all

    def _is_sound(self, top: Entry) -> bool:
        waiting: list[tuple[Entry, list[Entry] | None]] = [(top, None)]
        while waiting:
            entry, children = waiting.pop()
            if not entry.is_directory or not entry.id or entry.id in self._trees:
                continue
            if children is not None:
                self._trees[entry.id] = all([self._status(child) for child in children])  # noqa: C419
            elif self._has(entry.id) and (children := self._reachability.children(entry)) is not None:
                waiting += [(entry, children), *((child, None) for child in children)]
            else:
                self._trees[entry.id] = False
        return self._status(top)

    def _status(self, entry: Entry) -> bool:
        return not entry.id or (self._trees[entry.id] if entry.is_directory else self._has(entry.id))

    def _has(self, id: bytes) -> bool:
        absent = self._incomplete.get(id, set()) if id in self.present else {id}
        self.missing |= absent
        return not absent and id not in self.damaged
