"""The sizes of what lies in ignored directories, for quotas.

A snapshot does not enter an ignored directory, but what treehold writes there must still count against a quota.
So a second tree is kept beside the last known one. It has the kind and size of each such path, as treehold last
wrote or saw it, and no content.
"""

from collections.abc import Iterable, Mapping

import msgspec

from treehold._objects.diff import flatten
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, Move, is_saved_directory
from treehold._objects.tree import Tree, TreeBuilder, Trees
from treehold._paths.names import ROOT, parent, self_and_ancestors

_DIRECTORY = Entry(Kind.DIRECTORY, mode=0)

_Changes = dict[str, Entry | None]
"""The new entry for each path. None removes the path."""


class SizedTree(msgspec.Struct, frozen=True):
    """A tree together with its ignored sizes, which are None until there has been something to note."""

    tree: Entry
    ignored_sizes: Entry | None


def is_excluded_directory(entry: Entry | None) -> bool:
    """Return whether an entry is a directory that snapshots do not enter, other than a `.git` or the store."""
    return entry is not None and entry.is_directory and entry.exclusion is not None and not entry.is_internal


def ignored_paths(trees: Trees, ignored_sizes: Entry | None) -> list[str]:
    """Return every path in a tree of ignored sizes, including the directories that lead to them."""
    if ignored_sizes is None:
        return []
    return [path for path, _ in flatten(trees, ignored_sizes, ROOT)]


def update_ignored_sizes(
    trees: TreeBuilder,
    old: SizedTree,
    tree: Entry,
    deltas: Iterable[Delta],
    seen: Mapping[str, Entry | None],
    moves: Iterable[Move] = (),
) -> Entry | None:
    """Return the ignored sizes that go with a new tree.

    Args:
        trees: Takes the trees that are written.
        old: The previous tree, and its ignored sizes.
        tree: The new tree.
        deltas: The differences from the previous tree to the new one.
        seen: Paths that were read or written, including any that `tree` cannot hold because they are in an
            excluded directory.
        moves: The renames, if they are known. Otherwise those of excluded directories are found by identity.
    """
    directory_deltas = [
        delta for delta in deltas if is_excluded_directory(delta.before) or is_excluded_directory(delta.after)
    ]
    changes = _directory_changes(trees, old.tree, directory_deltas) | _seen_outside_tree(trees, tree, seen)
    changes = {path: None if entry is None else _size_only(entry) for path, entry in changes.items()}

    if old.ignored_sizes is not None:
        for source, destination in list(moves) or _renamed_directories(directory_deltas):
            moved = trees.lookup(old.ignored_sizes, source)
            if is_saved_directory(moved):
                changes.setdefault(source, None)
                changes[destination] = moved
    return _apply_changes(trees, old.ignored_sizes, changes)


def _directory_changes(trees: Trees, old_tree: Entry, directory_deltas: list[Delta]) -> _Changes:
    """Drop the excluded directories that have gone, and add what a directory held if it has become excluded."""
    changes: _Changes = {}
    for path, _, after in directory_deltas:
        if after is None or not after.is_directory:
            changes[path] = None
        elif is_excluded_directory(after):
            saved = trees.lookup(old_tree, path)
            if saved is not None and is_saved_directory(saved):
                changes.update(flatten(trees, saved, path))
    return changes


def _seen_outside_tree(trees: Trees, tree: Entry, seen: Mapping[str, Entry | None]) -> _Changes:
    """Return those of the seen entries whose parent is not a saved directory of `tree`."""
    changes: _Changes = {}
    is_saved: dict[str, bool] = {}
    for path, entry in seen.items():
        directory = parent(path)
        if directory not in is_saved:
            # Nothing is saved beneath a directory that is not, and a lookup there would be slow in a deep tree.
            may_be_saved = is_saved.get(parent(directory), True)
            is_saved[directory] = may_be_saved and is_saved_directory(trees.lookup(tree, directory))
        if not is_saved[directory] and path != ROOT:
            changes[path] = entry
    return changes


def _renamed_directories(directory_deltas: list[Delta]) -> list[Move]:
    """Return the renames of excluded directories, which keep their identity under the new name."""
    new_paths = {}
    for path, _, after in directory_deltas:
        if after is not None and after.identity and is_excluded_directory(after):
            new_paths[after.identity] = path
    renames = []
    for path, before, _ in directory_deltas:
        if before is not None:
            new_path = new_paths.get(before.identity, path)
            if new_path != path:
                renames.append(Move(path, new_path))
    return renames


def _apply_changes(trees: TreeBuilder, ignored_sizes: Entry | None, changes: _Changes) -> Entry | None:
    """Graft changes onto the ignored sizes, adding the directories that lead to each new entry."""
    present = [path for path, entry in changes.items() if entry is not None]
    if not changes or (not present and ignored_sizes is None):
        return ignored_sizes

    grafts: _Changes = {}
    for directory in set(map(parent, present)):
        grafts.update(dict.fromkeys(self_and_ancestors(directory), _DIRECTORY))
    for path, entry in changes.items():
        if entry is None:
            grafts.setdefault(path, None)  # a directory stays if a new entry is beneath it
        else:
            grafts[path] = entry
    if ignored_sizes is None:
        ignored_sizes = trees.write(Tree({}), _DIRECTORY.mode)
    return trees.graft(ignored_sizes, grafts)


def _size_only(entry: Entry) -> Entry:
    if entry.is_directory:
        return _DIRECTORY
    return Entry(entry.kind, mode=0, size=entry.size, exclusion=ExclusionReason.IGNORED)
