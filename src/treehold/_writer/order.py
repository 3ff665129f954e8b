"""Turning a plan into a batch: actions in an order that can be rolled back from any point, by renames alone.

First come the *departures*, deepest first: each entry that is removed is renamed to a temporary name. Then come
the *arrivals*, shallowest first: new entries, replacements, moves and changes of mode. So a name is free before
anything takes it, and a directory is there before anything goes into it.

A move is usually one rename, among the arrivals. If its source cannot wait there until then, as when two files
swap names, the source is *detached* to a temporary name among the departures, and is moved on from there.
That name is the move's *detour*. A directory that is to move directly has one too, in case the disk refuses.

Two entries that have swapped names look like two that have yet to, and overlayfs does not keep the inode numbers that
would tell. So once an entry has reached its detour, a *marker* is made. A marker without the entry means it moved on.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from stat import S_ISDIR

import msgspec

from treehold._objects.renames import Relocation
from treehold._paths.layout import Layout
from treehold._paths.lookalikes import fold_name
from treehold._paths.names import ROOT, TEMPORARY_PREFIX, depth, enclosing, join, parent, self_and_ancestors
from treehold._plan.plan import Plan
from treehold._store.tables.journal import Action, Batch, Op

OWNER_ALL = 0o700
"""The permission bits that a directory's owner needs to list it and to change its entries."""

_BATCH_ID_BYTES = 8


def make_batch(plan: Plan, title: str) -> Batch:
    """Put a plan's actions in order, and give them their temporary names. The plan itself is not changed."""
    id = os.urandom(_BATCH_ID_BYTES).hex()
    leaving = {action.path for action in plan.actions if action.op is Op.REMOVE}
    leaving |= {move.source for move in plan.moves}
    arriving = {action.path for action in plan.actions if action.op in (Op.CREATE, Op.MOVE)}
    # The paths at or beneath which some arrival happens.
    occupied: set[str] = set()
    for action in plan.actions:
        if action.op is not Op.REMOVE:
            occupied.update(self_and_ancestors(action.path))

    departures: list[Action] = []
    arrivals: list[Action] = []
    for number, planned in enumerate(plan.actions):
        action = msgspec.structs.replace(planned)  # A copy.
        name = f"{TEMPORARY_PREFIX}{id}-{number}.tmp"
        if action.op is Op.REMOVE:
            action.temporary = join(_stable_directory(action.path, leaving), name)
            departures.append(action)
            continue
        if action.op in (Op.CREATE, Op.REPLACE):
            action.temporary = join(_stable_directory(action.path, arriving), name)
        elif action.op in (Op.MOVE, Op.CHMOD):
            action.inode = plan.source.stats[action.source].inode
        is_detached = action.op is Op.MOVE and not _can_move_directly(action, leaving, occupied)
        if is_detached or (action.op is Op.MOVE and S_ISDIR(plan.source.stats[action.source].mode)):
            action.detour = join(_stable_directory(action.source, leaving), name)
        if is_detached:
            temporary = action.detour
            detach = Action(Op.DETACH, action.source, action.before, temporary=temporary, inode=action.inode)
            detach.detour = temporary
            departures.append(detach)
            action.source = temporary
            action.temporary = temporary
        arrivals.append(action)

    departures.sort(key=lambda action: (-depth(action.path), action.path))
    # An entry that is both moved and changed is moved first.
    arrivals.sort(key=lambda action: (depth(action.path), action.path, action.op is not Op.MOVE))
    modes_before, modes_after = _read_only_directories(plan, leaving)
    return Batch(id, title, departures + arrivals, modes_before, modes_after)


def action_number(temporary: str) -> str:
    """Return the digits that tell a temporary name from those of the batch's other actions."""
    _, _, number_and_suffix = temporary.rpartition("-")
    number, _, _ = number_and_suffix.partition(".")
    return number


def split_by_mount(batch: Batch, layout: Layout) -> dict[str, Batch]:
    """Divide a batch into one for each mount point. That is safe, because no action spans two mounts."""
    parts: dict[str, Batch] = {}

    def part_for(path: str) -> Batch:
        point = layout.mount_of(path) or ROOT
        if point not in parts:
            id = f"{batch.id}-{len(parts)}"
            parts[point] = Batch(id, batch.title, actions=[], modes_before={}, modes_after={})
        return parts[point]

    for action in batch.actions:
        part_for(action.path).actions.append(action)
    for path, mode in batch.modes_before.items():
        part_for(path).modes_before[path] = mode
    for path, mode in batch.modes_after.items():
        part_for(path).modes_after[path] = mode
    return parts


def changed_paths(action: Action) -> set[str]:
    """Return the action's path, with its source for a move, or else with its temporary name if it has one."""
    if action.op is Op.MOVE:
        return {action.path, action.source}
    if action.temporary:
        return {action.path, action.temporary}
    return {action.path}


def sync_groups(actions: Iterable[Action]) -> Iterator[list[Action]]:
    """Cut actions into consecutive groups, each of which must be durable before the next begins.

    A loss of power may keep any of a group's actions and lose the others. Recovery finds each action's work by
    its paths, so no action may change a directory above the paths of another in the same group.
    """
    group: list[Action] = []
    changed: dict[str, Op] = {}  # The paths that the group changes, and how.
    ancestors: set[str] = set()  # The directories above those.

    def depends_on_group(path: str, op: Op) -> bool:
        if path in ancestors or enclosing(parent(path), changed) is not None:
            return True
        # A disk keeps the renames of one name in order, but a mode is not part of the name.
        return path in changed and Op.CHMOD in (op, changed[path])

    for action in actions:
        paths = changed_paths(action)
        if any(depends_on_group(path, action.op) for path in paths):
            yield group
            group = []
            changed.clear()
            ancestors.clear()
        group.append(action)
        for path in paths:
            changed[path] = action.op
            if parent(path) not in ancestors:
                ancestors.update(self_and_ancestors(parent(path)))
    yield group


def _stable_directory(path: str, unstable: Collection[str]) -> str:
    """Return the nearest directory above `path` that is not at or beneath an `unstable` path.

    A temporary name goes there, so that it has the same path throughout the batch.
    """
    outermost = path
    for ancestor in self_and_ancestors(path):
        if ancestor in unstable:
            outermost = ancestor
    return parent(outermost)


def _can_move_directly(move: Action, leaving: Collection[str], occupied: Collection[str]) -> bool:
    """Return whether a move's source can stay where it is until its destination is ready."""
    if move.source in occupied:
        return False
    if enclosing(parent(move.source), leaving) is not None:
        return False
    # A disk that folds names would find the destination taken, by the source itself.
    return fold_name(move.source) != fold_name(move.path)


def _read_only_directories(plan: Plan, leaving: Collection[str]) -> tuple[dict[str, int], dict[str, int]]:
    """Return a batch's `modes_before` and `modes_after`: the real modes of directories that it keeps writable."""
    relocation = Relocation(plan.moves)
    removed = {action.path for action in plan.actions if action.op is Op.REMOVE}
    modes_before: dict[str, int] = {}
    modes_after: dict[str, int] = {}
    for path in _paths_to_write(plan, leaving, relocation):
        entry = plan.source.entry(path)
        if entry is None or not entry.is_directory or not is_read_only(entry.mode):
            continue
        modes_before[path] = entry.mode
        if enclosing(path, leaving) in removed:
            continue
        if path_after := relocation.forward(path):
            modes_after[path_after] = entry.mode

    # The plan may make new directories that are read-only, or give other modes to those above.
    for path, _, entry in plan.deltas:
        if entry is not None and entry.is_directory and (path in modes_after or is_read_only(entry.mode)):
            modes_after[path] = entry.mode
    return modes_before, {path: mode for path, mode in modes_after.items() if is_read_only(mode)}


def _paths_to_write(plan: Plan, leaving: Collection[str], relocation: Relocation) -> set[str]:
    """Return the existing paths that must be writable if they are directories, as named before the batch."""
    backward = relocation.reversed()
    created = {action.path for action in plan.actions if action.op is Op.CREATE}
    arriving = created | backward.destinations.keys()
    # A directory that is renamed to another parent must be writable itself, because its ".." changes.
    paths = {*leaving, *map(parent, leaving)}
    for action in plan.actions:
        if action.op is Op.CHMOD:
            paths.add(action.source)
        elif action.op is not Op.REMOVE:
            directory = parent(action.path)
            if enclosing(directory, arriving) in created:
                continue  # A new directory is staged writable.
            if directory_before := backward.forward(directory):
                paths.add(directory_before)
    return paths


def is_read_only(directory_mode: int) -> bool:
    """Return whether a directory's owner lacks a permission that it takes to change the directory."""
    return directory_mode & OWNER_ALL != OWNER_ALL
