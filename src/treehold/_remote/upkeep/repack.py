"""Writing a workspace's own packs again, without the objects that it no longer uses and in fewer files.

This deletes nothing. It publishes another manifest of the same revision, as a push would.
"""

from collections.abc import Container, Iterator, Mapping

import msgspec

from treehold._remote.files.connection import Connection, Name
from treehold._remote.files.format import NO_OBJECT, BlockKind, Index, Manifest, Pack, new_token
from treehold._remote.files.packs import PackReader, PackWriter, objects_of, pack_path, place_of, split_ids
from treehold._remote.upkeep.contents import Contents, locations_in
from treehold._store.tables.remote import Location

_MIN_USED_SHARE = 0.75
"""A pack is written again if less of it than this is in use."""
_SMALL_PACK_BYTES = 256 << 10
_MAX_SMALL_PACKS = 32
"""Each push leaves a pack, and each costs a clone a request. More small ones than this are joined."""


class Repack:
    """The plan for one workspace.

    The indexes that it shares with others, and those before them, stay as they are. They refer to nothing later, so
    they stay complete.
    """

    def __init__(
        self,
        reader: PackReader,
        manifest: Manifest,
        indexes: Mapping[str, Index],
        shared: Container[str],
    ) -> None:
        """Find out which packs are worth writing again.

        `indexes` has all those that the manifest leads to. `shared` names the indexes and packs that others use too.
        """
        self._reader = reader
        self._manifest = manifest
        order = list(_oldest_first(manifest.index, indexes))
        kept_count = max((number for number, name in enumerate(order, 1) if name in shared), default=0)
        self._kept_indexes = order[:kept_count]
        closed = locations_in(pack for name in self._kept_indexes for pack in indexes[name].packs)
        own = [*(pack for name in order[kept_count:] for pack in indexes[name].packs), *manifest.index.packs]
        own_locations = locations_in(own)
        used = Contents(reader, manifest, closed | own_locations, closed=closed).used
        self._locations = {id: place for id, place in own_locations.items() if id in used}

        self._own = [self._without_unused(pack) for pack in own]
        private = [pack for pack in self._own if pack.name not in shared]
        small = [pack for pack in private if pack.size < _SMALL_PACK_BYTES]
        self._replaced = {pack.name for pack in private if _used_bytes(pack) < _MIN_USED_SHARE * pack.size}
        if len(small) > _MAX_SMALL_PACKS:
            self._replaced |= {pack.name for pack in small}

    @property
    def is_worthwhile(self) -> bool:
        """Whether there is a pack to write again or to drop."""
        return bool(self._replaced)

    def publish(self, connection: Connection, target: Name) -> None:
        """Carry out the plan, or raise `OvertakenError` if somebody has pushed meanwhile."""
        moved = {id: place for id, place in self._locations.items() if place.block.pack in self._replaced}
        with PackWriter(connection) as writer:
            for id, data in self._reader.read(moved):
                kind = BlockKind(moved[id].block.kind)
                writer.add(id, data, kind, is_metadata=kind is not BlockKind.CONTENT)
        kept = [pack for pack in self._own if pack.name not in self._replaced and pack.blocks]
        index, index_paths = connection.extend_index(Index(self._kept_indexes), [*kept, *writer.packs])
        connection.publish(
            target,
            msgspec.structs.replace(self._manifest, index=index),
            msgspec.structs.replace(target.pointer, layout=new_token()),
            new_files=[*(pack_path(pack.name) for pack in writer.packs), *index_paths],
            source=None,
        )

    def _without_unused(self, pack: Pack) -> Pack:
        """Return a pack's listing without the unused objects. A tree that stayed listed could lose its children."""
        blocks = []
        for block in pack.blocks:
            place = place_of(pack, block)
            used = {
                id
                for id, offset, size in objects_of(block)
                if self._locations.get(id) == Location(place, offset, size)
            }
            if used:
                ids = b"".join(id if id in used else NO_OBJECT for id in split_ids(block.ids))
                blocks.append(msgspec.structs.replace(block, ids=ids))
        return Pack(pack.name, pack.size, blocks)


def _oldest_first(top: Index, indexes: Mapping[str, Index]) -> Iterator[str]:
    """Yield the names of the indexes that one leads to, each after those that it lists."""
    seen = set()
    stack = [(name, False) for name in reversed(top.indexes)]
    while stack:
        name, has_listed = stack.pop()
        if has_listed:
            yield name
        elif name not in seen:
            seen.add(name)
            stack.append((name, True))
            stack += [(earlier, False) for earlier in reversed(indexes[name].indexes)]


def _used_bytes(pack: Pack) -> float:
    """Return about how much of a pack its listed objects take."""
    shares = (
        (block.length, sum(size for _, _, size in objects_of(block)), sum(block.sizes))
        for block in pack.blocks
    )
    return sum(length * (used + 1) / (total + 1) for length, used, total in shares)
