"""Deleting the files of a remote that no workspace uses, safely beside pushes and other collections, with no lock.

The order of these steps is what makes it safe. docs/design/remote-format.md gives the argument.

1. List the files that are older than the cutoff. Only those can be deleted.
2. Raise the epoch in the config, which a push reads after it has written its manifest.
3. Read every pointer. Then list the manifests: one that is ahead of its pointer belongs to a push that is under way.
4. Mark all that the pointers' manifests and those others lead to.
5. Check that no later collection has begun, and delete what is not marked.
"""

import contextlib
import functools
import time
from collections import Counter
from typing import NamedTuple

import msgspec

from treehold._disk.progress import ProgressHandler, ProgressMeter
from treehold._errors import CorruptStoreError
from treehold._remote.files.backend import ListedFile, MissingFileError
from treehold._remote.files.connection import Connection, Name, OvertakenError, retry_if_overtaken
from treehold._remote.files.format import (
    CONFIG,
    INDEXES,
    MANIFEST_PATTERN,
    MANIFESTS,
    PACKS,
    TEMPORARY,
    TOKEN_PATTERN,
    Index,
)
from treehold._remote.files.packs import CACHED_INDEXES, PackReader, pack_path, walk_indexes
from treehold._remote.files.transfers import in_parallel
from treehold._remote.results import RemoteCompaction
from treehold._remote.upkeep.repack import Repack

_OTHER_COLLECTIONS = "other garbage collections keep starting on the remote."


class _Marker:
    """Finds the files that manifests lead to. Each index is read once, however many manifests share it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._listed_by: dict[str, list[str]] = {}

    def files_of(self, manifest_path: str) -> set[str]:
        """Return the path of a manifest, and those of all its indexes and packs."""
        top = self._connection.read_manifest(manifest_path).index
        files = {manifest_path}
        pending = _paths_in(top)
        while pending:
            path = pending.pop()
            if path in files:
                continue
            files.add(path)
            directory, _, name = path.partition("/")
            if directory == INDEXES:
                if path not in self._listed_by:
                    self._listed_by[path] = _paths_in(self._connection.read_index(name))
                pending += self._listed_by[path]
        return files


class _Unpublished(NamedTuple):
    """A manifest that is ahead of its name's pointer."""

    file: ListedFile
    name: Name


def collect_garbage(
    connection: Connection, grace_seconds: float, progress: ProgressHandler | None, *, dry_run: bool
) -> RemoteCompaction:
    """Repack the workspaces that gain by it, and delete the unused files that are older than the grace period."""
    if not dry_run:
        connection.backend.check_conditional_writes()
    marker = _Marker(connection)
    repacked = _repack_all(connection, marker, dry_run=dry_run)
    garbage = retry_if_overtaken(lambda: _find_garbage(connection, marker, grace_seconds, dry_run=dry_run))
    if not dry_run:
        meter = ProgressMeter(progress, "deleting", len(garbage))
        for _ in in_parallel(connection.backend.delete, [file.path for file in garbage]):
            meter.advance()
        meter.finish()
    return RemoteCompaction(len(garbage), sum(file.size for file in garbage), tuple(repacked))


def _find_garbage(
    connection: Connection, marker: _Marker, grace_seconds: float, *, dry_run: bool
) -> list[ListedFile]:
    backend = connection.backend
    cutoff = max(time.time() - grace_seconds, 0)
    candidates = [
        file
        for directory in (PACKS, INDEXES, MANIFESTS, TEMPORARY)
        for file in backend.list(directory)
        if file.modified < cutoff and _is_ours(file.path)
    ]
    epoch = None if dry_run else _raise_epoch(connection, cutoff)

    names, unpublished = _read_pointers(connection)
    stalled = {each.name for each in unpublished if each.file.modified < cutoff}
    if stalled and not dry_run:
        for name in stalled:
            # The push seems to have died. If it has not, it finds the pointer changed, and starts again.
            with contextlib.suppress(OvertakenError):
                connection.move_pointer(name, name.pointer)
        names, unpublished = _read_pointers(connection)

    used: set[str] = set()
    current = [found.pointer.manifest for found in names.values() if found.pointer.manifest is not None]
    for files in in_parallel(marker.files_of, current):
        used |= files
    for each in unpublished:
        # If a file is missing, an earlier collection has deleted it, and the push will notice.
        with contextlib.suppress(MissingFileError):
            used |= marker.files_of(each.file.path)

    if epoch is not None and connection.current_config()[0].epoch != epoch:
        raise OvertakenError(_OTHER_COLLECTIONS)
    return [file for file in candidates if file.path not in used]


def _raise_epoch(connection: Connection, cutoff: float) -> int:
    config, version = connection.current_config()
    raised = msgspec.structs.replace(config, epoch=config.epoch + 1, cutoff=max(config.cutoff, cutoff))
    if not connection.backend.write_if(CONFIG, msgspec.json.encode(raised), version):
        raise OvertakenError(_OTHER_COLLECTIONS)
    return raised.epoch


def _read_pointers(connection: Connection) -> tuple[dict[str, Name], list[_Unpublished]]:
    """Read every pointer, and then find the manifests that are ahead of theirs. That order matters."""
    names = {found.name: found for found in in_parallel(connection.read_name, connection.names())}
    unpublished = []
    for file in connection.backend.list(MANIFESTS):
        match = MANIFEST_PATTERN.fullmatch(file.path)
        if match is not None:
            name = names.get(match["name"]) or Name.unused(match["name"])
            if int(match["generation"]) > name.pointer.generation:
                unpublished.append(_Unpublished(file, name))
    return names, unpublished


def _repack_all(connection: Connection, marker: _Marker, *, dry_run: bool) -> list[str]:
    """Repack each workspace that gains by it, and return their names. One that changes meanwhile is passed over."""

    def files_of(found: Name) -> set[str]:
        with contextlib.suppress(MissingFileError):
            return marker.files_of(found.pointer.manifest or "")
        return set()

    names = [found for found in in_parallel(connection.read_name, connection.names()) if found.exists]
    uses: Counter[str] = Counter()
    for files in in_parallel(files_of, names):
        uses.update(files)
    # Packs and indexes have random names, so one set serves for both.
    shared = {path.partition("/")[2] for path, count in uses.items() if count > 1}

    reader = PackReader(connection)
    read_index = functools.lru_cache(CACHED_INDEXES)(connection.read_index)
    repacked = []
    for found in names:
        # A damaged workspace keeps all that it has. `verify` reports it.
        with contextlib.suppress(OvertakenError, CorruptStoreError):
            if all(uses[path] > 1 for path in files_of(found) if path.startswith(PACKS)):
                continue
            manifest = connection.read_manifest(found.pointer.manifest)
            indexes = {
                name: index for name, index in walk_indexes(read_index, manifest.index) if name is not None
            }
            plan = Repack(reader, manifest, indexes, shared)
            if plan.is_worthwhile:
                if not dry_run:
                    plan.publish(connection, found)
                repacked.append(found.name)
    return repacked


def _paths_in(index: Index) -> list[str]:
    return [*(f"{INDEXES}/{name}" for name in index.indexes), *(pack_path(pack.name) for pack in index.packs)]


def _is_ours(path: str) -> bool:
    """Return whether treehold wrote a file. The remote's directory may hold other things too."""
    if path.startswith(MANIFESTS):
        return MANIFEST_PATTERN.fullmatch(path) is not None
    return TOKEN_PATTERN.fullmatch(path.partition("/")[2]) is not None
