"""The `transactions` and `checkouts` tables: open transactions, and the directories that hold their drafts.

These are treehold's transactions, each a base tree and a draft. SQLite's are in `_store.database`.
"""

import time
from collections.abc import Iterator

import msgspec

from treehold._errors import ConflictKind
from treehold._git.repository import Heads
from treehold._objects.entry import Entry, Move
from treehold._store.codec import pack, unpack
from treehold._store.database import Database
from treehold._store.tables.scope import DraftPart, Scope


class StoredConflict(msgspec.Struct):
    """A conflict, with its three sides as they were when it was found. Directories are not shallow."""

    path: str
    kind: ConflictKind
    base: Entry | None
    parent: Entry | None
    draft: Entry | None
    parent_path: str
    """Where the entry is in the parent. It differs from `path` if the draft moved it."""
    draft_path: str
    """Where the entry is in the draft. It differs from `path` if the parent moved it."""
    base_path: str
    is_standing: bool = False
    """Whether a rebase has moved the base past it, so that no merge would find it again."""

    @classmethod
    def at(
        cls, path: str, kind: ConflictKind, base: Entry | None, parent: Entry | None, draft: Entry | None
    ) -> "StoredConflict":
        """Return a conflict over an entry that neither side has moved."""
        return cls(path, kind, base, parent, draft, parent_path=path, draft_path=path, base_path=path)

    @property
    def paths(self) -> set[str]:
        """Its paths in the parent and in the draft."""
        return {self.parent_path, self.draft_path}


class DeferredRequest(msgspec.Struct, frozen=True):
    """A request that an edit of the draft made, kept for the commit to put to the rules.

    The commit could not work it out from the trees, in which a copy, for one, is just a new file.
    """

    operation: str
    paths: tuple[str, ...]
    affected_paths: tuple[str, ...] = msgspec.field(name="places")
    """The request matters only to a commit that changes one of these paths."""
    made: Entry | None = None
    """For a copy or a hard link, what it put at the last of `paths`."""


class TransactionRow(msgspec.Struct):
    """One open transaction, as it is stored."""

    name: str | None
    """None for a transaction that ends with its process."""
    label: str | None
    author: str | None
    claim: str
    """The name that the process of an unnamed transaction claims, to show that it is alive."""
    base: Entry
    """The parent's tree when the transaction began, or was last rebased."""
    tree: Entry
    """The draft."""
    heads: Heads
    """Where the HEAD of each git repository was at the base."""
    sequence: int
    """The sequence number of the last record before its base."""
    moves: list[Move] = []
    """The renames from the base to the draft."""
    commits: list[int] = []
    """The records since the base in which it committed moves of its own."""
    hard_links: dict[str, str] = msgspec.field(default_factory=dict, name="twins")
    """Each hard link that the draft has made, with the path that it is another name for."""
    conflicts: list[StoredConflict] = msgspec.field(default_factory=list, name="disputes")
    deferred_requests: list[DeferredRequest] = msgspec.field(default_factory=list, name="asked")
    has_had_markers: bool = False
    """Whether a rebase has written conflict markers, so that a commit must look for those that are left."""
    inherited: tuple[DraftPart, ...] = ()
    """What it has of the histories of the drafts that it was forked from, nearest first."""
    committed_through: int = 0
    """The last record that there was when all its changes were last committed."""
    first_number: int = 0
    """The number that it began with, if it has been discarded and brought back. Its history is kept under that."""
    time: float = msgspec.field(default_factory=time.time)
    number: int = 0
    """Given by `TransactionTable.add`. No number is given out twice."""

    @property
    def scope(self) -> Scope:
        """Its history."""
        return Scope((DraftPart(self.first_number or self.number), *self.inherited), self.sequence)

    def entries(self) -> Iterator[Entry]:
        """Yield the entries whose objects it needs: its base, its draft, and the sides of its conflicts."""
        yield self.base
        yield self.tree
        for conflict in self.conflicts:
            for side in (conflict.base, conflict.parent, conflict.draft):
                if side is not None:
                    yield side


class CheckoutRow(msgspec.Struct):
    """One checkout: a real directory that holds a draft, or that waits in the pool to be reused."""

    name: str
    """The path of its directory in its slot. It ends with the name of the parent's root."""
    owner: int | None = None
    """The number of the transaction that had it last. It is in the pool unless that transaction is open."""
    tree: Entry | None = msgspec.field(default=None, name="held")
    """What the directory held at the last scan, with nothing omitted. None until it has been populated."""
    identity: str = ""
    """The token by which its directory is recognised."""
    share: list[str] = []
    """What the caller asked to share with the parent, as the caller named it."""
    shared: list[str] = []
    """The paths that this came to. Each is a link into the parent."""
    hidden: list[str] = []
    """The paths that the rules keep out of it."""
    heads: Heads = {}
    """The HEAD that each repository in it was given."""
    refs: dict[str, str] = {}
    """A hash of all the refs that each repository in it was given."""
    dropped: list[str] = []
    """The paths of unsaved entries that were deleted from it, which the draft's status reports."""
    slot: str = ""
    """The name of the directory that it is in. Release 0.1 set none, and used `number` for that."""
    moved_from: str = ""
    """Its last `path`, until the pool has finished moving it from there."""
    references: dict[str, list[str]] | None = None
    """The links and paths in `tree` that depend on where it lies. None if they have not been looked for."""
    placed: dict[str, str] = {}
    """A stamp of each link and copy that was put around the directory, by its path in the slot."""
    kept: list[str] = []
    """The names of the copies that were made of its repositories, which its draft reports when it ends."""
    number: int = 0

    @property
    def path(self) -> str:
        """The path of its directory, from the directory that holds all checkouts."""
        return f"{self.slot or self.number}/{self.name}"


class TransactionTable:
    """The open transactions of a store."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: TransactionRow) -> TransactionRow:
        """Insert a new transaction, set its `number`, and return it."""
        sql = "INSERT INTO transactions (name, data) VALUES (?, ?)"
        row.number = self._database.execute(sql, (_name_column(row), pack(row)))
        return row

    def save(self, row: TransactionRow) -> None:
        """Store the changes to an existing transaction."""
        sql = "UPDATE transactions SET name = ?, data = ? WHERE number = ?"
        self._database.execute(sql, (_name_column(row), pack(row), row.number))

    def drop(self, row: TransactionRow) -> None:
        """Delete a transaction and its open intervals, which puts its checkout back in the pool."""
        self._database.execute("DELETE FROM transactions WHERE number = ?", (row.number,))
        self._database.execute("DELETE FROM intervals WHERE draft = ?", (row.scope.draft,))

    def discard(self, row: TransactionRow) -> None:
        """Delete a transaction. If it has a name, keep it for `take_discarded` until the next compaction."""
        self.drop(row)
        if row.name:
            kept = msgspec.structs.replace(row, first_number=row.first_number or row.number)
            self._database.execute(
                "INSERT INTO discarded (name, data) VALUES (?, ?)", (pack(row.name), pack(kept))
            )

    def take_discarded(self, name: str) -> TransactionRow | None:
        """Remove and return the transaction of this name that was discarded last, if one is still kept."""
        sql = "SELECT number, data FROM discarded WHERE name = ? ORDER BY number DESC LIMIT 1"
        rows = self._database.query(sql, (pack(name),))
        if not rows:
            return None
        number, data = rows[0]
        self._database.execute("DELETE FROM discarded WHERE number = ?", (number,))
        return unpack(data, TransactionRow)

    def forget_discarded(self) -> None:
        """Delete the discarded transactions for good."""
        self._database.execute("DELETE FROM discarded")

    def get(self, number: int | None) -> TransactionRow | None:
        """Return the transaction with this number, if it is open."""
        return self._select_one("WHERE number = ?", number)

    def of_draft(self, draft: int) -> TransactionRow | None:
        """Return the open transaction whose history is kept under this number, if there is one."""
        # One that was discarded and brought back has a later number than its history.
        return self.get(draft) or self._select_one("WHERE json_extract(data, '$.first_number') = ?", draft)

    def named(self, name: str) -> TransactionRow | None:
        """Return the transaction with this name, if there is one."""
        return self._select_one("WHERE name = ?", pack(name))

    def unnamed(self) -> list[TransactionRow]:
        """Return the transactions that have no name."""
        return self._select("WHERE name IS NULL")

    def all(self) -> list[TransactionRow]:
        """Return every open transaction, oldest first."""
        return self._select("ORDER BY number")

    def unused_name(self, stem: str, number: int) -> str:
        """Return the first unused name of the form `stem-N`, counting up from `number`."""
        while self.named(f"{stem}-{number}") is not None:
            number += 1
        return f"{stem}-{number}"

    def _select_one(self, clauses: str, *parameters: object) -> TransactionRow | None:
        rows = self._select(clauses, *parameters)
        return rows[0] if rows else None

    def _select(self, clauses: str, *parameters: object) -> list[TransactionRow]:
        rows = self._database.query(f"SELECT number, data FROM transactions {clauses}", parameters)
        return [msgspec.structs.replace(unpack(data, TransactionRow), number=number) for number, data in rows]


class CheckoutTable:
    """The checkouts of a store, both in use and in the pool."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: CheckoutRow) -> None:
        """Insert a new checkout into the pool. `row` is not given its number: get that from `in_pool`."""
        self._database.execute("INSERT INTO checkouts (data) VALUES (?)", (pack(row),))

    def save(self, row: CheckoutRow) -> None:
        """Store the changes to an existing checkout."""
        sql = "UPDATE checkouts SET owner = ?, data = ? WHERE number = ?"
        self._database.execute(sql, (row.owner, pack(row), row.number))

    def drop(self, number: int) -> None:
        """Delete a checkout's row, but not its directory."""
        self._database.execute("DELETE FROM checkouts WHERE number = ?", (number,))

    def of_transaction(self, owner: int) -> CheckoutRow | None:
        """Return the checkout of the transaction with this number, if it has one."""
        rows = self._select("WHERE owner = ?", owner)
        return rows[0] if rows else None

    def in_pool(self) -> list[CheckoutRow]:
        """Return the checkouts in the pool.

        The one whose last transaction is newest comes first, as it is likely to differ least.
        """
        return self._select(
            "WHERE owner IS NULL OR owner NOT IN (SELECT number FROM transactions) ORDER BY owner DESC"
        )

    def all(self) -> list[CheckoutRow]:
        """Return every checkout."""
        return self._select("")

    def _select(self, clauses: str, *parameters: object) -> list[CheckoutRow]:
        rows = self._database.query(f"SELECT number, data FROM checkouts {clauses}", parameters)
        return [msgspec.structs.replace(unpack(data, CheckoutRow), number=number) for number, data in rows]


def _name_column(row: TransactionRow) -> str | None:
    """Return the value for the `name` column. It is NULL for an unnamed transaction, so many can exist."""
    return pack(row.name) if row.name else row.name
