"""Finding damage on a remote, and saying which workspaces it affects."""

import functools

from blake3 import blake3

from treehold._disk.progress import ProgressHandler, ProgressMeter
from treehold._errors import CorruptStoreError
from treehold._remote.files.backend import damage_error
from treehold._remote.files.connection import Connection, Name
from treehold._remote.files.packs import CACHED_INDEXES, PackReader, walk_indexes
from treehold._remote.results import RemoteVerification
from treehold._remote.upkeep.contents import Contents, locations_in
from treehold._store.tables.remote import Location

_CHUNKS_PER_ROUND = 200


def verify(connection: Connection, name: str | None, progress: ProgressHandler | None) -> RemoteVerification:
    """Read every object of one workspace or of all, and check that nothing they refer to is missing."""
    names = connection.names() if name is None else [connection.existing_name(name).name]
    verifier = _Verifier(connection, ProgressMeter(progress, "verifying"))
    found = {each: verifier.problems_of(each) for each in names}
    verifier.meter.finish()
    checked = {each: problems for each, problems in found.items() if problems is not None}
    return RemoteVerification(
        names=tuple(checked),
        objects=verifier.object_count,
        damaged=tuple(each for each, problems in checked.items() if problems),
        problems=tuple(dict.fromkeys(problem for problems in checked.values() for problem in problems)),
    )


class _Verifier:
    """Checks workspaces one after another. What they share is read once."""

    def __init__(self, connection: Connection, meter: ProgressMeter) -> None:
        self.meter = meter
        self.object_count = 0
        self._connection = connection
        self._reader = PackReader(connection)
        self._read_index = functools.lru_cache(CACHED_INDEXES)(connection.read_index)
        self._read_objects: set[Location] = set()
        self._pack_problems: dict[str, str] = {}
        self._joined: set[tuple[bytes, Location]] = set()

    def problems_of(self, name: str) -> list[str] | None:
        """Return what is wrong with a workspace, or None if the name has been deleted."""
        try:
            found = self._connection.read_name(name)
            while found.exists:
                problems = self._check(found)
                # Garbage collection may have deleted the files of a manifest that has just been replaced.
                checked = found
                if problems:
                    found = self._connection.read_name(name)
                if found.pointer.manifest == checked.pointer.manifest:
                    return problems
        except CorruptStoreError as error:
            return [error.message]
        return None

    def _check(self, found: Name) -> list[str]:
        problems = []
        try:
            manifest = self._connection.read_manifest(found.pointer.manifest)
            packs = [
                pack for _, index in walk_indexes(self._read_index, manifest.index) for pack in index.packs
            ]
            for pack in packs:
                self._check_objects(pack.name, locations_in([pack]))
            problems += [self._pack_problems[pack.name] for pack in packs if pack.name in self._pack_problems]
            locations = locations_in(packs)
            for id, chunk_ids in Contents(self._reader, manifest, locations).chunk_lists.items():
                self._check_chunks(id, chunk_ids, locations)
        except CorruptStoreError as error:
            problems.append(error.message)
        return problems

    def _check_objects(self, pack: str, locations: dict[bytes, Location]) -> None:
        unread = {id: place for id, place in locations.items() if place not in self._read_objects}
        self._read_objects.update(unread.values())
        try:
            for _ in self._reader.read(unread):
                self.object_count += 1
                self.meter.advance()
        except CorruptStoreError as error:
            self._pack_problems[pack] = error.message

    def _check_chunks(self, id: bytes, chunk_ids: list[bytes], locations: dict[bytes, Location]) -> None:
        if (id, locations[id]) in self._joined:
            return
        hasher = blake3()
        for start in range(0, len(chunk_ids), _CHUNKS_PER_ROUND):
            batch = chunk_ids[start : start + _CHUNKS_PER_ROUND]
            chunks = dict(self._reader.read({chunk_id: locations[chunk_id] for chunk_id in batch}))
            for chunk_id in batch:
                hasher.update(chunks[chunk_id])
        if hasher.digest() != id:
            raise damage_error(f"the chunks of object {id.hex()[:16]} do not match its name")
        self._joined.add((id, locations[id]))
