"""Planning an undo: each record is applied backwards, newest first, to the tree as it is now.

Most of this module protects data that history does not hold. If a step deleted something that was never saved,
a file that it added may be the only copy of that data, and then the undo must not remove it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from treehold._disk.disk_cache import DiskCache
from treehold._errors import ConflictKind
from treehold._objects.blobs import CHUNK_SIZE
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, Move, same_entry
from treehold._objects.renames import Relocation, pair_moves
from treehold._paths.names import ROOT, depth, enclosing, is_within, parent, self_and_ancestors, split
from treehold._plan.apply_delta import DeltaApplier
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan
from treehold._results.skipped import Reason
from treehold._store.tables.records import RecordBody
from treehold._text.encoding import is_text
from treehold._undo.renamed_files import NewPaths
from treehold._undo.select_steps import Selection


def with_both_ends_of_moves(paths: Collection[str], bodies: Sequence[RecordBody]) -> set[str]:
    """Return these paths, and both ends of each move that has one end among them.

    Reversing half of a move would drop or duplicate something unsaved.
    """
    named = set(paths)
    for body in bodies:
        for move in body.moves:
            if enclosing(move.source, named) or enclosing(move.destination, named):
                named.update(move)
    return named


def plan_undo(
    tree: MutableTree,
    selection: Selection,
    *,
    paths: Collection[str] | None,
    excluded: Collection[str],
    new_paths: NewPaths,
) -> DeltaApplier:
    """Reverse a selection in a tree, and return the applier, which holds the conflicts and the skipped paths.

    Args:
        tree: The tree to change.
        selection: What to reverse.
        paths: Reverse only the changes at or beneath these. None means all.
        excluded: Leave the changes at or beneath these.
        new_paths: Where edited files have been renamed to, so that their edits are reversed there.
    """
    applier = DeltaApplier(tree)
    # Something that vanished late in a step may have been copied early in it.
    lost_anywhere = [delta for _, body in selection.joined for delta in _lost_entries(body, body.moves)]
    for record, body in selection.joined:
        deltas = [
            Delta(path, after, before)
            for path, before, after in body.deltas
            if (paths is None or enclosing(path, paths)) and not (excluded and enclosing(path, excluded))
        ]
        if record.sequence in new_paths:
            deltas = _at_new_paths(tree, deltas, new_paths[record.sequence])
        _reverse_record(applier, tree, body, deltas, lost_anywhere)
    return applier


def keep_directories_of(tree: MutableTree, applier: DeltaApplier, data: Collection[str]) -> None:
    """Put back each directory that an undo would remove, and that holds some data which the tree does not list."""
    directories = {ancestor for path in data for ancestor in self_and_ancestors(parent(path))}
    for path in sorted(directories, key=depth):
        old = tree.source.entry(path)
        new = tree.entry(path)
        if old is None or not old.is_directory or enclosing(path, applier.conflicts):
            continue
        if new is None:
            tree.put(path, Entry(old.kind, old.mode))
            applier.skipped[path] = Reason.NOT_EMPTY
        elif not new.is_directory:
            applier.conflicts[path] = ConflictKind.STRUCTURAL


def _at_new_paths(tree: MutableTree, deltas: list[Delta], new_paths: Mapping[str, str]) -> list[Delta]:
    """Return the deltas, with those of renamed files at their new paths. No path gets two deltas."""
    taken = {delta.path for delta in deltas}
    result = []
    for delta in deltas:
        new_path = new_paths.get(delta.path)
        if new_path is None or new_path in taken or _is_file(tree.entry(delta.path)):
            result.append(delta)
        else:
            taken.add(new_path)
            result.append(delta._replace(path=new_path))
    return result


def _reverse_record(
    applier: DeltaApplier,
    tree: MutableTree,
    body: RecordBody,
    deltas: list[Delta],
    lost_anywhere: list[Delta],
) -> None:
    """Apply `deltas`, which are the wanted part of `body` with their sides swapped."""
    moves_back = applier.possible_moves(_reversed_moves(body.moves), deltas)
    lost = lost_anywhere
    if len(moves_back) < len(body.moves):
        # An omitted entry that cannot be renamed back is as good as lost.
        lost = lost + _lost_entries(body, _reversed_moves(moves_back))
    lost = [delta for delta in lost if not _is_back(tree, delta)]
    moves_back += _moves_of_files_edited_since(tree, deltas, moves_back)

    keep = set(body.brought_in)
    if lost:
        keep |= _possible_copies(tree, body, lost, moves_back)
    directories = {
        path: Entry(before.kind, before.mode)
        for path, before, _ in body.deltas
        if before and before.is_directory
    }
    applier.apply(deltas, moves_back, keep=keep, directories=directories)


def _reversed_moves(moves: Sequence[Move]) -> list[Move]:
    return [Move(destination, source) for source, destination in moves]


def _is_file(entry: Entry | None) -> bool:
    return entry is not None and entry.kind is Kind.FILE


def _moves_of_files_edited_since(tree: MutableTree, deltas: list[Delta], moves: list[Move]) -> list[Move]:
    """Return moves for the files that a record renamed, going by their content, and that have changed since.

    Such a file goes back with its later edits. Removing it and making the old one again would be a conflict.
    """
    already_moved = {end for move in moves for end in move}
    recorded = {delta.path: delta.before for delta in deltas}
    layout = tree.source.layout
    found = []
    for destination, source in pair_moves(deltas).items():
        if enclosing(source, already_moved) or enclosing(destination, already_moved):
            continue
        if layout.mount_of(source) != layout.mount_of(destination):
            continue
        current = tree.entry(source)
        is_edited = (
            _is_file(current) and _is_file(recorded[source]) and not same_entry(current, recorded[source])
        )
        if is_edited and tree.entry(destination) is None:
            found.append(Move(source, destination))
    return found


def _lost_entries(body: RecordBody, moves: Sequence[Move]) -> list[Delta]:
    """Return the omitted entries that a record removed or overwrote, and that none of `moves` accounts for."""
    relocation = Relocation(moves)
    present_after = {delta.path for delta in body.deltas if delta.after is not None}
    renamed = {move.source for move in body.moves}
    lost = []
    for delta in body.deltas:
        path, before, after = delta
        if before is None or before.is_saved or before == after:
            continue
        new_path = relocation.forward(path)
        if new_path != path and new_path in present_after:
            continue
        if path in renamed:
            lost.append(Delta(path, before, None))
        elif delta.has_vanished or before.kind is Kind.FILE:
            lost.append(delta)
    return lost


def _is_back(tree: MutableTree, lost: Delta) -> bool:
    """Return whether a lost entry is at its path again."""
    current = tree.entry(lost.path)
    return current is not None and current == lost.before


def _possible_copies(
    tree: MutableTree, body: RecordBody, lost: list[Delta], moves: Sequence[Move]
) -> set[str]:
    """Return the files that a record wrote which could hold what was lost: as a copy, in pieces, or packed."""
    old_ids = {delta.before.id for delta in body.deltas if delta.before is not None}
    moved_back = {move.source for move in moves}
    vanished = [delta.before for delta in lost if delta.before is not None and delta.has_vanished]
    vanished_file_sizes = {entry.size for entry in vanished if entry.kind is Kind.FILE and entry.size}

    copies = set()
    added: dict[str, Entry] = {}
    for path, before, after in body.deltas:
        if after is None or after.id in old_ids:
            continue
        if before is not None and after.size in vanished_file_sizes:
            copies.add(path)  # It may have been overwritten with a file that vanished.
        has_content = after.kind is Kind.FILE and after.size and after.id
        if has_content and not _is_file(before) and not enclosing(path, moved_back):
            added[path] = after

    # Any added file could be a part of a directory, or a piece of a file that fits in all of them together.
    total_added = sum(entry.size for entry in added.values())
    if any(entry.is_directory for entry in vanished) or any(
        size <= total_added for size in vanished_file_sizes
    ):
        return copies | added.keys()

    lost_sizes = {delta.before.size for delta in lost if delta.before is not None}
    was_truncated = any(before and after and after.size < before.size for _, before, after in lost)
    for path, entry in added.items():
        # A binary file of any size could be a compressed copy.
        if entry.size in lost_sizes or ((vanished_file_sizes or was_truncated) and _is_binary(tree, entry)):
            copies.add(path)
    return copies


def _is_binary(tree: MutableTree, entry: Entry) -> bool:
    return not is_text(tree.trees.objects.read_range(entry.id, 0, CHUNK_SIZE))


def ignore_files_to_keep(disk: DiskCache, selection: Selection) -> set[str]:
    """Return the paths that must stay, because removing them would expose to git what undo has to leave.

    A virtual environment holds a `.gitignore` that ignores everything, itself included. If the steps made such a
    directory and put something unsaved in it, all of it stays. If it was there before, only that file does.
    """
    added = {
        delta.path: delta.after for body in selection.bodies for delta in body.deltas if delta.before is None
    }
    kept = set()
    for path, entry in added.items():
        directory, name = split(path)
        if name != ".gitignore" or entry is None or entry.exclusion is not ExclusionReason.KEPT_ASIDE:
            continue
        if directory == ROOT or not disk.coverage.status_of(directory, is_directory=True).is_covered:
            continue
        unsaved = (other for other, after in added.items() if after is not None and not after.is_saved)
        if any(is_within(other, directory) for other in unsaved):
            kept.add(directory if directory in added else path)
    return kept


def as_shown(plan: Plan) -> Plan:
    """Return a plan for display, in which a file is added if it takes the name of an unsaved one that moves away.

    Otherwise it would be in no list of changes, because one side of its delta is unknown.
    """
    sources = {move.source for move in plan.moves}
    deltas = []
    for path, before, after in plan.deltas:
        is_vacated = path in sources and before is not None and not before.is_saved
        is_added = is_vacated and after is not None and after.is_saved
        deltas.append(Delta(path, None if is_added else before, after))
    return replace(plan, deltas=deltas)


def set_aside(plan: Plan, paths: Collection[str], wanted: Callable[[str], Entry | None]) -> None:
    """Mark the ignored files among these paths as kept aside in a plan, so that no diff shows their content.

    A plan goes by the ignore rules on the disk. If it changes those too, what counts for a file that it writes is
    whether the entry that is `wanted` at that path was kept aside.
    """
    changes_rules = any(split(delta.path)[1] == ".gitignore" for delta in plan.deltas)

    def aside(entry: Entry | None, model: Entry | None) -> Entry | None:
        if entry is None or not entry.id:
            return entry
        was_aside = model is not None and model.exclusion is ExclusionReason.KEPT_ASIDE
        is_ignored = was_aside or entry.exclusion is not None
        return entry.with_exclusion(ExclusionReason.KEPT_ASIDE) if is_ignored else entry

    for index, (path, before, after) in enumerate(plan.deltas):
        if path in paths:
            model = wanted(path) if changes_rules else None
            plan.deltas[index] = Delta(path, aside(before, None), aside(after, model))
