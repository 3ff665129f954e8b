"""Finding damage in a store, and saying which checkpoints, steps and transactions it affects."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from treehold._errors import CorruptStoreError
from treehold._objects.blobs import Objects
from treehold._objects.entry import Entry
from treehold._plain_data import PlainData, plain_fields
from treehold._store.reachability import Reachability, entries_of_body, entries_of_row
from treehold._store.store import Store
from treehold._store.tables.records import Recording, RecordRow
from treehold._store.tables.scope import EVERYTHING


@dataclass(frozen=True)
class Verification(PlainData):
    """What `Workspace.verify` found in the store."""

    objects: int
    """How many objects were checked."""
    damaged: tuple[str, ...]
    """The ids, in hexadecimal, of the objects whose content does not match their hash."""
    missing: tuple[str, ...]
    """The ids, in hexadecimal, of the objects that something refers to but the store lacks."""
    checkpoints: tuple[str, ...]
    """The ids of the checkpoints that cannot be restored whole."""
    steps: tuple[str, ...]
    """The ids of the steps that have lost some of their content or history."""
    problems: tuple[str, ...]
    """Messages about damage to the database itself."""
    transactions: tuple[str, ...] = ()
    """The names of the named transactions that have lost some of their content."""

    @property
    def ok(self) -> bool:
        """Whether no damage was found."""
        return not (self.damaged or self.missing or self.checkpoints or self.steps or self.problems)

    def to_dict(self) -> dict[str, Any]:
        """Return it as `verify --json` prints it."""
        return {"ok": self.ok, **plain_fields(self)}


def verify(store: Store, is_kept_remotely: Callable[[bytes], bool] = lambda id: True) -> Verification:
    """Read every object, and check that all that the tables refer to is there. Only compaction has to wait.

    `is_kept_remotely` is asked about each object that a clone has left on its remote.
    """
    with store.gc_lock(shared=True):
        problems = store.database.check_integrity()
        # The rows are read before the objects are listed. An object is stored before any row names it, so
        # what another process writes meanwhile cannot seem to be missing.
        state = store.state.get()
        checkpoints = store.checkpoints.all()
        steps = store.with_scope(EVERYTHING).steps.all()
        records = store.records.all()
        transactions = store.transactions.all()
        checker = _Checker(store, is_kept_remotely)

        # Unnamed transactions and the last known tree have no name to report, but what they lack is listed.
        broken_transactions = []
        for transaction in transactions:
            if not checker.check(transaction.entries()) and transaction.name:
                broken_transactions.append(transaction.name)
        checker.check([state.latest])
        if state.protected is not None:
            checker.check(state.protected.entries())
        broken_checkpoints = [row.number for row in checkpoints if not checker.check([row.tree])]
        broken_steps = {row.number for row in steps if not checker.check(entries_of_row(row))}
        broken_steps |= _check_records(store, checker, records, problems)
    return Verification(
        objects=len(checker.present),
        damaged=tuple(sorted(id.hex() for id in checker.damaged)),
        missing=tuple(sorted(id.hex() for id in checker.missing)),
        checkpoints=tuple(f"c{number}" for number in broken_checkpoints),
        steps=tuple(f"s{number}" for number in sorted(broken_steps)),
        problems=tuple(problems),
        transactions=tuple(broken_transactions),
    )


def _check_records(
    store: Store, checker: "_Checker", records: list[RecordRow], problems: list[str]
) -> set[int]:
    """Return the steps that have a damaged record. Add to `problems` each record that cannot be read."""
    broken_steps = set()
    for record in records:
        if record.recording != Recording.FULL:
            continue
        try:
            is_whole = checker.check(entries_of_body(store.records.body(record.sequence)))
        except CorruptStoreError as error:
            is_whole = False
            problems.append(error.message)
        if not is_whole and record.step is not None:
            broken_steps.add(record.step)
    return broken_steps


class _Checker:
    """Checks every stored object when it is made, and then tells which entries can be read whole.

    Attributes:
        present: The ids of all stored objects.
        damaged: Those whose content does not match their id.
        missing: The ids that the entries checked so far refer to, and that are not stored.
    """

    def __init__(self, store: Store, is_kept_remotely: Callable[[bytes], bool]) -> None:
        # In this order, each block is decompressed only once.
        in_stored_order = [id for id, _ in store.object_table.stored_sizes()]
        self.present = set(in_stored_order)
        # An interrupted compaction may have deleted the chunks of an unused object but not its chunk list.
        # That is no damage, so absent chunks count only once an entry turns out to refer to their list.
        self._absent_chunks: dict[bytes, set[bytes]] = {}
        for id, chunk_ids in store.object_table.chunk_lists().items():
            if absent := set(chunk_ids) - self.present:
                self._absent_chunks[id] = absent
        objects = Objects(store.object_table)  # The store's own has cached blocks, which would hide damage.
        self.damaged = {
            id for id in in_stored_order if id not in self._absent_chunks and not objects.is_intact(id)
        }
        self.missing: set[bytes] = set()
        self._remote = store.remote
        self._is_kept_remotely = is_kept_remotely
        self._reachability = Reachability(store)
        self._is_tree_whole: dict[bytes, bool] = {}

    def check(self, entries: Iterable[Entry]) -> bool:
        """Return whether the entries and all beneath them can be read.

        It does not stop at the first that cannot, so that `missing` ends up complete.
        """
        results = [self._check_subtree(entry) for entry in entries]
        return all(results)

    def _check_subtree(self, top: Entry) -> bool:
        # A directory is on the stack twice: first to be read, and then with its children, to sum them up.
        stack: list[tuple[Entry, list[Entry] | None]] = [(top, None)]
        while stack:
            entry, children = stack.pop()
            if not entry.is_directory or not entry.id or entry.id in self._is_tree_whole:
                continue
            if children is not None:
                results = [self._is_whole(child) for child in children]
                self._is_tree_whole[entry.id] = all(results)
                continue
            if self._is_on_remote(entry.id):
                children = []
            elif self._check_object(entry.id):
                children = self._reachability.children(entry)
            if children is None:
                self._is_tree_whole[entry.id] = False
            else:
                stack.append((entry, children))
                stack += [(child, None) for child in children]
        return self._is_whole(top)

    def _is_whole(self, entry: Entry) -> bool:
        """Return whether an entry can be read whole. A directory must have been summed up already."""
        if not entry.id:
            return True
        if entry.is_directory:
            return self._is_tree_whole[entry.id]
        return self._check_object(entry.id)

    def _is_on_remote(self, id: bytes) -> bool:
        """Return whether an object is not stored, but can be fetched when it is needed."""
        return id not in self.present and bool(self._remote.locate([id])) and self._is_kept_remotely(id)

    def _check_object(self, id: bytes) -> bool:
        """Return whether an object can be read, and add it or its absent chunks to `missing`."""
        if self._is_on_remote(id):
            return True
        if id not in self.present:
            self.missing.add(id)
            return False
        if id in self._absent_chunks:
            self.missing |= self._absent_chunks[id]
            return False
        return id not in self.damaged
