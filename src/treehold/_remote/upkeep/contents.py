"""Finding which objects a manifest really uses, by reading its trees and its history from the remote."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from treehold._objects.blobs import object_id
from treehold._objects.entry import Entry, Kind
from treehold._objects.tree import decode_tree
from treehold._remote.files.backend import damage_error
from treehold._remote.files.format import MAX_METADATA_BYTES, BlockKind, Manifest, Pack
from treehold._remote.files.packs import PackReader, objects_of, place_of, split_ids
from treehold._remote.pages import Page, compare_pages, large_values, nothing_known, read_rows
from treehold._remote.rows import decode_state, kept_entries
from treehold._store.tables.remote import Location

_OBJECTS_PER_ROUND = 500


def locations_in(packs: Iterable[Pack]) -> dict[bytes, Location]:
    """Return where each object of some packs is. If one is both a file and a tree, it is found as the tree."""
    locations: dict[bytes, Location] = {}
    for pack in packs:
        for block in pack.blocks:
            place = place_of(pack, block)
            for id, offset, size in objects_of(block):
                if id not in locations or block.kind.is_tree:
                    locations[id] = Location(place, offset, size)
    return locations


class Contents:
    """A walk over all that one manifest refers to. It raises `CorruptStoreError` if something is not listed.

    Attributes:
        used: The ids of the objects that were reached, chunks included.
        chunk_lists: The chunks of those that are in chunks.
    """

    def __init__(
        self,
        reader: PackReader,
        manifest: Manifest,
        locations: Mapping[bytes, Location],
        *,
        closed: Mapping[bytes, Location] | None = None,
    ) -> None:
        """Walk a manifest. The trees in `closed` are not entered: all that is beneath them is there too."""
        self.used: set[bytes] = set()
        self.chunk_lists: dict[bytes, list[bytes]] = {}
        self._reader = reader
        self._locations = locations
        self._closed = closed or {}
        self._trees: set[bytes] = set()
        self._unread_trees: list[bytes] = []

        self._add_entries([decode_state(manifest.state).tree])
        places = compare_pages(manifest, self._read, nothing_known)
        pages = [(Page(table, at), id) for (table, level, at), id in places.items() if id and level == 0]
        for batch in _in_rounds(pages):
            contents = self._read([id for _, id in batch])
            values = self._read([value for page, id in batch for value in large_values(page, contents[id])])
            for page, id in batch:
                for row in read_rows(page, contents[id], values.__getitem__):
                    self._add_entries(kept_entries(page.table, row))
        while self._unread_trees:
            ids = self._unread_trees[-_OBJECTS_PER_ROUND:]
            del self._unread_trees[-_OBJECTS_PER_ROUND:]
            for id, data in self._read(ids).items():
                self._add_entries(decode_tree(id, data).entries.values())
        self._read_chunk_lists(list(self.used))

    def _add_entries(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.is_directory and entry.id and entry.id not in self._trees:
                self._trees.add(entry.id)
                place = self._closed.get(entry.id)
                if place is None or not BlockKind(place.block.kind).is_tree:
                    self._unread_trees.append(entry.id)
            elif entry.id and not entry.is_directory and BlockKind(self._use(entry.id).block.kind).is_tree:
                # The file has the very bytes of a tree. While that is listed, all beneath it must be too.
                self._add_entries([Entry(Kind.DIRECTORY, 0, id=entry.id)])

    def _use(self, id: bytes) -> Location:
        if id not in self._locations:
            raise damage_error(f"no index lists object {id.hex()[:16]}")
        self.used.add(id)
        return self._locations[id]

    def _read_chunk_lists(self, ids: Iterable[bytes]) -> None:
        places = {id: self._use(id) for id in ids if id not in self.chunk_lists}
        chunked = {id: place for id, place in places.items() if BlockKind(place.block.kind).is_chunked}
        for id, data in self._reader.read(chunked):
            self.chunk_lists[id] = split_ids(data)
            for chunk_id in self.chunk_lists[id]:
                if BlockKind(self._use(chunk_id).block.kind).is_chunked:
                    raise damage_error("a list of chunks names another list")

    def _read(self, ids: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the contents of trees or of pieces of history."""
        self._read_chunk_lists(ids)
        parts = {id: self.chunk_lists.get(id, [id]) for id in ids}
        for id, part_ids in parts.items():
            if sum(self._locations[part].size for part in part_ids) > MAX_METADATA_BYTES:
                raise damage_error(f"object {id.hex()[:16]} is too large for a listing or for history")
        data = dict(
            self._reader.read({part: self._locations[part] for each in parts.values() for part in each})
        )
        contents = {id: b"".join(data[part] for part in part_ids) for id, part_ids in parts.items()}
        for id in self.chunk_lists.keys() & contents.keys():
            if object_id(contents[id]) != id:
                raise damage_error(f"the chunks of object {id.hex()[:16]} do not match its name")
        return contents


def _in_rounds(pages: list[tuple[Page, bytes]]) -> Iterator[list[tuple[Page, bytes]]]:
    for start in range(0, len(pages), _OBJECTS_PER_ROUND):
        yield pages[start : start + _OBJECTS_PER_ROUND]
