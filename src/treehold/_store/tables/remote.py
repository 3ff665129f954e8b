"""The tables that tie a store to a remote: where it was last pushed or pulled, and which objects are there.

The list of those objects is the *catalog*. Each load of a remote's indexes into it is a numbered *edition*. A push
relies only on the edition that it knows to be current, but any edition may tell where to fetch an object.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from treehold._objects.entry import Entry
from treehold._store.codec import pack, unpack
from treehold._store.database import Database, in_query_batches, placeholders

UNPUBLISHED = 0
"""The edition of the blocks that an unfinished push has uploaded."""


class Link(msgspec.Struct, frozen=True):
    """The workspace on a remote that this store last pushed to or pulled from."""

    url: str
    remote_id: str
    name: str
    pointer: bytes
    """The name's pointer at the time, encoded."""
    manifest: bytes
    tree: Entry
    """The manifest's tree. Compaction keeps it, because a pull merges from it."""
    edition: int
    earlier_revisions: dict[str, str] = {}
    """The revision at which this store left each other name of the remote."""


class Upload(msgspec.Struct, frozen=True):
    """What unfinished pushes have done since the last one that finished."""

    remote_id: str
    epoch: int
    """No garbage collection up to this one deletes the `UNPUBLISHED` blocks."""
    revisions: tuple[str, ...] = ()
    """The revisions that may have been published, although no answer came."""


class RemoteState(msgspec.Struct, frozen=True):
    """The one row of the `remote` table."""

    link: Link | None = None
    upload: Upload | None = None
    last_pull: int | None = None
    """The step of this store's latest pull. A plain undo passes over those of other pulls."""


class BlockPlace(NamedTuple):
    """Where a block is on the remote."""

    pack: str
    start: int
    length: int
    kind: int


class Location(NamedTuple):
    """Where an object is on the remote."""

    block: BlockPlace
    offset: int
    size: int


class RemoteTable:
    """A store's link to a remote, and its catalog."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def state(self) -> RemoteState:
        """Return the link and the unfinished upload, if there are any."""
        rows = self._database.query("SELECT state FROM remote")
        return unpack(rows[0][0], RemoteState) if rows else RemoteState()

    def update(self, **fields: object) -> None:
        """Set some fields of the `RemoteState`, durably."""
        with self._database.transaction(durable=True):
            state = msgspec.structs.replace(self.state(), **fields)
            self._database.execute("INSERT OR REPLACE INTO remote VALUES (1, ?)", (pack(state),))

    # The catalog

    def new_edition(self) -> int:
        """Return a number that no edition has had."""
        return self._database.execute("INSERT INTO remote_editions DEFAULT VALUES")

    def add_block(self, edition: int, place: BlockPlace, objects: Iterable[tuple[bytes, int, int]]) -> None:
        """Add a block, given the id, offset and size of each object in it."""
        with self._database.transaction():
            sql = "INSERT INTO remote_blocks (edition, pack, start, length, kind) VALUES (?, ?, ?, ?, ?)"
            number = self._database.execute(sql, (edition, *place))
            rows = ((id, number, offset, size) for id, offset, size in objects)
            self._database.execute_many("INSERT OR IGNORE INTO remote_objects VALUES (?, ?, ?, ?)", rows)

    def locate(self, ids: Collection[bytes]) -> dict[bytes, Location]:
        """Return where objects are, by the newest edition that has each. Those that none has are left out."""
        rows = list(self._select_objects("id, block, offset, size", ids, "edition"))
        places: dict[int, BlockPlace] = {}
        for batch in in_query_batches(list({row[1] for row in rows})):
            sql = f"""SELECT number, pack, start, length, kind
                FROM remote_blocks WHERE number IN ({placeholders(len(batch))})"""
            places |= {number: BlockPlace(*place) for number, *place in self._database.query(sql, batch)}
        # Another process may have dropped an edition between the two queries.
        return {
            id: Location(places[block], offset, size) for id, block, offset, size in rows if block in places
        }

    def holding(
        self, ids: Collection[bytes], editions: Collection[int], kinds: Collection[int]
    ) -> set[bytes]:
        """Return the ids that one of these editions has in a block of one of these kinds."""
        rows = self._select_objects("id, edition, kind", ids, "NULL")
        return {id for id, edition, kind in rows if edition in editions and kind in kinds}

    def unpublished_objects(self) -> list[tuple[bytes, Location]]:
        """Return the objects of the `UNPUBLISHED` blocks, in the order in which they are stored."""
        if not self._database.query("SELECT 1 FROM remote_blocks WHERE edition = ? LIMIT 1", (UNPUBLISHED,)):
            return []
        sql = """SELECT id, pack, start, length, kind, offset, size
            FROM remote_objects JOIN remote_blocks ON block = number WHERE edition = ? ORDER BY block, offset, size"""
        rows = self._database.query(sql, (UNPUBLISHED,))
        return [(row[0], Location(BlockPlace(*row[1:5]), *row[5:])) for row in rows]

    def drop_unpublished(self, pack_name: str | None = None) -> None:
        """Forget the `UNPUBLISHED` blocks of one pack, or of all."""
        self._drop_blocks("edition = ?1 AND pack = coalesce(?2, pack)", UNPUBLISHED, pack_name)

    def keep_editions(self, kept: int, merged: Iterable[int]) -> None:
        """Move the blocks of the `merged` editions into `kept`, and forget every other edition."""
        for edition in merged:
            self._database.execute("UPDATE remote_blocks SET edition = ? WHERE edition = ?", (kept, edition))
        self._drop_blocks("edition < ?1 OR edition > ?1", kept)
        self._database.execute("DELETE FROM remote_editions")

    # Projections of trees

    def projections(self, ids: list[bytes], *, is_encrypted: bool) -> dict[bytes, Entry]:
        """Return the entries that these trees were pushed as, for those that were pushed as other trees."""
        found: dict[bytes, Entry] = {}
        for batch in in_query_batches(ids):
            sql = f"SELECT id, entry FROM remote_trees WHERE encrypted = ? AND id IN ({placeholders(len(batch))})"
            found |= {
                id: unpack(text, Entry) for id, text in self._database.query(sql, (is_encrypted, *batch))
            }
        return found

    def add_projections(self, entries: Mapping[bytes, Entry], *, is_encrypted: bool) -> None:
        """Note the entries that some trees were pushed as."""
        rows = ((id, is_encrypted, pack(entry)) for id, entry in entries.items())
        self._database.execute_many("INSERT OR REPLACE INTO remote_trees VALUES (?, ?, ?)", rows)

    def forget_dropped_trees(self) -> None:
        """Forget the projections of the trees that compaction has deleted."""
        self._database.execute("DELETE FROM remote_trees WHERE id NOT IN (SELECT id FROM objects)")

    # Pages of history

    def pages(self, table: str, level: int, positions: range) -> dict[int, bytes]:
        """Return the ids that the link's manifest has at some positions of one level of a table."""
        sql = "SELECT position, id FROM remote_pages WHERE name = ? AND level = ? AND position >= ? AND position < ?"
        return dict(self._database.query(sql, (table, level, positions.start, positions.stop)))

    def set_pages(self, changes: Mapping[tuple[str, int, int], bytes | None], *, replace_all: bool) -> None:
        """Set the ids at some tables, levels and positions. None deletes one."""
        if replace_all:
            self._database.execute("DELETE FROM remote_pages")
        sql = "DELETE FROM remote_pages WHERE name = ? AND level = ? AND position = ?"
        self._database.execute_many(sql, changes)
        rows = ((*key, id) for key, id in changes.items() if id is not None)
        self._database.execute_many("INSERT INTO remote_pages VALUES (?, ?, ?, ?)", rows)

    def _select_objects(self, columns: str, ids: Collection[bytes], order: str) -> Iterator[Any]:
        for batch in in_query_batches(sorted(ids)):
            yield from self._database.query(
                f"SELECT {columns} FROM remote_objects CROSS JOIN remote_blocks ON block = number "
                f"WHERE id IN ({placeholders(len(batch))}) ORDER BY {order}",
                batch,
            )

    def _drop_blocks(self, condition: str, *parameters: object) -> None:
        numbers = f"SELECT number FROM remote_blocks WHERE {condition}"
        # Objects have no index by block, so the scan of them is spared when there is nothing to drop.
        if self._database.query(f"{numbers} LIMIT 1", parameters):
            with self._database.transaction():
                self._database.execute(f"DELETE FROM remote_objects WHERE block IN ({numbers})", parameters)
                self._database.execute(f"DELETE FROM remote_blocks WHERE {condition}", parameters)
