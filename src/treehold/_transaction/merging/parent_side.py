"""The parent's side of a merge: its snapshot, with the omitted entries that the draft has changed."""

from collections.abc import Iterator

from treehold._disk.disk_cache import DiskCache
from treehold._errors import ConflictKind
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Delta, Entry
from treehold._objects.tree import Trees
from treehold._paths.names import is_within
from treehold._store.tables.transactions import StoredConflict, TransactionRow
from treehold._transaction.graft import graft_omitted, read_omitted
from treehold._transaction.merging.merge_trees import is_draft_change


def parent_side(row: TransactionRow, snapshot: Entry, disk: DiskCache) -> Entry:
    """Return the parent's snapshot, with what the disk holds at the omitted paths that the draft has changed."""
    trees = disk.trees
    deltas = list(_changes_to_compare(trees, row))
    in_conflict = [
        Delta(path, conflict.parent, conflict.draft) for conflict in row.conflicts for path in conflict.paths
    ]
    found = read_omitted(trees, snapshot, deltas + in_conflict, disk)
    for path, before, after in deltas:
        if before is None or after is None or not before.is_directory or after.is_directory:
            continue
        # A file replaces this directory. All that the directory holds is in its way, so all of it counts.
        on_disk = disk.entry(path)
        if on_disk is not None and on_disk.is_directory:
            found = {other: entry for other, entry in found.items() if not is_within(other, path)}
            found[path] = disk.save_entry(path)
    return graft_omitted(trees, snapshot, found, disk)


def _changes_to_compare(trees: Trees, row: TransactionRow) -> Iterator[Delta]:
    """Yield the draft's changes, as far as they must be compared with the parent's disk.

    An omitted entry that has been moved is not compared: not where it was, and not with what it displaced.
    """

    def removal_of(path: str) -> Iterator[Delta]:
        return diff_trees(trees, trees.lookup(row.base, path), None, path)

    for delta in filter(is_draft_change, diff_trees(trees, row.base, row.tree)):
        path, before, after = delta
        if before is not None and not before.is_saved:
            yield Delta(path, before, None)
        elif before is not None and after is not None and not after.is_saved:
            yield from removal_of(path)
        else:
            yield delta
    # A rename displaces all that is at its destination, even what it replaces with the same.
    for move in row.moves:
        yield from removal_of(move.destination)


def parent_changes(trees: Trees, row: TransactionRow, parent: Entry) -> list[StoredConflict]:
    """Return a conflict for each change in the parent since the base, as a strict commit needs."""
    return [
        StoredConflict.at(
            delta.path,
            ConflictKind.PARENT_CHANGED,
            base=delta.before,
            parent=delta.after,
            draft=trees.lookup(row.tree, delta.path),
        )
        for delta in diff_trees(trees, row.base, parent)
        if delta.is_change
    ]
