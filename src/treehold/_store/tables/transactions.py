"""Open transactions, and the directories that they are checked out in."""

import time
from collections.abc import Iterator

import msgspec

from treehold._errors import ConflictKind
from treehold._git.repository import Heads
from treehold._objects.entry import Entry, Move
from treehold._store.codec import pack, unpack
from treehold._store.database import Database


class StoredConflict(msgspec.Struct):
    """A conflict, with its three sides as they were when it was found. Directories are whole."""

    path: str
    kind: ConflictKind
    base: Entry | None
    parent: Entry | None
    draft: Entry | None
    parent_path: str
    draft_path: str
    """One of these two differs from `path` if the other side moved the file."""
    base_path: str
    is_standing: bool = False
    """A rebase has moved the base past it, so no merge would find it again."""

    @property
    def paths(self) -> set[str]:
        return {self.parent_path, self.draft_path}


class DeferredRequest(msgspec.Struct, frozen=True):
    """A request that an edit of the draft made, and that its commit could not tell from the trees."""

    operation: str
    paths: tuple[str, ...]
    places: tuple[str, ...]
    """It matters only to a commit that changes one of these."""
    made: Entry | None = None
    """For a copy or a hard link, what it put at the last path."""


class TransactionRow(msgspec.Struct):
    name: str | None
    label: str | None
    author: str | None
    claim: str
    """The lock that the process of an unnamed one holds."""
    base: Entry
    tree: Entry
    heads: Heads
    sequence: int
    """The last record before its base."""
    moves: list[Move] = []
    """From the base to the draft."""
    commits: list[int] = []
    """The records since then in which it committed moves of its own."""
    hard_links: dict[str, str] = msgspec.field(default_factory=dict, name="twins")
    """Each hard link that the draft has made, with the path that it is another name for."""
    conflicts: list[StoredConflict] = msgspec.field(default_factory=list, name="disputes")
    deferred_requests: list[DeferredRequest] = msgspec.field(default_factory=list, name="asked")
    time: float = msgspec.field(default_factory=time.time)
    number: int = 0

    def entries(self) -> Iterator[Entry]:
        sides = (side for each in self.conflicts for side in (each.base, each.parent, each.draft))
        return filter(None, (self.base, self.tree, *sides))


class CheckoutRow(msgspec.Struct):
    name: str
    """Of its directory."""
    owner: int | None = None
    """It is in the pool unless this transaction is open."""
    tree: Entry | None = msgspec.field(default=None, name="held")
    """What the directory held at the last look, with nothing omitted. None until it has been filled."""
    identity: str = ""
    share: list[str] = []
    """As the caller named them."""
    shared: list[str] = []
    hidden: list[str] = []
    """What the rules keep out of it."""
    heads: Heads = {}
    """What each repository in it was given."""
    refs: dict[str, str] = {}
    """Likewise, a hash of all its refs."""
    dropped: list[str] = []
    number: int = 0


class TransactionTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: TransactionRow) -> TransactionRow:
        sql = "INSERT INTO transactions (name, data) VALUES (?, ?)"
        row.number = self._database.execute(sql, (row.name and pack(row.name), pack(row)))
        return row

    def save(self, row: TransactionRow) -> None:
        sql = "UPDATE transactions SET name = ?, data = ? WHERE number = ?"
        self._database.execute(sql, (row.name and pack(row.name), pack(row), row.number))

    def drop(self, number: int) -> None:
        self._database.execute("DELETE FROM transactions WHERE number = ?", (number,))

    def get(self, number: int | None) -> TransactionRow | None:
        return next(iter(self._select("WHERE number = ?", number)), None)

    def named(self, name: str) -> TransactionRow | None:
        return next(iter(self._select("WHERE name = ?", pack(name))), None)

    def unnamed(self) -> list[TransactionRow]:
        return self._select("WHERE name IS NULL")

    def all(self) -> list[TransactionRow]:
        return self._select("ORDER BY number")

    def free_name(self, stem: str, number: int) -> str:
        while self.named(name := f"{stem}-{number}"):
            number += 1
        return name

    def _select(self, condition: str, *parameters: object) -> list[TransactionRow]:
        rows = self._database.query("SELECT number, data FROM transactions " + condition, parameters)
        return [msgspec.structs.replace(unpack(data, TransactionRow), number=number) for number, data in rows]


class CheckoutTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, row: CheckoutRow) -> None:
        self._database.execute("INSERT INTO checkouts (data) VALUES (?)", (pack(row),))

    def save(self, row: CheckoutRow) -> None:
        sql = "UPDATE checkouts SET owner = ?, data = ? WHERE number = ?"
        self._database.execute(sql, (row.owner, pack(row), row.number))

    def drop(self, number: int) -> None:
        self._database.execute("DELETE FROM checkouts WHERE number = ?", (number,))

    def of(self, owner: int) -> CheckoutRow | None:
        return next(iter(self._select("WHERE owner = ?", owner)), None)

    def free(self) -> list[CheckoutRow]:
        """The one that was used last comes first: it is likely to differ least."""
        return self._select(
            "WHERE owner IS NULL OR owner NOT IN (SELECT number FROM transactions) ORDER BY owner DESC"
        )

    def all(self) -> list[CheckoutRow]:
        return self._select("")

    def _select(self, condition: str, *parameters: object) -> list[CheckoutRow]:
        rows = self._database.query("SELECT number, data FROM checkouts " + condition, parameters)
        return [msgspec.structs.replace(unpack(data, CheckoutRow), number=number) for number, data in rows]
