"""Downloading objects into a store, and loading a remote's indexes into the store's catalog."""

import contextlib
from collections.abc import Callable, Collection, Iterable

from treehold._disk.progress import ProgressMeter
from treehold._errors import TreeholdError
from treehold._objects.blobs import Objects
from treehold._objects.entry import Entry
from treehold._objects.tree import Trees
from treehold._remote.arrivals import Arrivals, ContentHandler
from treehold._remote.files.backend import MissingFileError, damage_error
from treehold._remote.files.connection import Connection
from treehold._remote.files.format import BlockKind, Index, Pack
from treehold._remote.files.packs import PackReader, ReadBlock, objects_of, place_of, split_ids, walk_indexes
from treehold._store.database import Database
from treehold._store.tables.objects import ObjectTable
from treehold._store.tables.remote import Location, RemoteTable


class Fetcher:
    """Brings objects from a remote into one store, checking each against its id.

    Attributes:
        objects: The store's objects, without any fetching of those that are missing.
    """

    def __init__(self, database: Database, connection: Connection) -> None:
        self.connection = connection
        self._database = database
        self._storage = ObjectTable(database)
        self.objects = Objects(self._storage)
        self._table = RemoteTable(database)
        self._reader = PackReader(connection)
        self._followed_manifest: str | None = None

    def load_catalog(self, index: Index, *, known: Index | None = None) -> int:
        """Add a manifest's packs to the catalog as a new edition, apart from those of `known`. Return its number."""
        known = known or Index()
        known_packs = {pack.name for pack in known.packs}
        edition = self._table.new_edition()
        for _, part in walk_indexes(self.connection.read_index, index, without=known.indexes):
            with self._database.transaction():
                for pack in part.packs:
                    if pack.name not in known_packs:
                        add_to_catalog(self._table, edition, pack)
        return edition

    def fetch(
        self,
        ids: Iterable[bytes],
        meter: ProgressMeter | None = None,
        on_content: ContentHandler | None = None,
    ) -> None:
        """Store those of some objects that the store lacks. `on_content` gets each of those, in any thread."""
        wanted = list(dict.fromkeys(ids))
        meter = meter or ProgressMeter(None, "")
        missing = self._missing(wanted)
        meter.advance(len(wanted) - len(missing))
        if not missing:
            return
        whole = self._locate(missing)
        chunked = {id: place for id, place in whole.items() if BlockKind(place.block.kind).is_chunked}
        chunk_lists = {id: split_ids(data) for id, data in self._reader.read(chunked)}
        for id in chunked:
            del whole[id]
        chunks = self._locate(self._missing(list({id for parts in chunk_lists.values() for id in parts})))
        if any(BlockKind(place.block.kind).is_chunked for place in chunks.values()):
            raise damage_error("a list of chunks names another list")

        def pass_on(block: ReadBlock) -> None:
            if on_content is not None:
                on_content({id: (data,) for id, data in block.objects.items() if id in whole})

        arrivals = Arrivals(self._storage, chunk_lists, chunks.keys(), on_content)
        try:
            meter.advance(arrivals.join_ready())
            with contextlib.closing(self._reader.read_blocks(whole | chunks, pass_on)) as blocks:
                for block in blocks:
                    arrivals.add(block)
                    meter.advance(sum(id in whole for id in block.objects) + arrivals.join_ready())
        except TreeholdError:
            with contextlib.suppress(TreeholdError):  # What has arrived need not be downloaded again.
                arrivals.flush()
            raise
        arrivals.flush()

    def fetch_or_follow(self, fetch: Callable[[], object], name: str) -> None:
        """Call `fetch`. If garbage collection has replaced a pack, learn a name's present packs and call it again."""
        try:
            fetch()
        except MissingFileError:
            found = self.connection.read_name(name)
            if not found.exists:
                self.connection.current_config()  # The whole remote may be away, which is no loss.
                raise
            if found.pointer.manifest == self._followed_manifest:
                raise
            self.load_catalog(self.connection.read_manifest(found.pointer.manifest).index)
            self._followed_manifest = found.pointer.manifest
            fetch()

    def fetch_trees(self, trees: Trees, tops: Iterable[Entry]) -> list[bytes]:
        """Store every tree at or beneath some entries, and return the ids of the files and links in them."""
        file_ids = []
        seen: set[bytes] = set()
        level = [list(tops)]
        while level:
            directories = []
            for entries in level:
                for entry in entries:
                    if not entry.is_directory:
                        file_ids.append(entry.id)
                    elif entry.id and entry.id not in seen:
                        seen.add(entry.id)
                        directories.append(entry.id)
            self.fetch(directories)
            level = [list(trees.read(id).entries.values()) for id in directories]
        return [id for id in file_ids if id]

    def _missing(self, ids: list[bytes]) -> list[bytes]:
        present = self.objects.present(ids)
        return [id for id in ids if id not in present]

    def _locate(self, ids: Collection[bytes]) -> dict[bytes, Location]:
        locations = self._table.locate(ids)
        for id in ids:
            if id not in locations:
                raise damage_error(f"no index lists object {id.hex()[:16]}")
        return locations


def add_to_catalog(table: RemoteTable, edition: int, pack: Pack) -> None:
    """Add a pack's blocks to an edition of the catalog."""
    for block in pack.blocks:
        table.add_block(edition, place_of(pack, block), objects_of(block))
