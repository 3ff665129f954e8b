"""Putting entries into a stored tree at places that it does not reach."""

import contextlib
from collections.abc import Callable, Iterable, Mapping

from treehold._disk.disk_cache import DiskCache
from treehold._objects.entry import Delta, Entry, ExclusionReason, Kind, is_saved_directory
from treehold._objects.tree import Tree, TreeBuilder, Trees
from treehold._paths.names import is_repository_name, parent, self_and_ancestors

Entries = Mapping[str, Entry | None]


def _closed(trees: Trees, tree: Entry, paths: Iterable[str]) -> set[str]:
    ways = {above for directory in set(map(parent, paths)) for above in self_and_ancestors(directory)}
    return {above for above in ways if not is_saved_directory(trees.lookup(tree, above))}


def _directories(paths: Iterable[str], model: Callable[[str], Entry | None]) -> dict[str, Entry]:
    return {
        path: Entry(Kind.DIRECTORY, like.mode if (like := model(path)) and like.is_directory else 0o755)
        for path in paths
    }


def placed(trees: TreeBuilder, tree: Entry, entries: Entries, model: Entry) -> Entry:
    """`tree` with these entries. The directories that they need are made as `model` has them."""
    closed = _closed(trees, tree, (path for path, entry in entries.items() if entry is not None))
    return trees.graft(tree, {**entries, **_directories(closed, lambda path: trees.lookup(model, path))})


def pinned(trees: TreeBuilder, tree: Entry, entries: Entries, source: DiskCache) -> Entry:
    """`tree`, knowing these entries that it omitted. Each directory on the way is listed, with the rest omitted."""
    opened = _closed(trees, tree, entries)
    opened |= {
        path
        for path, entry in entries.items()
        if entry and entry.is_directory and not (entry.exclusion or entry.id)
    }
    listed: dict[str, Entry | None] = {}
    for path, entry in sorted(_directories(opened, source.entry).items()):
        children = {}
        with contextlib.suppress(OSError):
            children = {
                name: child.with_exclusion(_why_omitted(name, child))
                for name, child in source.children(path).items()
            }
        listed[path] = trees.write(Tree(children), entry.mode)
    return trees.graft(tree, {**entries, **listed})


def _why_omitted(name: str, entry: Entry) -> ExclusionReason:
    if is_repository_name(name):
        return ExclusionReason.REPOSITORY
    return ExclusionReason.SPECIAL if entry.kind is Kind.SPECIAL else ExclusionReason.IGNORED


def may_be_omitted(trees: Trees, tree: Entry, path: str) -> bool:
    """What a tree lacks may have come to the parent since, and be ignored there."""
    known = trees.lookup(tree, path)
    return known is None or not (known.is_saved or known.is_internal)


def omitted_at(
    trees: Trees, tree: Entry, deltas: Iterable[Delta], source: DiskCache
) -> dict[str, Entry | None]:
    """What `source` holds where a change meets something that `tree` omits. What the change needs is saved."""
    found: dict[str, Entry | None] = {}
    for path, before, after in deltas:
        if not may_be_omitted(trees, tree, path):
            continue
        # What is gone is gone from its outermost missing directory down.
        top = [
            path,
            *(above for above in self_and_ancestors(parent(path)) if not _is_directory(source.entry(above))),
        ][-1]
        entry, is_needed = source.entry(top), any(side and side.is_saved for side in (before, after))
        if entry is not None and (top != path or (entry.is_saved and trees.lookup(tree, top) is None)):
            continue  # it has a delta of its own; or it is covered, and newer than the tree
        if entry is not None and is_needed and not entry.is_internal:
            entry = Entry(entry.kind, entry.mode) if entry.is_directory else source.save_entry(top)
        if entry is not None or trees.lookup(tree, top) is not None:
            found[top] = entry
    return found


def _is_directory(entry: Entry | None) -> bool:
    return entry is not None and entry.is_directory
