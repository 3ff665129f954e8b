"""The part of a draft that a partial commit takes: its changes at some paths, or some of its hunks."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from treehold._errors import InvalidArgumentError, NotFoundError
from treehold._history.result_builder import ResultBuilder
from treehold._objects.entry import Entry, same_entry
from treehold._objects.tree import TreeBuilder
from treehold._results.file_change import MAX_TEXT_BYTES, FileChange, sides_of
from treehold._results.find_hunks import find_hunks
from treehold._results.hunk import HunkName
from treehold._store.tables.transactions import TransactionRow
from treehold._text.partial import line_changes
from treehold._transaction.merging import transitions


def with_only_paths(trees: TreeBuilder, row: TransactionRow, paths: Collection[str]) -> TransactionRow:
    """Return the row with only the draft's changes at these paths."""
    for path in paths:
        if trees.lookup(row.base, path) is None and trees.lookup(row.tree, path) is None:
            raise NotFoundError("it is neither in the draft nor in its base.", path=path)
    return transitions.restricted(trees, row, paths)


def with_only_hunks(
    trees: TreeBuilder, row: TransactionRow, names: Sequence[HunkName], results: ResultBuilder
) -> TransactionRow:
    """Return the row with only these hunks of the draft's diff."""
    changes = results.difference(row.base, row.tree, None, MAX_TEXT_BYTES, row.moves)
    hint = "An id fits only until the draft changes the file again, or a part of it is committed."
    whole_paths: set[str] = set()
    block_starts: dict[str, set[int]] = {}
    for change, _, starts in find_hunks(changes, names, owner="the draft", hint=hint):
        if starts is None:
            whole_paths |= {change.path, change.moved_from or change.path}
        else:
            block_starts.setdefault(change.path, set()).update(starts)

    part = transitions.restricted(trees, row, {*whole_paths, *block_starts})
    partial_files: dict[str, Entry | None] = {}
    for change in (*changes, *changes.kept_aside):
        if change.path in whole_paths:
            continue
        if change.path in block_starts:
            partial_files[change.path] = _with_only_blocks(trees, change, block_starts[change.path])
        elif change.hunks and not same_entry(
            trees.lookup(part.tree, change.path), trees.lookup(row.base, change.path)
        ):
            raise InvalidArgumentError(
                "its change cannot be left out, because a hunk that was chosen moves or replaces it.",
                path=change.path,
                hint="Choose its hunks too.",
            )
    return replace(part, tree=trees.graft(part.tree, partial_files))


def _with_only_blocks(trees: TreeBuilder, change: FileChange, starts: set[int]) -> Entry | None:
    """Return a file with only some of its changed blocks. A change of mode goes with the last of them."""
    before, after = sides_of(change)
    if before is None or after is None:
        return after
    changes = line_changes(trees.buffer.read(before.id), trees.buffer.read(after.id))
    if changes is None or len(starts) == len(changes.blocks):
        return after
    data = changes.without({block.old_start for block in changes.blocks} - starts)
    return replace(before, size=len(data), id=trees.buffer.add(data))
