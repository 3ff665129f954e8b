"""Removing a batch's temporary files without losing anything that is not ours."""

import contextlib
import os
from stat import S_IMODE, S_ISDIR

from treehold._disk.disk_cache import save_everything
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.diff import flatten
from treehold._objects.entry import Entry
from treehold._objects.tree import TreeBuilder, Trees
from treehold._paths.names import join, parent, relocate, split
from treehold._posix.filesystem import LocalFileSystem
from treehold._store.store import Store
from treehold._store.tables.journal import Batch, Op
from treehold._writer.inspector import Inspector
from treehold._writer.order import OWNER_ALL


def prune(
    filesystem: FileSystem, trees: Trees, inspector: Inspector, path: str, expected: Entry | None
) -> list[str]:
    """Remove what is as expected at and beneath `path`. Returns the rest. With None, all is removed."""
    left: list[str] = []
    directories: list[str] = []
    stack = [(path, expected)]
    while stack:
        path, entry = stack.pop()
        found = inspector.stat(path)
        if found is None:
            continue
        if S_ISDIR(found.mode) and (entry is None or entry.is_directory):
            directories.append(path)
            children = None if entry is None else trees.read(entry.id).entries
            for name in _opened(filesystem, path, found):
                if children is None or name in children:
                    stack.append((join(path, name), None if children is None else children[name]))
                else:
                    left.append(join(path, name))
        elif entry is None or inspector.holds(path, entry):
            filesystem.remove(path)
        else:
            left.append(path)
    for directory in reversed(directories):
        if not filesystem.scan(directory):
            filesystem.remove(directory)
        elif left:
            filesystem.sync(directory)
    return left


def remove_all(filesystem: FileSystem, path: str) -> None:
    """Whatever is there, however deep or read-only. No link is followed."""
    directories, waiting = [], [(path, stat_or_none(filesystem, path))]
    while waiting:
        path, found = waiting.pop()
        if found is not None and S_ISDIR(found.mode):
            directories.append(path)
            waiting += [(join(path, name), each) for name, each in _opened(filesystem, path, found).items()]
        elif found is not None:
            with contextlib.suppress(FileNotFoundError):
                filesystem.remove(path)
    for directory in reversed(directories):
        filesystem.remove(directory)


def remove_on_host(path: str) -> None:
    directory, name = os.path.split(path)
    remove_all(LocalFileSystem(directory), name)


def _opened(filesystem: FileSystem, directory: str, found: Stat) -> dict[str, Stat]:
    if found.mode & OWNER_ALL != OWNER_ALL:
        filesystem.chmod(directory, S_IMODE(found.mode) | OWNER_ALL)
    return filesystem.scan(directory)


class BatchCleanup:
    def __init__(self, filesystem: FileSystem, trees: Trees, inspector: Inspector, batch: Batch) -> None:
        self._filesystem = filesystem
        self._trees = trees
        self._inspector = inspector
        self._batch = batch

    def sweep(self, *, has_displaced: bool) -> dict[str, str]:
        """Remove what is ours or is in the store. Returns the path that each remaining temporary came from."""
        foreign_files = {}
        for action in self._batch.actions:
            if action.op is Op.MOVE or not action.temporary:
                continue
            names = [action.temporary, *([action.displaced] if action.op is Op.REPLACE else [])]
            for temporary in filter(self._inspector.stat, names):
                if not has_displaced or action.op is Op.CREATE:
                    self._prune(temporary, None)
                elif action.op is not Op.DETACH and self._prune(temporary, action.before) and action.after:
                    self._prune(temporary, action.after)
                if self._inspector.stat(temporary):
                    foreign_files[temporary] = action.path
        return foreign_files

    def save(self, store: Store, trees: TreeBuilder, foreign_files: dict[str, str]) -> dict[str, Entry]:
        """Store what the strangers hold, by the paths that they came from."""
        rescued: dict[str, Entry] = {}
        for temporary, path in foreign_files.items():
            found = self._inspector.stat(temporary)
            entry = save_everything(self._filesystem, store, trees, temporary, found) if found else None
            if entry is not None:
                entries = dict(flatten(trees, entry, temporary))
                if all(each.is_saved for each in entries.values()):
                    rescued |= {relocate(inner, temporary, path): each for inner, each in entries.items()}
                    continue
                # It cannot be stored, so it stays, under a name that people will see.
                visible = f"{split(path)[1][:60]}.treehold-rescued-{temporary.rpartition('-')[2][:-4]}"
                with contextlib.suppress(FileNotFoundError):
                    self._filesystem.rename(temporary, join(parent(temporary), f"{visible}-{self._batch.id}"))
        return rescued

    def finish(self, foreign_files: dict[str, str]) -> None:
        """The strangers must have been saved."""
        for temporary in foreign_files:
            self._prune(temporary, None)

    def _prune(self, temporary: str, expected: Entry | None) -> list[str]:
        return prune(self._filesystem, self._trees, self._inspector, temporary, expected)
