"""Walking stored trees: alone, or two side by side."""

from collections.abc import Iterable, Iterator

from treehold._objects.entry import Delta, Entry, ExclusionReason
from treehold._objects.tree import Tree, Trees
from treehold._paths.names import ROOT, join

_NOTHING = Tree({})


def diff_trees(trees: Trees, old: Entry | None, new: Entry | None, path: str = ROOT) -> Iterator[Delta]:
    """Every path that differs, parents first. Equal subtrees are not read, nor what faces an omission."""
    stack = [(path, old, new)]
    while stack:
        path, old, new = stack.pop()
        if old == new:
            continue
        delta = Delta(path, old and old.shallow(), new and new.shallow())
        if delta.before != delta.after:
            yield delta
        old_tree, new_tree = _children(trees, old), _children(trees, new)
        if old_tree is not None and new_tree is not None and old_tree is not new_tree:
            olds, news = old_tree.entries, new_tree.entries
            for name in [name for name in reversed(olds | news) if olds.get(name) != news.get(name)]:
                if (before := old_tree.get(name)) != (after := new_tree.get(name)):
                    stack.append((join(path, name), before, after))


def _children(trees: Trees, entry: Entry | None) -> Tree | None:
    """None if nothing is known of them."""
    if entry is None or not (entry.is_directory or entry.exclusion is ExclusionReason.NOT_REACHED):
        return _NOTHING
    return trees.read(entry.id) if entry.id else None


def flatten(trees: Trees, entry: Entry, path: str) -> Iterator[tuple[str, Entry]]:
    """`entry` and everything beneath it, parents first. Directories are shallow."""
    stack = [(path, entry)]
    while stack:
        path, entry = stack.pop()
        yield path, entry.shallow()
        if entry.is_directory and entry.id:
            stack += [(join(path, name), child) for name, child in trees.read(entry.id).entries.items()][::-1]


def omissions(trees: Trees, entry: Entry, path: str = ROOT) -> Iterator[tuple[str, ExclusionReason]]:
    """What was left out at or beneath `entry`. Subtrees that left nothing out are not read."""
    stack = [(path, entry)]
    while stack:
        path, entry = stack.pop()
        if entry.exclusion is not None and not (entry.id or entry.is_internal):
            yield path, entry.exclusion
        elif entry.totals is not None and entry.totals[2]:
            tree = trees.read(entry.id)
            if tree.absent is not None:
                yield path, ExclusionReason.NOT_REACHED
            stack += [
                (join(path, name), child)
                for name, child in reversed(tree.entries.items())
                if child.exclusion or child.totals
            ]


def compose_deltas(oldest_first: Iterable[list[Delta]]) -> list[Delta]:
    """Each path from the first time it was touched to the last."""
    net: dict[str, Delta] = {}
    for deltas in oldest_first:
        for delta in deltas:
            earlier = net.get(delta.path)
            net[delta.path] = delta if earlier is None else Delta(delta.path, earlier.before, delta.after)
    return list(net.values())
