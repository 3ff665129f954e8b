"""Applying a batch's actions to the disk, and rolling them back.

Each action is a rename, an exchange or a chmod, and displaces rather than destroys. The journal does not say
which actions have happened: that is told from the disk alone. So a rollback needs no free space, and can be
interrupted and begun again. Where the disk refuses a rename, `gather.py` and `in_place.py` take over.

Other programs can write to the tree at any moment, and no lock stops them. So what an action displaces is
checked twice: cheaply before the action, and again afterwards, when it has a temporary name that nobody else
knows. A write that slipped in between is found by the second check, and the rollback puts it back.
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
from treehold._paths.names import enclosing, join, parent, relocate
from treehold._plan.host_mounts import mount_point_error
from treehold._store.tables.journal import Action, Batch, JournalTable, Op
from treehold._writer.cleanup import remove_matching
from treehold._writer.fsync import sync_all
from treehold._writer.gather import gather
from treehold._writer.in_place import InPlaceReplacement
from treehold._writer.inspector import Inspector
from treehold._writer.order import OWNER_ALL, changed_paths, sync_groups
from treehold._writer.stage import check_spelling, make_directories_writable, make_markers

_RACE_ERRNOS = GONE_ERRNOS | {errno.EEXIST, errno.ENOTEMPTY}
"""What an action fails with if somebody has removed one of its paths, or has taken its destination."""
_CANNOT_EXCHANGE_ERRNOS = (errno.ENOTSUP, errno.EOPNOTSUPP)


class BatchApplier:
    """Applies one batch, or rolls it back. The journal must say `APPLYING`, and the tree lock be exclusive.

    It relies on `FileSystem.rename` never replacing an entry that exists.

    Attributes:
        inspector: Remembers the hashes of the files that were checked, which the cleanup can reuse.
    """

    def __init__(self, filesystem: FileSystem, trees: Trees, batch: Batch) -> None:
        self.inspector = Inspector(filesystem, trees)
        self._filesystem = filesystem
        self._trees = trees
        self._batch = batch
        self._left_alone: list[str] = []
        self._unmarked: dict[str, Action] = {}  # The actions whose entries are at their detours, by source.
        self._moves = {action.path: action for action in batch.actions if action.op is Op.MOVE}

    def apply(self, planned_stats: dict[str, Stat], journal: JournalTable) -> None:
        """Carry out the actions, and make them durable. If this raises, the batch must be rolled back.

        Args:
            planned_stats: What `stat` gave while the batch was planned, by the paths before the batch.
            journal: Holds the batch, and is told of any more read-only directories that have to be opened.

        Raises:
            RaceError: The disk no longer holds what the plan expected.
        """
        for action in self._with_syncs(self._batch.actions):
            with errors_at(action.path, keep_named=True):
                try:
                    self._apply_action(action, planned_stats.get(action.source or action.path), journal)
                except OSError as error:
                    if error.errno in _RACE_ERRNOS and not isinstance(error, TreeholdError):
                        raise race_error(action.path) from error
                    if error.errno == errno.EBUSY:  # The plan did not know of this mount.
                        point = action.source or action.path
                        raise mount_point_error(point, point) from error
                    raise

    def roll_back(self) -> list[str]:
        """Reverse whichever actions have happened, last first, and make that durable.

        Returns:
            The paths that were left alone, because somebody else has changed them since.
        """
        for action in self._with_syncs(reversed(self._batch.actions)):
            self._roll_back_action(action)
        return self._left_alone

    # Applying

    def _apply_action(self, action: Action, planned_stat: Stat | None, journal: JournalTable) -> None:
        if action.op is Op.CREATE:
            self._rename_into_tree(action.temporary, action.path)
            return
        current_path = action.source if action.op is Op.MOVE else action.path
        if not self._is_as_planned(current_path, action, planned_stat):
            raise race_error(action.path)

        if action.op is Op.CHMOD:
            self._filesystem.chmod(action.path, _mode_during_batch(action.after))
        elif action.op is Op.MOVE:
            self._move(action, journal)
        elif action.in_place:
            self._in_place(action).apply()
        elif action.op is Op.REPLACE:
            self._replace(action)
        elif action.op is Op.DETACH:
            # There is no second check, because a move keeps whatever has been written to its entry.
            self._take_out(action, journal)
            self._unmarked[action.path] = action
        else:
            self._take_out(action, journal)
            if not self._displaced_as_planned(action.temporary, action):
                raise race_error(action.path)

    def _is_as_planned(self, path: str, action: Action, planned_stat: Stat | None) -> bool:
        """Make the first, cheap check: return whether the entry at `path` still seems to be the planned one."""
        found = self.inspector.stat(path)
        expected = action.before
        if found is None or expected is None or kind_of(found.mode) is not expected.kind:
            return False
        if action.inode and found.inode != action.inode and not self._may_have_new_inode(action):
            return False
        if expected.is_directory or not expected.id:
            return True  # A directory's children are left to the second check. An omitted file has no hash.
        if action.op is Op.MOVE and action.temporary:
            return True  # It was checked when it was detached.
        if expected.kind is Kind.FILE and S_IMODE(found.mode) != expected.mode:
            return False
        return found == planned_stat or self.inspector.matches(path, expected)

    def _may_have_new_inode(self, action: Action) -> bool:
        """Return whether an earlier action of the batch may have given this action's entry another inode."""
        if action.op is Op.MOVE:
            return bool(action.temporary)
        return action.op is Op.CHMOD and self._move_that_brings(action.path) is not None

    def _move_that_brings(self, path: str) -> Action | None:
        destination = enclosing(path, self._moves)
        return None if destination is None else self._moves[destination]

    def _in_place(self, action: Action) -> InPlaceReplacement:
        return InPlaceReplacement(self._filesystem, self._trees.objects, self.inspector, action)

    def _take_out(self, action: Action, journal: JournalTable) -> None:
        """Move the entry of a `REMOVE` or a `DETACH` to its temporary name."""
        try:
            self._filesystem.rename(action.path, action.temporary)
        except OSError as error:
            if not _needs_gathering(action, error):
                raise
            self._gather(action.path, action.temporary, journal)

    def _move(self, action: Action, journal: JournalTable) -> None:
        if self._unmarked:
            self._mark_detours()
        try:
            self._rename_into_tree(action.source, action.path)
        except OSError as error:
            if action.temporary or not _needs_gathering(action, error):
                raise
            self._gather(action.source, action.detour, journal)
            self._unmarked[action.source] = action
            self._mark_detours()
            self._rename_into_tree(action.detour, action.path)

    def _gather(self, top: str, temporary: str, journal: JournalTable) -> None:
        """Move a directory that cannot be renamed. The read-only ones in it stay writable until the batch ends."""

        def make_writable(modes: dict[str, int]) -> None:
            self._batch.modes_before.update(modes)
            for move in self._moves.values():
                if move.detour == temporary:
                    for path, mode in modes.items():
                        self._batch.modes_after[relocate(path, top, move.path)] = mode
            journal.update(self._batch)
            make_directories_writable(self._filesystem, modes)

        gather(self._filesystem, top, temporary, make_writable)

    def _mark_detours(self) -> None:
        """Note on the disk which entries have reached their detours. One that is not there later has moved on."""
        markers = [action.marker for action in self._unmarked.values()]
        directories = {parent(path) for path in [*self._unmarked, *markers]}
        sync_all(self._filesystem, {path for path in directories if self._can_be_synced(path)})
        make_markers(self._filesystem, markers)
        self._unmarked.clear()

    def _displaced_as_planned(self, temporary: str, action: Action) -> bool:
        """Make the second check: return whether what was displaced to `temporary` is just what the store has."""
        return self.inspector.matches(temporary, action.before, strictly=True)

    def _rename_into_tree(self, source: str, path: str) -> None:
        """Give an entry its final name, unless the disk would confuse that name with another or respell it."""
        try:
            self._filesystem.rename(source, path)
        except FileExistsError:
            if self.inspector.stat(path) and not self.inspector.exact_stat(path):
                raise ExistsError("this disk takes the name for another that exists.", path=path) from None
            raise
        try:
            check_spelling(self._filesystem, path)
        except EncodingError:
            # The rollback could not be relied on to find it under its new spelling.
            self._filesystem.rename(path, source)
            raise

    def _replace(self, action: Action) -> None:
        """Exchange the staged file with the old one, so that the path never lacks a whole file."""
        try:
            self._filesystem.exchange(action.temporary, action.path)
        except OSError as error:
            if error.errno not in _CANNOT_EXCHANGE_ERRNOS:
                raise
            # Other programs find no file here between these two renames, but nothing can be lost.
            self._filesystem.rename(action.path, action.displaced)
            self._filesystem.rename(action.temporary, action.path)
            if not self._displaced_as_planned(action.displaced, action):
                raise race_error(action.path) from None
            return
        if not self._displaced_as_planned(action.temporary, action):
            # Exchange them back at once, before the other program can write to our file too.
            if self.inspector.matches(action.path, action.after):
                self._filesystem.exchange(action.temporary, action.path)
            raise race_error(action.path)

    # Rolling back. Each method does nothing if its action has not happened, or has been rolled back already.

    def _roll_back_action(self, action: Action) -> None:
        if action.op is Op.DETACH and action.detour:
            self._put_back_from_detour(action, action.path)
        elif action.op in (Op.REMOVE, Op.DETACH):
            self._put_back(action.temporary, action.path)
        elif action.in_place:
            if not self._in_place(action).roll_back():
                self._left_alone.append(action.path)
        elif action.op is Op.CREATE:
            self._withdraw_new_entry(action)
        elif action.op is Op.REPLACE:
            self._roll_back_replace(action)
        elif action.op is Op.CHMOD:
            self._roll_back_chmod(action)
        else:
            self._roll_back_move(action)

    def _roll_back_replace(self, action: Action) -> None:
        if self.inspector.stat(action.displaced):
            # The disk cannot exchange, so the action was two renames. At least the first has happened.
            self._withdraw_new_entry(action)
            self._put_back(action.displaced, action.path)
            return
        temporary_stat = self.inspector.stat(action.temporary)
        if temporary_stat is None or self._is_still_staged(action, temporary_stat):
            return
        if self.inspector.matches(action.path, action.after):
            self._filesystem.exchange(action.temporary, action.path)
        elif not self.inspector.matches(action.path, action.before):
            self._left_alone.append(action.path)

    def _is_still_staged(self, action: Action, temporary_stat: Stat) -> bool:
        """Return whether the temporary file is still the new one, not yet exchanged for the old."""
        if action.after is not None and same_content(action.before, action.after):
            return S_IMODE(temporary_stat.mode) == action.after.mode  # Only the mode tells them apart.
        return self.inspector.matches(action.temporary, action.after)

    def _roll_back_move(self, action: Action) -> None:
        if self._has_moved(action):
            if self._is_marked(action):
                self._rename_if_free(action.path, action.detour)
                sync_all(self._filesystem, {parent(action.path)})
            else:
                self._rename_if_free(action.path, action.source)
        if action.detour and not action.temporary:  # Otherwise this is left to the `DETACH`.
            self._put_back_from_detour(action, action.source)

    def _has_moved(self, move: Action) -> bool:
        """Return whether the entry at a move's destination is the one that was moved there."""
        found = self.inspector.exact_stat(move.path)
        if found is None or (move.detour and self.inspector.stat(move.detour)):
            return False
        if self._is_marked(move):
            return move.before is not None and kind_of(found.mode) is move.before.kind
        if move.temporary:  # Only a batch of the first release has moved on from there without a marker.
            return not move.detour and found.inode == move.inode
        # Some disks do not keep inode numbers, so a direct move is also taken to have happened if its source has gone.
        return found.inode == move.inode or self.inspector.stat(move.source) is None

    def _is_marked(self, action: Action) -> bool:
        return bool(action.detour) and self.inspector.stat(action.marker) is not None

    def _put_back_from_detour(self, action: Action, source: str) -> None:
        if self._is_marked(action):
            # A loss of power must not leave the marker without the entry, or a moved entry without the marker.
            self._filesystem.sync(parent(action.marker))
            self._filesystem.remove(action.marker)
        if self.inspector.stat(action.detour):
            self._filesystem.sync(parent(action.marker))
            self._put_back(action.detour, source)

    def _roll_back_chmod(self, action: Action) -> None:
        found = self.inspector.exact_stat(action.path)
        if found is None:
            return
        move = self._move_that_brings(action.path)
        if move is not None and not self._has_moved(move):
            return  # The entry was to be moved here first, and this is another one.
        mode = S_IMODE(found.mode)
        if mode == _mode_during_batch(action.after):
            self._filesystem.chmod(action.path, _mode_during_batch(action.before))
        elif mode != _mode_during_batch(action.before):
            self._left_alone.append(action.path)

    def _withdraw_new_entry(self, action: Action) -> None:
        """Rename a new entry back to its temporary name. If it has changed, delete only the parts that are ours."""
        if self.inspector.stat(action.temporary) or not self.inspector.stat(action.path):
            return  # It never arrived, or it has gone again.
        assert action.after is not None
        if self.inspector.matches(action.path, action.after):
            self._filesystem.rename(action.path, action.temporary)
        else:
            self._left_alone += remove_matching(
                self._filesystem, self._trees, self.inspector, action.path, action.after
            )

    def _put_back(self, temporary: str, path: str) -> None:
        """Rename a displaced entry back to its path.

        If it is a directory that was being gathered, or that somebody has made again, its children go back one by
        one.
        """
        merged = []
        stack = [(temporary, path)]
        while stack:
            temporary, path = stack.pop()
            displaced = self.inspector.stat(temporary)
            occupant = self.inspector.stat(path)
            if displaced is None:
                continue
            if occupant is not None and S_ISDIR(displaced.mode) and S_ISDIR(occupant.mode):
                merged.append(temporary)
                for name in self._filesystem.scan(temporary):
                    stack.append((join(temporary, name), join(path, name)))
            else:
                self._rename_if_free(temporary, path)
        for directory in reversed(merged):
            if not self._filesystem.scan(directory):
                self._filesystem.remove(directory)

    def _rename_if_free(self, source: str, destination: str) -> None:
        """Rename an entry back. If somebody has taken the destination or removed its parent, leave it alone."""
        try:
            self._filesystem.rename(source, destination)
        except OSError as error:
            # A directory that we moved can always be renamed, so one that gives EXDEV is not ours.
            if error.errno not in _RACE_ERRNOS and error.errno != errno.EXDEV:
                raise
            self._left_alone.append(destination)
            return
        if parent(source) != parent(destination):
            sync_all(self._filesystem, {parent(destination)})

    # Syncing

    def _with_syncs(self, actions: Iterable[Action]) -> Iterator[Action]:
        """Yield the actions for the caller to carry out, and sync after each group of independent ones.

        A loss of power may keep any of the renames that have not been synced, and lose the others.
        """
        for group in sync_groups(actions):
            yield from group
            to_sync = set()
            for action in group:
                for path in changed_paths(action):
                    # A mode is part of its entry, and a name is part of its directory.
                    to_sync.add(path if action.op is Op.CHMOD else parent(path))
            sync_all(self._filesystem, {path for path in to_sync if self._can_be_synced(path)})

    def _can_be_synced(self, path: str) -> bool:
        found = self.inspector.stat(path)
        return found is not None and kind_of(found.mode) in (Kind.FILE, Kind.DIRECTORY)


def _needs_gathering(action: Action, error: OSError) -> bool:
    return error.errno == errno.EXDEV and action.before is not None and action.before.is_directory


def _mode_during_batch(entry: Entry | None) -> int:
    """Return the mode that an entry has until the batch ends. Till then, directories are open to their owner."""
    assert entry is not None
    return entry.mode | OWNER_ALL if entry.is_directory else entry.mode
