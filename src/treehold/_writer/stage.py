"""Making a batch's new content durable under temporary names, before anything in the tree changes."""

import os
from collections.abc import Iterable
from stat import S_IMODE, S_ISDIR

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
from treehold._writer.fsync import sync_all
from treehold._writer.order import OWNER_ALL


def new_entries(trees: Trees, action: Action) -> Iterable[tuple[str, Entry]]:
    """What an action brings, by its final path."""
    if action.after is None or action.op not in (Op.CREATE, Op.REPLACE):
        return ()
    return flatten(trees, action.after, action.path)


def check_content(trees: Trees, actions: list[Action]) -> int:
    """Make sure that all the new content is in the store and intact. Returns the number of new entries."""
    intact, count = {b""}, 0
    for action in actions:
        for path, entry in new_entries(trees, action):
            if entry.id not in intact and not trees.objects.is_intact(entry.id):
                raise CorruptStoreError(
                    "its saved content is missing or damaged. Nothing was written.",
                    path=path,
                    hint="Name the other paths to bring back those alone.",
                )
            intact.add(entry.id)
            count += 1
    return count


def stage(filesystem: FileSystem, plan: Plan, batch: Batch, meter: ProgressMeter) -> None:
    trees = plan.source.trees
    group_of = {path: group for group, (_, paths) in enumerate(plan.hard_link_groups) for path in paths}
    originals = [original for original, _ in plan.hard_link_groups]
    for path in sorted(batch.modes_before, key=depth):
        with errors_at(path):
            filesystem.chmod(path, batch.modes_before[path] | OWNER_ALL)
    # If one came back closed with a temporary file in it, recovery could not remove that.
    sync_all(filesystem, batch.modes_before)
    unsynced = set()
    for action in batch.actions:
        for path, entry in new_entries(trees, action):
            temporary = relocate(path, action.path, action.temporary)
            with errors_at(path):
                if entry.is_directory:
                    filesystem.mkdir(temporary, entry.mode | OWNER_ALL)
                elif path in group_of and (original := originals[group_of[path]]):
                    filesystem.hardlink(temporary, original)
                elif entry.kind is Kind.SYMLINK:
                    filesystem.symlink(temporary, os.fsdecode(trees.objects.read(entry.id)))
                else:
                    filesystem.create(
                        temporary, trees.objects.chunks(entry.id), entry.mode, action.source or None
                    )
                if path != action.path:
                    check_spelling(filesystem, temporary)
            if path in group_of:
                originals[group_of[path]] = temporary
            unsynced.add(parent(temporary) if entry.kind is Kind.SYMLINK else temporary)
            meter.advance()
        # Recovery reads a missing temporary name as one that has landed. Alone, it could mislead nothing.
        if action.op is Op.CREATE and len(batch.actions) > 1:
            unsynced.add(parent(action.temporary))
    sync_all(filesystem, unsynced)


def check_spelling(filesystem: FileSystem, path: str) -> None:
    """Some disks store a name in another Unicode form than it was given. It could then never be found."""
    if not split(path)[1].isascii() and DiskView(filesystem).stat(path) is None:
        raise EncodingError(
            "this disk would store the name in another Unicode form.",
            path=path,
            hint="Give it in the disk's form (NFD).",
        )


def set_modes(filesystem: FileSystem, modes: dict[str, int]) -> None:
    """Make directories read-only again, unless somebody has changed them since."""
    for path in sorted(modes, key=depth, reverse=True):
        try:
            found = stat_or_none(filesystem, path)
        except PermissionError:
            continue  # an earlier try has closed the directory above, so it got past this one
        if found is not None and S_ISDIR(found.mode) and S_IMODE(found.mode) == modes[path] | OWNER_ALL:
            filesystem.chmod(path, modes[path])
            filesystem.sync(path)
