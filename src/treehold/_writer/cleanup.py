"""Removing a batch's temporary files without losing anything that is not ours.

This is where the writer destroys data. A temporary name can hold an old file that the batch displaced, and
another program can still write to that file through a handle that it had open. So a displaced file is deleted
only if it matches what the store has. Any other is a *foreign file*, and is saved in the store first.
"""

import contextlib
import errno
import os
from stat import S_IMODE, S_ISDIR

from treehold._disk.disk_cache import save_everything
from treehold._fs.capabilities import working_in
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.diff import flatten
from treehold._objects.entry import Entry
from treehold._objects.tree import TreeBuilder, Trees
from treehold._paths.names import join, parent, relocate, split
from treehold._posix.filesystem import LocalFileSystem
from treehold._store.store import Store
from treehold._store.tables.journal import Action, Batch, Op
from treehold._writer.inspector import Inspector
from treehold._writer.order import OWNER_ALL, action_number

_NOT_EMPTY_ERRNOS = (errno.ENOTEMPTY, errno.EEXIST)
_MAX_RESCUED_STEM = 60
"""How much of a file's name goes into its rescue name, which must fit the disk's limit with its suffix."""


class BatchCleanup:
    """Removes the temporary files of a batch that has been committed or rolled back, or was never applied.

    Call `remove_known_files`, then `save_foreign_files` on what that returns, and then `remove_foreign_files`.
    """

    def __init__(self, filesystem: FileSystem, trees: Trees, inspector: Inspector, batch: Batch) -> None:
        self._filesystem = filesystem
        self._trees = trees
        self._inspector = inspector
        self._batch = batch

    def remove_known_files(self, *, may_hold_old_content: bool) -> dict[str, str]:
        """Delete the temporary files that we made, and those whose content is in the store.

        Args:
            may_hold_old_content: Whether any action can have happened. If not, all the temporary files are ours.

        Returns:
            The foreign files: each temporary name that is left, with the path that it came from.
        """
        foreign_files = {}
        for action in self._batch.actions:
            for temporary in temporary_names(action):
                if self._inspector.stat(temporary) is None:
                    continue
                is_marker = action.in_place or (action.detour and temporary == action.marker)
                if not may_hold_old_content or action.op is Op.CREATE or is_marker:
                    self._remove_all(temporary)
                elif action.op not in (Op.DETACH, Op.MOVE):  # What is moved need not be in the store.
                    self._remove_old_or_new(temporary, action)
                if self._inspector.stat(temporary) is not None:
                    foreign_files[temporary] = action.source if action.op is Op.MOVE else action.path
        return foreign_files

    def save_foreign_files(
        self, store: Store, trees: TreeBuilder, foreign_files: dict[str, str]
    ) -> dict[str, Entry]:
        """Add the foreign files to the write buffer of `trees`, and return their entries by their original paths.

        One that cannot be saved whole stays on the disk, and is renamed so that people will notice it.
        """
        rescued: dict[str, Entry] = {}
        for temporary, original_path in foreign_files.items():
            found = self._inspector.stat(temporary)
            if found is None:
                continue
            top = save_everything(self._filesystem, store, trees, temporary, found)
            if top is None:
                continue
            entries = dict(flatten(trees, top, temporary))
            if all(entry.is_saved for entry in entries.values()):
                for path, entry in entries.items():
                    rescued[relocate(path, temporary, original_path)] = entry
            else:
                self._give_visible_name(temporary, original_path)
        return rescued

    def remove_foreign_files(self, foreign_files: dict[str, str]) -> None:
        """Delete the foreign files. What `save_foreign_files` returned must be durable first, or they are lost."""
        for temporary in foreign_files:
            self._remove_all(temporary)

    def _remove_old_or_new(self, temporary: str, action: Action) -> None:
        """Delete what matches the action's old entry or, as after a rollback, its new one."""
        assert action.before is not None
        left = remove_matching(self._filesystem, self._trees, self._inspector, temporary, action.before)
        if left and action.after is not None:
            remove_matching(self._filesystem, self._trees, self._inspector, temporary, action.after)

    def _remove_all(self, temporary: str) -> None:
        """Delete a temporary file or directory. If another program adds to it meanwhile, that is left there."""
        try:
            remove_all(self._filesystem, temporary)
        except OSError as error:
            if error.errno not in _NOT_EMPTY_ERRNOS:
                raise

    def _give_visible_name(self, temporary: str, original_path: str) -> None:
        _, original_name = split(original_path)
        stem = original_name[:_MAX_RESCUED_STEM]
        name = f"{stem}.treehold-rescued-{action_number(temporary)}-{self._batch.id}"
        with contextlib.suppress(FileNotFoundError):
            self._filesystem.rename(temporary, join(parent(temporary), name))


def temporary_names(action: Action) -> list[str]:
    """Return the temporary names that an action owns. Those of a `MOVE` belong to its `DETACH`, if it has one."""
    if action.op is Op.MOVE and action.temporary:
        return []
    if action.detour:
        return [action.detour, action.marker]
    if not action.temporary:
        return []
    if action.op is Op.REPLACE:
        return [action.temporary, action.displaced]
    return [action.temporary]


def remove_matching(
    filesystem: FileSystem, trees: Trees, inspector: Inspector, path: str, expected: Entry
) -> list[str]:
    """Delete whatever at and beneath `path` matches `expected`, and return the paths that do not.

    A directory is deleted only if that leaves it empty.
    """
    left: list[str] = []
    directories: list[str] = []

    def remove_file(path: str, expected: Entry | None) -> None:
        if inspector.matches(path, expected):
            filesystem.remove(path)
        elif inspector.stat(path) is not None:
            left.append(path)

    stack = [(path, expected)]
    while stack:
        path, expected = stack.pop()
        if not expected.is_directory:
            remove_file(path, expected)
            continue
        found = inspector.stat(path)
        if found is None:
            continue
        if not S_ISDIR(found.mode):
            left.append(path)
            continue
        directories.append(path)
        children = trees.read(expected.id).entries
        with working_in(filesystem, path):
            for name in _make_writable_and_list(filesystem, path, found):
                child = children.get(name)
                if child is not None and child.is_directory:
                    stack.append((join(path, name), child))
                else:
                    remove_file(join(path, name), child)
    for directory in reversed(directories):
        if not filesystem.scan(directory):
            filesystem.remove(directory)
        elif left:
            # It stays, so a loss of power could otherwise bring back what was deleted from it.
            filesystem.sync(directory)
    return left


def remove_all(filesystem: FileSystem, path: str) -> None:
    """Delete whatever is at a path, however deep or read-only it is. No link is followed."""
    top = stat_or_none(filesystem, path)
    if top is None:
        return
    directories = []
    stack = [(path, top)]
    while stack:
        path, found = stack.pop()
        if S_ISDIR(found.mode):
            directories.append(path)
            children = _make_writable_and_list(filesystem, path, found)
            stack += [(join(path, name), child) for name, child in children.items()]
        else:
            with contextlib.suppress(FileNotFoundError):
                filesystem.remove(path)
    for directory in reversed(directories):
        filesystem.remove(directory)


def remove_on_host(path: str) -> None:
    """Delete whatever is at an absolute path of this machine, as `remove_all` does."""
    directory, name = os.path.split(path)
    remove_all(LocalFileSystem(directory), name)


def _make_writable_and_list(filesystem: FileSystem, directory: str, found: Stat) -> dict[str, Stat]:
    if found.mode & OWNER_ALL != OWNER_ALL:
        filesystem.chmod(directory, S_IMODE(found.mode) | OWNER_ALL)
    return filesystem.scan(directory)
