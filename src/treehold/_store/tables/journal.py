"""The journal: what a batch is about to do, stored before it does it."""

from collections.abc import Collection, Mapping
from enum import IntEnum, StrEnum

import msgspec

from treehold._objects.entry import Entry
from treehold._store.codec import pack, unpack
from treehold._store.database import Database


class Phase(IntEnum):
    """The numbers take the same room in SQLite, so advancing rewrites one page however long the batch."""

    STAGING = 2
    """Only temporary files have been made."""
    APPLYING = 3
    """Any number of the actions have happened. Recovery takes them back."""
    COMMITTED = 4
    """All have happened and are in history. Only temporary files are left."""
    ROLLED_BACK = 5
    """All have been taken back. Only temporary files are left."""


class Op(StrEnum):
    REMOVE = "remove"
    """Rename `path` to `temporary`."""
    CREATE = "create"
    """Rename `temporary` to `path`."""
    REPLACE = "replace"
    """Exchange `temporary` and `path`."""
    DETACH = "detach"
    """Rename `path` to `temporary`, on its way to somewhere else."""
    MOVE = "move"
    """Rename `source` to `path`."""
    CHMOD = "chmod"


class Action(msgspec.Struct, array_like=True):
    op: Op
    path: str
    before: Entry | None = None
    after: Entry | None = None
    source: str = ""
    """Where the entry that is moved, replaced or changed lies before the batch (or its temporary name)."""
    temporary: str = ""
    inode: int = 0
    """Of the entry that is moved or changed."""

    @property
    def displaced(self) -> str:
        """Where a replaced file waits on a disk that cannot exchange."""
        return self.temporary.removesuffix(".tmp") + ".old"


class Batch(msgspec.Struct):
    id: str
    title: str
    actions: list[Action]
    modes_before: dict[str, int]
    """Read-only directories that are opened to their owner while the batch runs."""
    modes_after: dict[str, int]
    """Directories that are read-only once it has landed."""


class JournalTable:
    """The batches of the workspace's own tree, or else of one `checkout`."""

    def __init__(self, database: Database, checkout: int | None = None) -> None:
        self._database = database
        self._checkout = checkout

    def begin(self, batch: Batch) -> None:
        self._add(batch, None, Phase.STAGING)

    def split(self, batch: Batch, phase: Phase, parts: Mapping[str, Batch]) -> None:
        """Replace a batch that was cut off by one for each mount."""
        with self._database.transaction(durable=True):
            self.end([batch.id])
            for point, part in parts.items():
                self._add(part, pack(point), phase)

    def _add(self, batch: Batch, mount: str | None, phase: Phase) -> None:
        sql = "INSERT INTO journal VALUES (?, ?, ?, ?, ?)"
        self._database.execute(sql, (batch.id, mount, self._checkout, phase.value, pack(batch)))

    def advance(self, batch: Batch, phase: Phase) -> None:
        with self._database.transaction(durable=True):
            self._database.execute("UPDATE journal SET phase = ? WHERE batch = ?", (phase.value, batch.id))

    def end(self, ids: list[str]) -> None:
        self._database.execute_many("DELETE FROM journal WHERE batch = ?", [(id,) for id in ids])

    def phases(self, away: Collection[str] = ()) -> dict[str, Phase]:
        """The batches that have not ended, but for the parts that wait for the mounts that are `away`."""
        sql = "SELECT batch, mount, phase FROM journal WHERE checkout IS ?"
        rows, waiting = self._database.query(sql, (self._checkout,)), set(map(pack, away))
        return {id: Phase(phase) for id, mount, phase in rows if mount not in waiting}

    def get(self, id: str) -> Batch:
        return unpack(self._database.query("SELECT data FROM journal WHERE batch = ?", (id,))[0][0], Batch)
