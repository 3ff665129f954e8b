"""Putting a plan's actions in an order that can be taken back from any point, by renames alone."""

import os
from collections.abc import Collection, Iterable, Iterator

import msgspec

from treehold._objects.renames import Relocation
from treehold._paths.layout import Layout
from treehold._paths.lookalikes import fold_name
from treehold._paths.names import ROOT, TEMPORARY_PREFIX, depth, enclosing, join, parent, self_and_ancestors
from treehold._plan.plan import Plan
from treehold._store.tables.journal import Action, Batch, Op

OWNER_ALL = 0o700


def make_batch(plan: Plan, title: str) -> Batch:
    """Everything that leaves goes first, deepest first. Then everything arrives, shallowest first."""
    id = os.urandom(8).hex()
    leaving = {action.path for action in plan.actions if action.op is Op.REMOVE}
    leaving |= {move.source for move in plan.moves}
    arriving = {action.path for action in plan.actions if action.op in (Op.CREATE, Op.MOVE)}
    filled = {
        above
        for action in plan.actions
        if action.op is not Op.REMOVE
        for above in self_and_ancestors(action.path)
    }
    departures: list[Action] = []
    arrivals: list[Action] = []
    for number, planned in enumerate(plan.actions):
        action = msgspec.structs.replace(planned)
        name = f"{TEMPORARY_PREFIX}{id}-{number}.tmp"
        if action.op in (Op.MOVE, Op.CHMOD):
            action.inode = plan.source.stats[action.source].inode
        if action.op is Op.REMOVE:
            action.temporary = join(_anchor(action.path, leaving), name)
        elif action.op in (Op.CREATE, Op.REPLACE):
            action.temporary = join(_anchor(action.path, arriving), name)
        elif action.op is Op.MOVE and not _is_direct(action, leaving, filled):
            temporary = join(_anchor(action.source, leaving), name)
            departures.append(
                Action(Op.DETACH, action.source, action.before, None, "", temporary, action.inode)
            )
            action.source = action.temporary = temporary
        (departures if action.op is Op.REMOVE else arrivals).append(action)
    departures.sort(key=lambda action: (-depth(action.path), action.path))
    arrivals.sort(key=lambda action: (depth(action.path), action.path, action.op is not Op.MOVE))
    return Batch(id, title, departures + arrivals, *_read_only_directories(plan, leaving))


def by_mount(batch: Batch, layout: Layout) -> dict[str, Batch]:
    """No action reaches from one mount into another."""
    parts: dict[str, Batch] = {}

    def part(path: str) -> Batch:
        empty = Batch(f"{batch.id}-{len(parts)}", batch.title, [], {}, {})
        return parts.setdefault(layout.mount_of(path) or ROOT, empty)

    for action in batch.actions:
        part(action.path).actions.append(action)
    for path, mode in batch.modes_before.items():
        part(path).modes_before[path] = mode
    for path, mode in batch.modes_after.items():
        part(path).modes_after[path] = mode
    return parts


def ends(action: Action) -> set[str]:
    """The paths that it changes, as they are named when its turn comes."""
    return {action.path, action.source if action.op is Op.MOVE else action.temporary or action.path}


def waves(actions: Iterable[Action]) -> Iterator[list[Action]]:
    """Runs of actions in which none changes the path by which recovery would find the work of another."""
    wave: list[Action] = []
    changed: dict[str, Op] = {}
    above: set[str] = set()
    for action in actions:
        if any(
            end in above
            or enclosing(parent(end), changed) is not None
            # A disk keeps the renames of one name in order, but a mode is not part of the name.
            or (end in changed and Op.CHMOD in (action.op, changed[end]))
            for end in ends(action)
        ):
            yield wave
            wave, changed, above = [], {}, set()
        wave.append(action)
        for end in ends(action):
            changed[end] = action.op
            if parent(end) not in above:
                above.update(self_and_ancestors(parent(end)))
    yield wave


def _anchor(path: str, unstable: Collection[str]) -> str:
    """The nearest directory above `path` that stays where it is: the place for a temporary name."""
    return parent([above for above in self_and_ancestors(path) if above in unstable or above == path][-1])


def _is_direct(move: Action, leaving: Collection[str], filled: Collection[str]) -> bool:
    """Whether the source can stay where it is until its destination is ready."""
    if move.source in filled or enclosing(parent(move.source), leaving) is not None:
        return False
    # A disk that folds names would find the destination taken, by the source itself.
    return fold_name(move.source) != fold_name(move.path)


def _read_only_directories(plan: Plan, leaving: Collection[str]) -> tuple[dict[str, int], dict[str, int]]:
    """The modes of the directories that must be writable while the batch runs: before it, and after."""
    forward = Relocation(plan.moves)
    backward = forward.reversed()
    created = {action.path for action in plan.actions if action.op is Op.CREATE}
    removed = {action.path for action in plan.actions if action.op is Op.REMOVE}
    arriving = created | backward.destinations.keys()
    needed: set[str | None] = {*leaving, *map(parent, leaving)}
    for action in plan.actions:
        if action.op is Op.CHMOD:
            needed.add(action.source)
        elif action.op is not Op.REMOVE:
            holder = parent(action.path)
            if enclosing(holder, arriving) not in created:
                needed.add(backward.forward(holder))
    before: dict[str, int] = {}
    after: dict[str, int] = {}
    for path in filter(None, needed):
        entry = plan.source.entry(path)
        if entry is not None and entry.is_directory and entry.mode & OWNER_ALL != OWNER_ALL:
            before[path] = entry.mode
            if enclosing(path, leaving) not in removed and (moved := forward.forward(path)):
                after[moved] = entry.mode
    for path, _, entry in plan.deltas:
        if (
            entry is not None
            and entry.is_directory
            and (path in after or entry.mode & OWNER_ALL != OWNER_ALL)
        ):
            after[path] = entry.mode
    return before, {path: mode for path, mode in after.items() if mode & OWNER_ALL != OWNER_ALL}
