"""Changing a draft: by a plan of edits, or by what a scan found changed in its checkout.

The base omits ignored entries, as any snapshot does. So when the draft first changes one, that entry is read from
the parent's disk and added to the base, which gives the merge something to compare with.
"""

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
from treehold._transaction.graft import Entries, graft_omitted, may_be_omitted


def after_plan(row: TransactionRow, plan: Plan, parent_disk: DiskCache) -> TransactionRow:
    """Return the row with a plan, which was made on its draft, applied to that draft."""
    trees = plan.source.trees
    row = _add_to_base(trees, row, _omitted_entries_changed(row.tree, plan), plan.source, parent_disk)
    tree = _apply_actions(trees, row.tree, plan)
    moves = valid_moves(trees, _compose_moves(row.moves, plan.moves), row.base, tree)
    return replace(row, tree=tree, moves=moves, hard_links=_hard_links_after(row.hard_links, plan))


def after_checkout_changes(
    row: TransactionRow, deltas: list[Delta], source: DiskCache, parent_disk: DiskCache
) -> TransactionRow:
    """Return the row with the changes from its checkout applied to its draft.

    `source` is the draft as it was before them. The new trees are built in its buffer.
    """
    trees = source.trees
    for path, before, after in deltas:
        if before is not None or after is None:
            continue
        known = trees.lookup(row.tree, path)
        if known is None:
            continue
        # The checkout never had what the parent omits. So a file of the same name is new, and a commit finds
        # the two in conflict. Two directories are merged.
        if not (known.is_directory and after.is_directory):
            row = _add_to_base(trees, row, {path: None}, source, parent_disk)
        elif not known.id:
            row = _add_to_base(trees, row, {path: Entry(known.kind, known.mode)}, source, parent_disk)
    tree = trees.graft(row.tree, {path: after for path, _, after in deltas})
    return replace(row, tree=tree, moves=valid_moves(trees, row.moves, row.base, tree))


def valid_moves(trees: Trees, moves: list[Move], old: Entry, new: Entry) -> list[Move]:
    """Return the moves that lead from an entry of `old` to one of the same kind in `new`.

    A move is left out if the move of a directory above it already takes the entry there.
    """
    connected = []
    for move in moves:
        before = trees.lookup(old, move.source)
        after = trees.lookup(new, move.destination)
        if before is not None and after is not None and before.kind is after.kind:
            connected.append(move)
    relocation = Relocation(connected)

    def is_implied(move: Move) -> bool:
        directory, name = split(move.source)
        new_directory = relocation.forward(directory)
        return new_directory is not None and join(new_directory, name) == move.destination

    return [move for move in connected if not is_implied(move)]


def _omitted_entries_changed(tree: Entry, plan: Plan) -> dict[str, Entry | None]:
    """Return what a plan found at the paths that it changes and that `tree` omits, by their paths before it."""
    source = plan.source
    trees = source.trees
    found: dict[str, Entry | None] = {
        path: before for path, before, _ in plan.deltas if before and may_be_omitted(trees, tree, path)
    }

    # Where the plan adds an entry, the base must know that there was none.
    moves_back = Relocation(plan.moves).reversed()
    for action in plan.actions:
        if action.op not in (Op.CREATE, Op.MOVE):
            continue
        directory, name = split(action.path)
        old_directory = moves_back.forward(directory)
        if old_directory is None:
            continue
        directory_entry = source.entry(old_directory)
        if directory_entry is None or not directory_entry.is_directory:
            continue
        old_path = join(old_directory, name)
        is_known_absent = (
            is_saved_directory(trees.lookup(tree, old_directory)) and trees.lookup(tree, old_path) is None
        )
        if not is_known_absent and source.entry(old_path) is None:
            found[old_path] = None
    return found


def _add_to_base(
    trees: TreeBuilder, row: TransactionRow, entries: Entries, source: DiskCache, parent_disk: DiskCache
) -> TransactionRow:
    """Return the row with entries that it omitted in both its base and its draft. Paths are the draft's."""
    moves_back = Relocation(row.moves).reversed()
    base_entries = {}
    for path, entry in entries.items():
        if base_path := moves_back.forward(path):
            base_entries[base_path] = entry
    return replace(
        row,
        base=graft_omitted(trees, row.base, base_entries, parent_disk),
        tree=graft_omitted(trees, row.tree, entries, source),
    )


def _apply_actions(trees: TreeBuilder, tree: Entry, plan: Plan) -> Entry:
    """Return a stored tree with a plan's actions applied, in the order that the writer would use on a disk."""
    # Entries leave deepest first, so that a move takes along only what is still in it.
    leaving = [action.source or action.path for action in plan.actions if action.op in (Op.MOVE, Op.REMOVE)]
    detached: dict[str, Entry | None] = {}
    for _, same_depth in itertools.groupby(sorted(leaving, key=depth, reverse=True), depth):
        paths = list(same_depth)
        detached |= {path: trees.lookup(tree, path) for path in paths}
        tree = trees.graft(tree, dict.fromkeys(paths))

    after = {delta.path: delta.after for delta in plan.deltas}
    arriving = {destination: detached[source] for source, destination in plan.moves}
    changed = {}
    for action in plan.actions:
        if action.op is Op.CREATE and action.after is not None:
            arriving |= {path: after[path] for path, _ in flatten(trees, action.after, action.path)}
        elif action.op in (Op.REPLACE, Op.CHMOD):
            changed[action.path] = after[action.path]
    return trees.graft(trees.graft(tree, arriving), changed)


def _compose_moves(earlier: list[Move], later: list[Move]) -> list[Move]:
    """Return the moves that have the effect of two batches of moves, one after the other."""
    earlier_back = Relocation(earlier).reversed()
    later_forward = Relocation(later)
    destinations = {}
    for source, middle in earlier:
        if destination := later_forward.forward(middle):
            destinations[source] = destination
    for middle, destination in later:
        if origin := earlier_back.forward(middle):
            destinations[origin] = destination
    return [Move(source, destination) for source, destination in destinations.items()]


def _hard_links_after(hard_links: dict[str, str], plan: Plan) -> dict[str, str]:
    """Return the draft's hard links, each with its original, after a plan. Rewriting either end breaks a link."""
    relocation = Relocation(plan.moves)

    def new_path(path: str) -> str:
        return relocation.forward(path) or path

    rewritten = {
        action.source or action.path for action in plan.actions if action.op in (Op.REPLACE, Op.REMOVE)
    }
    links = {
        new_path(link): new_path(original)
        for link, original in hard_links.items()
        if link not in rewritten and original not in rewritten
    }
    for existing, paths in plan.hard_link_groups:
        original = paths[0] if existing is None else new_path(existing)
        links |= {path: links.get(original, original) for path in paths if path != original}
    return links
