"""Carrying out a batch's actions, and taking them back.

Each action is a rename or a chmod, and displaces rather than destroys. Whether it has happened can be
told from the disk alone, so taking back needs no space, and can be interrupted and begun again.
"""

import errno
from collections.abc import Iterable, Iterator
from stat import S_IMODE, S_ISDIR

from treehold._disk.disk_cache import race_error
from treehold._errors import EncodingError, ExistsError, TreeholdError, errors_at
from treehold._fs.errors import GONE_ERRNOS
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.entry import Entry, Kind, kind_of, same_content
from treehold._objects.tree import Trees
from treehold._paths.names import join, parent
from treehold._store.tables.journal import Action, Batch, Op
from treehold._writer.cleanup import prune
from treehold._writer.fsync import sync_all
from treehold._writer.inspector import Inspector
from treehold._writer.order import OWNER_ALL, ends, waves
from treehold._writer.stage import check_spelling

_IN_THE_WAY = GONE_ERRNOS | {errno.EEXIST, errno.ENOTEMPTY}


class BatchApplier:
    def __init__(self, filesystem: FileSystem, trees: Trees, batch: Batch) -> None:
        self.inspector = Inspector(filesystem, trees)
        self._filesystem = filesystem
        self._trees = trees
        self._batch = batch
        self._left_alone: list[str] = []

    def apply(self, seen: dict[str, Stat]) -> None:
        """`seen` holds the fingerprints that the plan saw, by the paths before the batch."""
        for action in self._in_waves(self._batch.actions):
            with errors_at(action.path):
                try:
                    self._land(action, seen.get(action.source or action.path))
                except OSError as error:
                    if error.errno in _IN_THE_WAY and not isinstance(error, TreeholdError):
                        raise race_error(action.path) from error
                    raise

    def roll_back(self) -> list[str]:
        """Returns the paths that were left alone, because somebody else has changed them since."""
        for action in self._in_waves(reversed(self._batch.actions)):
            self._take_back(action)
        return self._left_alone

    def _land(self, action: Action, seen: Stat | None) -> None:
        filesystem = self._filesystem
        if action.op is Op.CREATE:
            self._arrive(action.temporary, action.path)
            return
        place = action.source if action.op is Op.MOVE else action.path
        if not self._is_as_planned(place, action, seen):
            raise race_error(action.path)
        if action.op is Op.CHMOD:
            filesystem.chmod(action.path, _working_mode(action.after))
        elif action.op is Op.MOVE:
            self._arrive(action.source, action.path)
        elif action.op is Op.REPLACE:
            self._replace(action)
        else:
            filesystem.rename(action.path, action.temporary)
            if action.op is Op.REMOVE and not self.inspector.holds(
                action.temporary, action.before, strictly=True
            ):
                raise race_error(action.path)

    def _arrive(self, source: str, path: str) -> None:
        try:
            self._filesystem.rename(source, path)
        except FileExistsError:
            if self.inspector.stat(path) and not self.inspector.exact_stat(path):
                raise ExistsError("this disk takes the name for another that exists.", path=path) from None
            raise
        try:
            check_spelling(self._filesystem, path)
        except EncodingError:
            self._filesystem.rename(path, source)
            raise

    def _is_as_planned(self, path: str, action: Action, seen: Stat | None) -> bool:
        """A first, cheap look. What is displaced is checked again once nobody else can reach it."""
        found, before = self.inspector.stat(path), action.before
        if found is None or before is None or kind_of(found.mode) is not before.kind:
            return False
        if action.inode and found.inode != action.inode:
            return False
        if before.is_directory or not before.id or (action.op is Op.MOVE and action.temporary):
            return True
        if before.kind is Kind.FILE and S_IMODE(found.mode) != before.mode:
            return False
        return found == seen or self.inspector.holds(path, before)

    def _replace(self, action: Action) -> None:
        try:
            self._filesystem.exchange(action.temporary, action.path)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP):
                raise
            # Other programs find no file here between these two renames, but nothing can be lost.
            self._filesystem.rename(action.path, action.displaced)
            self._filesystem.rename(action.temporary, action.path)
            if not self.inspector.holds(action.displaced, action.before, strictly=True):
                raise race_error(action.path) from None
            return
        if not self.inspector.holds(action.temporary, action.before, strictly=True):
            # Back at once, before that other writer can reach our file too.
            if self.inspector.holds(action.path, action.after):
                self._filesystem.exchange(action.temporary, action.path)
            raise race_error(action.path)

    def _take_back(self, action: Action) -> None:
        stat, holds = self.inspector.stat, self.inspector.holds
        if action.op in (Op.REMOVE, Op.DETACH):
            self._put_back(action.temporary, action.path)
        elif action.op is Op.CREATE:
            self._withdraw(action)
        elif action.op is Op.REPLACE:
            if stat(action.displaced):
                self._withdraw(action)
                self._put_back(action.displaced, action.path)
            elif (waiting := stat(action.temporary)) and not self._is_staged(action, waiting):
                if holds(action.path, action.after):
                    self._filesystem.exchange(action.temporary, action.path)
                elif not holds(action.path, action.before):
                    self._left_alone.append(action.path)
        elif (found := self.inspector.exact_stat(action.path)) is not None:
            if action.op is Op.CHMOD:
                self._take_back_mode(action, found)
            elif found.inode == action.inode or not (action.temporary or stat(action.source)):
                self._rename_if_free(action.path, action.source)

    def _is_staged(self, action: Action, waiting: Stat) -> bool:
        """Whether the temporary file is still the new one, not yet exchanged for the old."""
        if action.after is not None and same_content(action.before, action.after):
            return S_IMODE(waiting.mode) == action.after.mode
        return self.inspector.holds(action.temporary, action.after)

    def _take_back_mode(self, action: Action, found: Stat) -> None:
        if found.inode == action.inode or action.source == action.path:
            if S_IMODE(found.mode) == _working_mode(action.after):
                self._filesystem.chmod(action.path, _working_mode(action.before))
            elif S_IMODE(found.mode) != _working_mode(action.before):
                self._left_alone.append(action.path)

    def _withdraw(self, action: Action) -> None:
        if self.inspector.stat(action.temporary) or not self.inspector.stat(action.path):
            return
        if self.inspector.holds(action.path, action.after):
            self._filesystem.rename(action.path, action.temporary)
        else:
            self._left_alone += prune(
                self._filesystem, self._trees, self.inspector, action.path, action.after
            )

    def _put_back(self, temporary: str, path: str) -> None:
        """If somebody has made the directory again, its old children go back one by one."""
        stack = [(temporary, path)]
        while stack:
            temporary, path = stack.pop()
            waiting, found = self.inspector.stat(temporary), self.inspector.stat(path)
            if waiting and found and S_ISDIR(waiting.mode) and S_ISDIR(found.mode):
                stack += [
                    (join(temporary, name), join(path, name)) for name in self._filesystem.scan(temporary)
                ]
            elif waiting:
                self._rename_if_free(temporary, path)

    def _rename_if_free(self, source: str, destination: str) -> None:
        try:
            self._filesystem.rename(source, destination)
        except OSError as error:
            if error.errno not in _IN_THE_WAY:
                raise
            self._left_alone.append(destination)
        else:
            if parent(source) != parent(destination):
                sync_all(self._filesystem, {parent(destination)})

    def _in_waves(self, actions: Iterable[Action]) -> Iterator[Action]:
        """Sync each wave before the next. A loss of power may keep any of the renames that are not synced."""
        for wave in waves(actions):
            yield from wave
            paths = {end if each.op is Op.CHMOD else parent(end) for each in wave for end in ends(each)}
            sync_all(self._filesystem, set(filter(self._can_be_synced, paths)))

    def _can_be_synced(self, path: str) -> bool:
        found = self.inspector.stat(path)
        return found is not None and kind_of(found.mode) in (Kind.FILE, Kind.DIRECTORY)


def _working_mode(entry: Entry | None) -> int:
    """Directories stay open to their owner until the batch has ended."""
    assert entry is not None
    return entry.mode | OWNER_ALL if entry.is_directory else entry.mode
