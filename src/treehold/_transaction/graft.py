"""Putting entries into a stored tree beneath directories that the tree lacks or omits.

`TreeBuilder.graft` drops such entries. A transaction needs them, because a draft may edit ignored files.
"""

import contextlib
from collections.abc import Iterable, Mapping

from treehold._disk.disk_cache import DiskCache
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, is_saved_directory
from treehold._objects.tree import Tree, TreeBuilder, Trees
from treehold._paths.names import is_repository_name, parent, self_and_ancestors

Entries = Mapping[str, Entry | None]
"""Entries by their paths. None means that there is nothing at that path."""

_DEFAULT_DIRECTORY_MODE = 0o755


def graft_with_parents(trees: TreeBuilder, tree: Entry, entries: Entries, model: Entry) -> Entry:
    """Return `tree` with these entries. The directories that they need get the modes that they have in `model`."""
    present = [path for path, entry in entries.items() if entry is not None]
    parents = {
        path: _directory_like(trees.lookup(model, path)) for path in _unsaved_ancestors(trees, tree, present)
    }
    return trees.graft(tree, {**entries, **parents})


def graft_omitted(trees: TreeBuilder, tree: Entry, entries: Entries, source: DiskCache) -> Entry:
    """Return `tree` with entries that it had omitted.

    Each omitted directory above them is listed from `source`, and its other children stay omitted.
    """
    to_list = _unsaved_ancestors(trees, tree, entries)
    for path, entry in entries.items():
        if entry is not None and entry.is_directory and not (entry.exclusion or entry.id):
            to_list.add(path)

    listed: dict[str, Entry | None] = {}
    for path in sorted(to_list):
        mode = _directory_like(source.entry(path)).mode
        children = {}
        with contextlib.suppress(OSError):
            children = {
                name: child.with_exclusion(_exclusion_for(name, child))
                for name, child in source.children(path).items()
            }
        listed[path] = trees.write(Tree(children), mode)
    return trees.graft(tree, {**entries, **listed})


def may_be_omitted(trees: Trees, tree: Entry, path: str) -> bool:
    """Return whether the disk could hold something at a path that a tree has not saved.

    Even what the tree lacks may have been added to the parent since, and be ignored there.
    """
    known = trees.lookup(tree, path)
    return known is None or not (known.is_saved or known.is_internal)


def read_omitted(
    trees: Trees, tree: Entry, deltas: Iterable[Delta], source: DiskCache
) -> dict[str, Entry | None]:
    """Return what `source` holds wherever a delta meets something that `tree` omits.

    Content is saved only where the delta has a saved side to compare it with.
    """
    found: dict[str, Entry | None] = {}
    for path, before, after in deltas:
        if not may_be_omitted(trees, tree, path):
            continue
        top = _outermost_missing(source, path)
        entry = source.entry(top)
        if entry is None:
            if trees.lookup(tree, top) is not None:
                found[top] = None
            continue
        if top != path:
            continue  # A file has replaced an ancestor, and that has a delta of its own.
        if entry.is_saved and trees.lookup(tree, path) is None:
            continue  # It is not omitted, only newer than the tree.
        is_compared = any(side is not None and side.is_saved for side in (before, after))
        if is_compared and not entry.is_internal:
            entry = Entry(entry.kind, entry.mode) if entry.is_directory else source.save_entry(path)
        found[path] = entry
    return found


def _outermost_missing(source: DiskCache, path: str) -> str:
    """Return the outermost ancestor of a path that is not a directory in `source`, or else the path itself."""
    outermost = path
    for ancestor in self_and_ancestors(parent(path)):
        entry = source.entry(ancestor)
        if entry is None or not entry.is_directory:
            outermost = ancestor
    return outermost


def _unsaved_ancestors(trees: Trees, tree: Entry, paths: Iterable[str]) -> set[str]:
    """Return the ancestors of these paths that a tree does not have as saved directories."""
    parents = {parent(path) for path in paths}
    ancestors = {ancestor for directory in parents for ancestor in self_and_ancestors(directory)}
    return {ancestor for ancestor in ancestors if not is_saved_directory(trees.lookup(tree, ancestor))}


def _directory_like(model: Entry | None) -> Entry:
    """Return a shallow directory, with the mode of `model` if that is a directory too."""
    mode = model.mode if model is not None and model.is_directory else _DEFAULT_DIRECTORY_MODE
    return Entry(Kind.DIRECTORY, mode)


def _exclusion_for(name: str, entry: Entry) -> ExclusionReason:
    """Return why a child of an ignored directory is omitted."""
    if is_repository_name(name):
        return ExclusionReason.REPOSITORY
    return ExclusionReason.SPECIAL if entry.kind is Kind.SPECIAL else ExclusionReason.IGNORED
