"""Staging: making a batch's new content durable under temporary names, before any real name changes.

All the work that takes time or disk space happens here, where a failure leaves only temporary files to remove.
A new directory is staged with everything in it, so that it arrives in one rename.
"""

import os
from collections.abc import Iterable
from stat import S_IMODE, S_ISDIR
from typing import NamedTuple

from treehold._disk.progress import ProgressMeter
from treehold._disk.view import DiskView
from treehold._errors import CorruptStoreError, EncodingError, errors_at
from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem
from treehold._objects.diff import flatten
from treehold._objects.entry import Entry, Kind
from treehold._objects.tree import Trees
from treehold._paths.names import depth, parent, relocate, split
from treehold._plan.plan import Plan
from treehold._store.tables.journal import Action, Batch, Op
from treehold._tracing import measure
from treehold._writer.fsync import sync_all
from treehold._writer.order import OWNER_ALL

_MAX_KEPT_BYTES = 128 << 20
"""How much of the content that has been checked waits in memory, so that staging need not read it again."""


class CheckedContent(NamedTuple):
    """What `check_content` found."""

    entry_count: int
    """The number of new entries."""
    kept: dict[bytes, list[bytes]]
    """The chunks of some of the files, by id. `stage` takes them out as it writes them."""


def check_content(trees: Trees, actions: list[Action], *, for_staging: bool = False) -> CheckedContent:
    """Check that all the content that the actions bring can be read, and keep some of it if `for_staging`.

    Raises:
        CorruptStoreError: Some content is missing from the store, or is damaged.
    """
    intact = {b""}  # Shallow directories have no id, and nothing to check.
    count = 0
    kept: dict[bytes, list[bytes]] = {}
    room = _MAX_KEPT_BYTES if for_staging else 0
    # Neighbouring paths share their blocks in the store, so this order is the quickest.
    for action in sorted(actions, key=lambda action: action.path):
        for path, entry in _new_entries(trees, action):
            count += 1
            if entry.id in intact:
                continue
            try:
                chunks = trees.objects.chunks(entry.id)
                if entry.kind is Kind.FILE and entry.size <= room:
                    kept[entry.id] = list(chunks)
                    room -= entry.size
                else:
                    for _ in chunks:
                        pass
            except CorruptStoreError:
                raise CorruptStoreError(
                    "its saved content is missing or damaged. Nothing was written.",
                    path=path,
                    hint="Name the other paths to bring back those alone.",
                ) from None
            intact.add(entry.id)
    return CheckedContent(count, kept)


def stage(
    filesystem: FileSystem, plan: Plan, batch: Batch, content: CheckedContent, meter: ProgressMeter
) -> None:
    """Make every new entry under its action's temporary name, and sync it. The batch must be in the journal.

    The read-only directories that the batch writes in are made writable first, and stay so until it ends.
    """
    trees = plan.source.trees
    group_of = {path: group for group, (_, paths) in enumerate(plan.hard_link_groups) for path in paths}
    # For each hard-link group, a file to link its next member to. None until the first member has been created.
    link_targets = [existing for existing, _ in plan.hard_link_groups]
    make_directories_writable(filesystem, batch.modes_before)
    to_sync = set()
    for action in batch.actions:
        if action.in_place:
            continue  # Its content goes straight from the store into the file.
        for path, entry in _new_entries(trees, action):
            temporary = relocate(path, action.path, action.temporary)
            link_target = link_targets[group_of[path]] if path in group_of else None
            with errors_at(path):
                if entry.is_directory:
                    filesystem.mkdir(temporary, entry.mode | OWNER_ALL)
                elif link_target:
                    filesystem.hardlink(temporary, link_target)
                elif entry.kind is Kind.SYMLINK:
                    filesystem.symlink(temporary, os.fsdecode(trees.objects.read(entry.id)))
                else:
                    # A replacement gets the owner and the extended attributes of the file that it replaces.
                    replaced_path = action.source or None
                    chunks = content.kept.pop(entry.id, None) or trees.objects.chunks(entry.id)
                    filesystem.create(temporary, chunks, entry.mode, replaced_path)
                    measure("bytes_written", entry.size)
                if path != action.path:  # The top entry gets its real name, and is checked, when it arrives.
                    check_spelling(filesystem, temporary)
            if path in group_of:
                link_targets[group_of[path]] = temporary
            # A symbolic link cannot be opened, so it is synced through its directory.
            to_sync.add(parent(temporary) if entry.kind is Kind.SYMLINK else temporary)
            meter.advance()
        # Recovery takes a missing temporary name to mean that the entry has arrived, so the name must be durable.
        # In a batch of one action the mistake is harmless, as no other entry can be at that path before it.
        if action.op is Op.CREATE and len(batch.actions) > 1:
            to_sync.add(parent(action.temporary))
    sync_all(filesystem, to_sync)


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


def _new_entries(trees: Trees, action: Action) -> Iterable[tuple[str, Entry]]:
    """Return the entries that an action brings into the tree, by their final paths, parents first."""
    if action.after is None or action.op not in (Op.CREATE, Op.REPLACE):
        return ()
    return flatten(trees, action.after, action.path)
