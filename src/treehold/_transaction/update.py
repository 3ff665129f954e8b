"""Taking a draft forward: by a plan of edits, or by what changed in its checkout."""

import itertools

from msgspec.structs import replace

from treehold._disk.disk_cache import DiskCache
from treehold._objects.diff import flatten
from treehold._objects.entry import Delta, Entry, Move, is_saved_directory
from treehold._objects.renames import Relocation
from treehold._objects.tree import TreeBuilder, Trees
from treehold._paths.names import depth, join, split
from treehold._plan.plan import Plan
from treehold._store.tables.journal import Op
from treehold._store.tables.transactions import TransactionRow
from treehold._transaction.graft import Entries, may_be_omitted, pinned


def after_plan(row: TransactionRow, plan: Plan, in_parent: DiskCache) -> TransactionRow:
    source, trees = plan.source, plan.source.trees
    row = _with_base(trees, row, _first_touched(row.tree, plan), source, in_parent)
    tree, forward = _carried_out(trees, row.tree, plan), Relocation(plan.moves)
    written = {each.source or each.path for each in plan.actions if each.op in (Op.REPLACE, Op.REMOVE)}
    hard_links = {
        forward.forward(link) or link: forward.forward(first) or first
        for link, first in row.hard_links.items()
        if link not in written and first not in written
    }
    for existing, paths in plan.hard_link_groups:
        first = paths[0] if existing is None else forward.forward(existing) or existing
        hard_links |= {path: hard_links.get(first, first) for path in paths if path != first}
    moves = real_moves(trees, _composed(row, plan), row.base, tree)
    return replace(row, tree=tree, moves=moves, hard_links=hard_links)


def after_outside(
    row: TransactionRow, deltas: list[Delta], source: DiskCache, in_parent: DiskCache
) -> TransactionRow:
    """`source` is the draft as it was, and takes the new trees."""
    trees = source.trees
    # The checkout never had what the parent omits. So a namesake is new, and a commit finds the two in conflict.
    for path, before, after in deltas:
        known = None if before or not after else trees.lookup(row.tree, path)
        if after and known and not (known.id and known.is_directory and after.is_directory):
            entry = Entry(known.kind, known.mode) if known.is_directory and after.is_directory else None
            row = _with_base(trees, row, {path: entry}, source, in_parent)
    tree = trees.graft(row.tree, {path: after for path, _, after in deltas})
    return replace(row, tree=tree, moves=real_moves(trees, row.moves, row.base, tree))


def real_moves(trees: Trees, moves: list[Move], old: Entry, new: Entry) -> list[Move]:
    """Those that lead from an entry of one tree to its like in the other, and that no outer move implies."""
    kept = [
        move
        for move in moves
        if (before := trees.lookup(old, move.source)) is not None
        and (after := trees.lookup(new, move.destination)) is not None
        and before.kind is after.kind
    ]
    outer = Relocation(kept)

    def is_implied(source: str, destination: str) -> bool:
        directory, name = split(source)
        return join(outer.forward(directory) or "\0", name) == destination

    return [move for move in kept if not is_implied(*move)]


def _first_touched(tree: Entry, plan: Plan) -> dict[str, Entry | None]:
    """What the plan found at the omitted paths that it changes, by their names before it."""
    source, trees, back = plan.source, plan.source.trees, Relocation(plan.moves).reversed()
    found: dict[str, Entry | None] = {
        path: before for path, before, _ in plan.deltas if before and may_be_omitted(trees, tree, path)
    }
    for directory, name in (split(each.path) for each in plan.actions if each.op in (Op.CREATE, Op.MOVE)):
        if (holder := back.forward(directory)) and (entry := source.entry(holder)) and entry.is_directory:
            is_known = (
                is_saved_directory(trees.lookup(tree, holder))
                and trees.lookup(tree, join(holder, name)) is None
            )
            if not is_known and source.entry(join(holder, name)) is None:
                found[join(holder, name)] = None
    return found


def _with_base(
    trees: TreeBuilder, row: TransactionRow, entries: Entries, source: DiskCache, in_parent: DiskCache
) -> TransactionRow:
    """An omitted path gets its base when the draft first changes it."""
    back = Relocation(row.moves).reversed()
    in_base = {origin: entry for path, entry in entries.items() if (origin := back.forward(path))}
    return replace(
        row, base=pinned(trees, row.base, in_base, in_parent), tree=pinned(trees, row.tree, entries, source)
    )


def _carried_out(trees: TreeBuilder, tree: Entry, plan: Plan) -> Entry:
    """As the writer would: what leaves goes deepest first, and a move takes along all that is left in it."""
    leaving = [each.source or each.path for each in plan.actions if each.op in (Op.MOVE, Op.REMOVE)]
    taken: dict[str, Entry | None] = {}
    for _, level in itertools.groupby(sorted(leaving, key=depth, reverse=True), depth):
        paths = list(level)
        taken |= {path: trees.lookup(tree, path) for path in paths}
        tree = trees.graft(tree, dict.fromkeys(paths))
    after = {delta.path: delta.after for delta in plan.deltas}
    arriving = {destination: taken[source] for source, destination in plan.moves}
    for action in plan.actions:
        if action.op is Op.CREATE and action.after is not None:
            arriving |= {path: after[path] for path, _ in flatten(trees, action.after, action.path)}
    changed = {each.path: after[each.path] for each in plan.actions if each.op in (Op.REPLACE, Op.CHMOD)}
    return trees.graft(trees.graft(tree, arriving), changed)


def _composed(row: TransactionRow, plan: Plan) -> list[Move]:
    back, forward = Relocation(row.moves).reversed(), Relocation(plan.moves)
    moves = {source: place for source, end in row.moves if (place := forward.forward(end))}
    moves |= {origin: end for source, end in plan.moves if (origin := back.forward(source))}
    return [Move(*ends) for ends in moves.items()]
