"""Walking one stored tree, and comparing two.

The walks keep their own stacks, because a tree can be deeper than Python's recursion limit. They push a
directory's children in reverse, so that these come off the stack in order.
"""

from collections.abc import Iterable, Iterator

from treehold._objects.entry import Delta, Entry, ExclusionReason
from treehold._objects.tree import Tree, Trees
from treehold._paths.names import ROOT, join

_NO_CHILDREN = Tree({})
_OMITTED_COUNT = 2
"""The position in `Entry.totals` of the number of omissions."""


def diff_trees(trees: Trees, old: Entry | None, new: Entry | None, path: str = ROOT) -> Iterator[Delta]:
    """Yield a delta for every path that differs between two entries at `path`, parents first.

    Equal subtrees are not read. Nothing is yielded beneath a directory that is omitted on either side,
    because its children there are unknown.
    """
    stack = [(path, old, new)]
    while stack:
        path, old, new = stack.pop()
        if old == new:
            continue
        before = None if old is None else old.shallow()
        after = None if new is None else new.shallow()
        if before != after:
            yield Delta(path, before, after)

        old_tree = _children(trees, old)
        new_tree = _children(trees, new)
        if old_tree is None or new_tree is None or old_tree is new_tree:
            continue
        # Most names are unchanged, and the plain dicts rule those out faster than `Tree.get` would.
        old_entries = old_tree.entries
        new_entries = new_tree.entries
        names = reversed(old_entries | new_entries)
        differing = [name for name in names if old_entries.get(name) != new_entries.get(name)]
        for name in differing:
            old_child = old_tree.get(name)
            new_child = new_tree.get(name)
            if old_child != new_child:
                stack.append((join(path, name), old_child, new_child))


def _children(trees: Trees, entry: Entry | None) -> Tree | None:
    """Return an entry's children, or None if they are unknown. A file or an absent entry has none."""
    if entry is None or not (entry.is_directory or entry.exclusion is ExclusionReason.NOT_REACHED):
        return _NO_CHILDREN
    return trees.read(entry.id) if entry.id else None


def flatten(trees: Trees, entry: Entry, path: str) -> Iterator[tuple[str, Entry]]:
    """Yield the entry at `path` and everything beneath it, parents first. Directories are shallow."""
    stack = [(path, entry)]
    while stack:
        path, entry = stack.pop()
        yield path, entry.shallow()
        if entry.is_directory and entry.id:
            children = trees.read(entry.id).entries
            stack += [(join(path, name), child) for name, child in reversed(children.items())]


def omissions(trees: Trees, entry: Entry, path: str = ROOT) -> Iterator[tuple[str, ExclusionReason]]:
    """Yield each path at or beneath `entry` that was omitted, with the reason.

    A directory that was only partly listed counts as not reached. Internal entries, such as `.git`, do not
    count. Subtrees that omit nothing are not read.
    """
    stack = [(path, entry)]
    while stack:
        path, entry = stack.pop()
        if entry.exclusion is not None and not (entry.id or entry.is_internal):
            yield path, entry.exclusion
            continue
        if entry.totals is None:
            continue
        if entry.totals[_OMITTED_COUNT]:
            tree = trees.read(entry.id)
            if tree.absent is not None:
                yield path, ExclusionReason.NOT_REACHED
            stack += [
                (join(path, name), child)
                for name, child in reversed(tree.entries.items())
                if child.exclusion or (child.totals and child.totals[_OMITTED_COUNT])
            ]


def compose_deltas(oldest_first: Iterable[list[Delta]]) -> list[Delta]:
    """Combine successive lists of deltas into one delta for each path, from its first state to its last.

    A path that ends as it began still has a delta.
    """
    net: dict[str, Delta] = {}
    for deltas in oldest_first:
        for delta in deltas:
            earlier = net.get(delta.path)
            net[delta.path] = delta if earlier is None else Delta(delta.path, earlier.before, delta.after)
    return list(net.values())
