"""Downloading objects into a store, and loading a remote's indexes into the store's catalog."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from treehold._disk.progress import ProgressMeter
from treehold._errors import CorruptStoreError, DiskFullError, TreeholdError, UnavailableError
from treehold._objects.blobs import Objects
from treehold._objects.buffer import WriteBuffer
from treehold._objects.entry import Entry
from treehold._objects.tree import Trees
from treehold._remote.files.backend import MissingFileError, damage_error
from treehold._remote.files.connection import Connection
from treehold._remote.files.format import BlockKind, Index, Pack
from treehold._remote.files.packs import PackReader, objects_of, place_of, split_ids, walk_indexes
from treehold._store.database import Database
from treehold._store.tables.objects import ObjectTable
from treehold._store.tables.remote import Location, RemoteTable

_IDS_PER_ROUND = 20_000
_MAX_HELD_BYTES = 32 << 20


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

    def fetch(self, ids: Iterable[bytes], meter: ProgressMeter | None = None) -> None:
        """Store those of some objects that the store lacks."""
        wanted = list(dict.fromkeys(ids))
        meter = meter or ProgressMeter(None, "")
        for start in range(0, len(wanted), _IDS_PER_ROUND):
            batch = wanted[start : start + _IDS_PER_ROUND]
            missing = self._missing(batch)
            meter.advance(len(batch) - len(missing))
            if missing:
                self._fetch_missing(missing, meter)

    def fetch_or_follow(self, fetch: Callable[[], object], name: str) -> None:
        """Call `fetch`. If garbage collection has replaced a pack, learn a name's present packs and call it again."""
        try:
            fetch()
        except MissingFileError:
            found = self.connection.read_name(name)
            if not found.exists:
                raise
            self.load_catalog(self.connection.read_manifest(found.pointer.manifest).index)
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

    def _fetch_missing(self, ids: list[bytes], meter: ProgressMeter) -> None:
        locations = self._locate(ids)
        chunked = {id: place for id, place in locations.items() if BlockKind(place.block.kind).is_chunked}
        chunk_lists = {id: split_ids(data) for id, data in self._reader.read(chunked)}
        whole = {id: place for id, place in locations.items() if id not in chunked}
        chunks = self._locate(self._missing(list({id for parts in chunk_lists.values() for id in parts})))
        if any(BlockKind(place.block.kind).is_chunked for place in chunks.values()):
            raise damage_error("a list of chunks names another list")

        buffer = WriteBuffer(self._storage)
        try:
            assembler = _Assembler(buffer, chunk_lists, chunks.keys())
            meter.advance(assembler.join_ready())
            for id, data in self._reader.read(whole | chunks):
                if id in whole:
                    buffer.add(data)
                    meter.advance()
                if id in chunks:
                    assembler.add(id, data)
                    meter.advance(assembler.join_ready())
            buffer.flush()
        except TreeholdError:
            with contextlib.suppress(TreeholdError):  # What has arrived need not be downloaded again.
                buffer.flush()
            raise
        finally:
            buffer.abandon()


class _Assembler:
    """Joins chunks into their objects as they arrive. Chunks wait in memory, or in the store if there are many."""

    def __init__(
        self, buffer: WriteBuffer, chunk_lists: Mapping[bytes, list[bytes]], expected: Collection[bytes]
    ) -> None:
        self._buffer = buffer
        self._chunk_lists = chunk_lists
        self._held: dict[bytes, bytes] = {}
        self._held_bytes = 0
        self._owners: dict[bytes, list[bytes]] = {}
        self._uses: Counter[bytes] = Counter()
        self._awaited: Counter[bytes] = Counter()
        for id, chunk_ids in chunk_lists.items():
            for chunk_id in set(chunk_ids):
                self._uses[chunk_id] += 1
                if chunk_id in expected:
                    self._owners.setdefault(chunk_id, []).append(id)
                    self._awaited[id] += 1
        self._ready = [id for id in chunk_lists if not self._awaited[id]]

    def add(self, chunk_id: bytes, data: bytes) -> None:
        """Take one of the expected chunks."""
        if self._held_bytes > _MAX_HELD_BYTES:
            for held in self._held.values():
                self._buffer.add(held)
            self._held = {}
            self._held_bytes = 0
        self._held[chunk_id] = data
        self._held_bytes += len(data)
        for id in self._owners[chunk_id]:
            self._awaited[id] -= 1
            if not self._awaited[id]:
                self._ready.append(id)

    def join_ready(self) -> int:
        """Add to the buffer each object whose chunks have all arrived, and return how many there were."""
        count = len(self._ready)
        while self._ready:
            id = self._ready.pop()
            chunk_ids = self._chunk_lists[id]
            pieces = (self._held.get(chunk_id) or self._buffer.read(chunk_id) for chunk_id in chunk_ids)
            if self._buffer.add_chunks(pieces)[0] != id:
                raise damage_error(f"the chunks of object {id.hex()[:16]} do not match its name")
            for chunk_id in set(chunk_ids):
                self._uses[chunk_id] -= 1
                if not self._uses[chunk_id]:
                    self._held_bytes -= len(self._held.pop(chunk_id, b""))
        return count


def add_to_catalog(table: RemoteTable, edition: int, pack: Pack) -> None:
    """Add a pack's blocks to an edition of the catalog."""
    for block in pack.blocks:
        table.add_block(edition, place_of(pack, block), objects_of(block))


@contextlib.contextmanager
def fetching_old_content(url: str) -> Iterator[None]:
    """Say in an error why the remote was needed. A denial or a missing remote must not seem to be about a path."""
    try:
        yield
    except MissingFileError as error:
        raise CorruptStoreError(
            f"this needs old content that was left on {url}, and it is no longer there.",
            hint="The files in the tree are not affected. `treehold compact` can drop the history that needs it.",
        ) from error
    except (CorruptStoreError, DiskFullError):
        raise
    except TreeholdError as error:
        raise UnavailableError(
            f"this needs old content that is still on the remote, and {error.message}", hint=error.hint
        ) from error
