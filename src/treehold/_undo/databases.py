"""Keeping a SQLite database and its side files together in an undo or a restore.

SQLite applies whatever write-ahead log or journal lies beside a database. So an old database beside a new log is
corrupt, and the files must go back together or not at all.
"""

import contextlib
from collections.abc import Collection, Iterable

from treehold._disk.disk_cache import DiskCache
from treehold._errors import TreeholdError
from treehold._objects.entry import Delta, Entry, Kind, same_content
from treehold._results.skipped import Reason
from treehold._sqlite_files import HEADER, SHARED_MEMORY_SUFFIX, database_files, main_file
from treehold._undo.select_steps import Selection

_SMALLEST_PAGE = 512


def find_databases(disk: DiskCache, deltas: Iterable[Delta]) -> set[str]:
    """Return the SQLite databases that have side files, and that some deltas change a file of."""
    versions: dict[str, list[Entry]] = {}
    with_side_delta = set()
    for path, before, after in deltas:
        database = main_file(path)
        if database != path:
            with_side_delta.add(database)
            continue
        for entry in (before, after):
            if (
                entry is not None
                and entry.kind is Kind.FILE
                and entry.size
                and not entry.size % _SMALLEST_PAGE
            ):
                versions.setdefault(path, []).append(entry)

    databases = set()
    for path in versions.keys() | with_side_delta:
        with contextlib.suppress(TreeholdError):
            has_side_file = path in with_side_delta or any(map(disk.entry, database_files(path)[1:]))
            if has_side_file and _has_header(disk, path, versions.get(path, [])):
                databases.add(path)
    return databases


def with_whole_databases(paths: Collection[str], databases: Collection[str]) -> set[str]:
    """Return some paths, with all the files of each database that has one among them."""
    named = {main_file(path) for path in paths}.intersection(databases)
    return {*paths, *(path for database in named for path in database_files(database))}


def obstacles_to_undo(disk: DiskCache, selection: Selection, databases: Collection[str]) -> dict[str, Reason]:
    """Return the files of these databases that are in use, or that the steps left alone but have changed since."""
    obstacles = {}
    for database in databases:
        files = database_files(database)
        changed = set()
        tree_before = None
        for owners, body in zip(selection.owners, selection.bodies, strict=True):
            if paths := {delta.path for delta in body.deltas}.intersection(files):
                changed |= paths
                tree_before = owners[0].whole_before or owners[0].before
        assert tree_before is not None
        for path in files:
            if _is_in_use(disk, path):
                obstacles[path] = Reason.IN_USE
            elif path not in changed and not _is_as(disk, path, disk.trees.lookup(tree_before, path)):
                obstacles[path] = Reason.CHANGED_SINCE
    return obstacles


def databases_left(left: Collection[str], databases: Collection[str]) -> set[str]:
    """Return the databases that cannot be put back, because a file with their data is among those `left`."""
    return {main_file(path) for path in left if not path.endswith(SHARED_MEMORY_SUFFIX)}.intersection(
        databases
    )


def deltas_to_restore(disk: DiskCache, database: str, target: Entry) -> list[Delta] | None:
    """Return the deltas that give all of a database's files their state in `target`, or None if that cannot be."""
    if is_open(disk, database):
        return None
    deltas = []
    for path in database_files(database):
        wanted = disk.trees.lookup(target, path)
        if _is_as(disk, path, wanted):
            continue
        current = None if disk.entry(path) is None else disk.save_entry(path)
        if any(
            entry is not None and not (entry.kind is Kind.FILE and entry.id) for entry in (current, wanted)
        ):
            return None
        deltas.append(Delta(path, current, wanted))
    return deltas


def is_open(disk: DiskCache, database: str) -> bool:
    """Return whether a program has one of a database's files open for writing."""
    return any(_is_in_use(disk, path) for path in database_files(database))


def _has_header(disk: DiskCache, path: str, versions: list[Entry]) -> bool:
    """Return whether one of a file's saved versions, or else the file on the disk, is a SQLite database."""
    if any(
        entry.id and disk.trees.objects.read_range(entry.id, 0, len(HEADER)) == HEADER for entry in versions
    ):
        return True
    current = disk.entry(path)
    return current is not None and current.kind is Kind.FILE and disk.read_start(path, len(HEADER)) == HEADER


def _is_in_use(disk: DiskCache, path: str) -> bool:
    entry = disk.entry(path)
    return entry is not None and entry.kind is Kind.FILE and disk.is_being_written(path)


def _is_as(disk: DiskCache, path: str, expected: Entry | None) -> bool:
    """Return whether a file is as a tree has it, as far as SQLite is concerned."""
    if path.endswith(SHARED_MEMORY_SUFFIX):
        return True
    current = disk.entry(path)
    if current is None or not current.size:
        return expected is None or not expected.size
    if expected is None or current.size != expected.size:
        return False
    if expected.id:
        return same_content(disk.save_entry(path), expected)
    return disk.stats[path].mtime_ns == expected.modified
