"""What lies in ignored directories, as it was last written or seen. It is kept for quotas, and holds no content."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from treehold._objects.diff import flatten
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, Move, is_saved_directory
from treehold._objects.tree import Tree, TreeBuilder, Trees
from treehold._paths.names import ROOT, parent, self_and_ancestors

_DIRECTORY = Entry(Kind.DIRECTORY, 0)


class SizedTree(NamedTuple):
    tree: Entry
    ignored_sizes: Entry | None


def is_excluded_directory(entry: Entry | None) -> bool:
    return entry is not None and entry.is_directory and entry.exclusion is not None and not entry.is_internal


def update_ignored_sizes(
    trees: TreeBuilder,
    old: SizedTree,
    tree: Entry,
    deltas: Iterable[Delta],
    seen: Mapping[str, Entry | None],
    moves: Iterable[Move] = (),
) -> Entry | None:
    """The shadow of `tree`, which `deltas` lead to. `seen` are entries that the tree may have had no place for."""
    shadow, changes = old.ignored_sizes, dict[str, Entry | None]()
    closed = [
        each for each in deltas if is_excluded_directory(each.before) or is_excluded_directory(each.after)
    ]
    arrivals = {
        after.identity: path
        for path, _, after in closed
        if after and after.identity and is_excluded_directory(after)
    }
    renames = list(moves) or [
        Move(path, place)
        for path, before, _ in closed
        if before and (place := arrivals.get(before.identity, path)) != path
    ]
    for path, _, after in closed:
        if not (after and after.is_directory):
            changes[path] = None
        elif (
            is_excluded_directory(after)
            and (whole := trees.lookup(old.tree, path))
            and is_saved_directory(whole)
        ):
            changes |= dict(flatten(trees, whole, path))
    verdicts: dict[str, bool] = {}
    for path, entry in seen.items():
        if (directory := parent(path)) not in verdicts:
            verdicts[directory] = not is_saved_directory(trees.lookup(tree, directory))
        if verdicts[directory] and path != ROOT:
            changes[path] = entry
    changes = {path: entry and _bare(entry) for path, entry in changes.items()}
    for source, destination in renames:
        if shadow is not None and is_saved_directory(carried := trees.lookup(shadow, source)):
            changes |= {source: changes.get(source), destination: carried}
    wanted = [path for path, entry in changes.items() if entry is not None]
    if not wanted and (shadow is None or not changes):
        return shadow
    way = {
        above: _DIRECTORY for directory in set(map(parent, wanted)) for above in self_and_ancestors(directory)
    }
    return trees.graft(
        shadow or trees.write(Tree({}), 0),
        way | {path: entry for path, entry in changes.items() if entry or path not in way},
    )


def _bare(entry: Entry) -> Entry:
    return (
        _DIRECTORY
        if entry.is_directory
        else Entry(entry.kind, 0, entry.size, exclusion=ExclusionReason.IGNORED)
    )


def ignored_paths(trees: Trees, shadow: Entry | None) -> list[str]:
    return [] if shadow is None else [path for path, _ in flatten(trees, shadow, ROOT)]
