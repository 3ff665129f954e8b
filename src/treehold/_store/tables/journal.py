"""The journal, which is the table `batches`: what a batch is about to do to the disk, stored before it does any of it.

`_writer.writer` describes how the journal makes a batch atomic.
"""

from collections.abc import Collection, Mapping
from enum import IntEnum, StrEnum

import msgspec

from treehold._objects.entry import Entry
from treehold._store.codec import pack, unpack
from treehold._store.database import Database


class Phase(IntEnum):
    """How far a batch has come, which tells recovery what to do with it.

    The values start at 2, because SQLite stores 0 and 1 in less room than other small integers. As they all
    take the same room, advancing rewrites one page, however long the batch is.
    """

    STAGING = 2
    """Only temporary files have been made. Recovery removes them."""
    APPLYING = 3
    """Any number of the actions have happened. Recovery rolls them back."""
    COMMITTED = 4
    """All the actions have happened and are in history. Only temporary files are left to remove."""
    ROLLED_BACK = 5
    """All the actions have been rolled back. Only temporary files are left to remove."""


class Op(StrEnum):
    """What an `Action` does. Each can be reversed, and only one that is `in_place` needs the store for that."""

    REMOVE = "remove"
    """Rename `path` to `temporary`, which is deleted once the batch has been committed."""
    CREATE = "create"
    """Rename `temporary` to `path`."""
    REPLACE = "replace"
    """Exchange `temporary` and `path`, or else write over `path` if the action is `in_place`."""
    DETACH = "detach"
    """Rename `path` to `temporary`, from where a later `MOVE` takes it."""
    MOVE = "move"
    """Rename `source` to `path`."""
    CHMOD = "chmod"
    """Give `path` the mode of `after`."""


class Action(msgspec.Struct, array_like=True):
    """One rename, exchange or chmod. It is stored as an array, so the order of the fields is fixed."""

    op: Op
    path: str
    before: Entry | None = None
    """What the plan expects to find, with all that is beneath it if it is to be removed."""
    after: Entry | None = None
    """What the action leaves at `path`, with all that is beneath it if it is new."""
    source: str = ""
    """Where the moved, replaced or changed entry is before the batch. After a `DETACH`, its temporary name."""
    temporary: str = ""
    """The path at which new content waits to arrive, or old content waits to be deleted or moved on."""
    inode: int = 0
    """The inode of the entry that is moved or changed, by which it is recognised if it has no `marker`."""
    detour: str = ""
    """The temporary name by which a move goes if it cannot go directly. The first release wrote none."""
    in_place: bool = False
    """The replaced file is bind-mounted. Its temporary names are only markers, which `_writer.in_place` explains."""

    @property
    def displaced(self) -> str:
        """The path at which a replaced file waits, on a disk that cannot exchange two names."""
        return self.temporary.removesuffix(".tmp") + ".old"

    @property
    def marker(self) -> str:
        """An empty file that is made once the entry is at `detour`, and removed before it is put back from there."""
        return self.detour.removesuffix(".tmp") + ".old"


class Batch(msgspec.Struct):
    """Actions that happen all together or not at all."""

    id: str
    title: str
    """A noun for the operation, such as "restore", for messages."""
    actions: list[Action]
    """In the order in which they are applied."""
    modes_before: dict[str, int]
    """The read-only directories that are made writable while the batch runs, by their paths before it."""
    modes_after: dict[str, int]
    """The directories that are to be read-only once it has been applied, by their paths after it."""


class JournalTable:
    """The unfinished batches of the workspace's own tree, or else of one checkout."""

    def __init__(self, database: Database, checkout: int | None = None) -> None:
        self._database = database
        self._checkout = checkout

    def begin(self, batch: Batch) -> None:
        """Add a batch in the phase `STAGING`. Call it inside a durable transaction."""
        self._add(batch, Phase.STAGING, packed_mount=None)

    def split(self, batch: Batch, phase: Phase, parts: Mapping[str, Batch]) -> None:
        """Replace an interrupted batch by its parts, given by mount point, so that each can recover alone."""
        with self._database.transaction(durable=True):
            self.end([batch.id])
            for point, part in parts.items():
                self._add(part, phase, packed_mount=pack(point))

    def advance(self, batch: Batch, phase: Phase) -> None:
        """Set a batch's phase, durably."""
        with self._database.transaction(durable=True):
            self._database.execute("UPDATE batches SET phase = ? WHERE batch = ?", (phase.value, batch.id))

    def update(self, batch: Batch) -> None:
        """Store a batch again, durably, after more read-only directories have been added to it."""
        with self._database.transaction(durable=True):
            self._database.execute("UPDATE batches SET data = ? WHERE batch = ?", (pack(batch), batch.id))

    def end(self, ids: list[str]) -> None:
        """Delete batches. The removal of their temporary files must be durable already."""
        self._database.execute_many("DELETE FROM batches WHERE batch = ?", [(id,) for id in ids])

    def phases(self, unavailable: Collection[str] = ()) -> dict[str, Phase]:
        """Return the phase of each batch, by id.

        The parts that `split` made for the `unavailable` mount points are left out.
        """
        sql = "SELECT batch, mount, phase FROM batches WHERE checkout IS ?"
        rows = self._database.query(sql, (self._checkout,))
        left_out = {pack(point) for point in unavailable}
        return {id: Phase(phase) for id, mount, phase in rows if mount not in left_out}

    def get(self, id: str) -> Batch:
        """Return a batch, which must be in the journal."""
        rows = self._database.query("SELECT data FROM batches WHERE batch = ?", (id,))
        return unpack(rows[0][0], Batch)

    def _add(self, batch: Batch, phase: Phase, *, packed_mount: str | None) -> None:
        sql = "INSERT INTO batches VALUES (?, ?, ?, ?, ?)"
        self._database.execute(sql, (batch.id, packed_mount, self._checkout, phase.value, pack(batch)))
