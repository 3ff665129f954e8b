"""Staging: making a batch's new content durable under temporary names, before any real name changes.

All the work that takes time or disk space happens here, where a failure leaves only temporary files to remove.
A new directory is staged with everything in it, so that it arrives in one rename.
"""

import contextlib
import itertools
import os
from collections.abc import Iterable
from stat import S_IMODE, S_ISDIR

from treehold._disk.progress import ProgressMeter
from treehold._disk.view import DiskView
from treehold._errors import EncodingError, errors_at
from treehold._fs.capabilities import working_in
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem
from treehold._objects.entry import Kind
from treehold._paths.names import depth, parent, relocate, split
from treehold._plan.plan import Plan
from treehold._store.tables.journal import Batch, Op
from treehold._tracing import measure
from treehold._writer.content import NewEntry, with_content
from treehold._writer.fsync import sync_all
from treehold._writer.order import OWNER_ALL

_MIN_ENTRIES_FOR_DISK_SYNC = 1000
"""Syncing a whole disk also waits for what other programs have written, so it pays only in a large batch."""
_MIN_ENTRIES_TO_READ_AHEAD = 1000


def stage(
    filesystem: FileSystem, plan: Plan, batch: Batch, entries: list[NewEntry], meter: ProgressMeter
) -> None:
    """Make the new entries under their actions' temporary names, and sync them. The batch must be in the journal.

    The read-only directories that the batch writes in are made writable first, and stay so until it ends.

    Raises:
        CorruptStoreError: Some content is missing from the store, or is damaged.
    """
    make_directories_writable(filesystem, batch.modes_before)
    disk_sync = None
    if len(entries) >= _MIN_ENTRIES_FOR_DISK_SYNC:
        from treehold._posix.bulk_write import disk_sync_for

        disk_sync = disk_sync_for(filesystem, {parent(new.action.temporary) for new in entries})
    read_ahead = len(entries) >= _MIN_ENTRIES_TO_READ_AHEAD
    contents = with_content(plan.source.trees.objects, entries, read_ahead=read_ahead)
    with disk_sync or contextlib.nullcontext(), contextlib.closing(contents):
        _make_entries(filesystem, plan, contents, meter)
    if disk_sync is None:
        sync_all(filesystem, _paths_to_sync(batch, entries))


def _make_entries(
    filesystem: FileSystem,
    plan: Plan,
    contents: Iterable[tuple[NewEntry, Iterable[bytes]]],
    meter: ProgressMeter,
) -> None:
    group_of = {path: group for group, (_, paths) in enumerate(plan.hard_link_groups) for path in paths}
    # For each hard-link group, a file to link its next member to. None until the first member has been created.
    link_targets = [existing for existing, _ in plan.hard_link_groups]
    for directory, run in itertools.groupby(contents, key=lambda pair: parent(_temporary_path(pair[0]))):
        with working_in(filesystem, directory):
            for new, chunks in run:
                action, path, entry = new
                temporary = _temporary_path(new)
                link_target = link_targets[group_of[path]] if path in group_of else None
                with errors_at(path):
                    if entry.is_directory:
                        filesystem.mkdir(temporary, entry.mode | OWNER_ALL)
                    elif link_target:
                        filesystem.hardlink(temporary, link_target)
                    elif entry.kind is Kind.SYMLINK:
                        filesystem.symlink(temporary, os.fsdecode(b"".join(chunks)))
                    else:
                        # A replacement gets the owner and the extended attributes of the file that it replaces.
                        filesystem.create(temporary, chunks, entry.mode, action.source or None)
                        measure("bytes_written", entry.size)
                    # The top entry gets its real name, and is checked, when it arrives.
                    if path != action.path:
                        check_spelling(filesystem, temporary)
                if path in group_of:
                    link_targets[group_of[path]] = temporary
                meter.advance()


def _paths_to_sync(batch: Batch, entries: list[NewEntry]) -> set[str]:
    paths = set()
    for new in entries:
        temporary = _temporary_path(new)
        # A symbolic link cannot be opened, so it is synced through its directory.
        paths.add(parent(temporary) if new.entry.kind is Kind.SYMLINK else temporary)
    # Recovery takes a missing temporary name to mean that the entry has arrived, so the name must be durable.
    # In a batch of one action the mistake is harmless, as no other entry can be at that path before it.
    if len(batch.actions) > 1:
        paths.update(parent(action.temporary) for action in batch.actions if action.op is Op.CREATE)
    return paths


def _temporary_path(new: NewEntry) -> str:
    return relocate(new.path, new.action.path, new.action.temporary)


def check_spelling(filesystem: FileSystem, path: str) -> None:
    """Raise `EncodingError` unless the entry just made at `path` is listed under that very name.

    Some disks store a name in another Unicode form than it was given. A scan would then never find the path.
    """
    _, name = split(path)
    if not name.isascii() and DiskView(filesystem).stat(path) is None:
        raise EncodingError(
            "this disk would store the name in another Unicode form.",
            path=path,
            hint="Give it in the disk's form (NFD).",
        )


def restore_directory_modes(filesystem: FileSystem, modes: dict[str, int]) -> None:
    """Give the directories that a batch kept writable their real modes, deepest first, and sync them.

    One whose mode somebody else has changed since is left alone.
    """
    for path in sorted(modes, key=depth, reverse=True):
        try:
            found = stat_or_none(filesystem, path)
        except PermissionError:
            continue  # An earlier attempt has closed a directory above, so it had dealt with this one.
        if found is not None and S_ISDIR(found.mode) and S_IMODE(found.mode) == modes[path] | OWNER_ALL:
            filesystem.chmod(path, modes[path])
            filesystem.sync(path)


def make_directories_writable(filesystem: FileSystem, modes: dict[str, int]) -> None:
    """Open read-only directories to their owner, durably. Their real modes must be in the journal."""
    for path in sorted(modes, key=depth):
        with errors_at(path):
            filesystem.chmod(path, modes[path] | OWNER_ALL)
    # If one came back read-only after a loss of power, recovery could not remove the temporary files in it.
    sync_all(filesystem, modes)


def make_markers(filesystem: FileSystem, paths: list[str]) -> None:
    """Make empty temporary files, durably, whose names tell a rollback how far their actions have come."""
    for path in paths:
        filesystem.create(path, [], 0o600)
    sync_all(filesystem, {parent(path) for path in paths})
