"""A tree being changed in memory, over a source that is looked at only where it is needed."""

import os
from dataclasses import dataclass, field

from treehold._observe.live import Live
from treehold._paths.names import ROOT, join, parts, split
from treehold._store.entries import Entry


@dataclass(eq=False, slots=True)
class Node:
    entry: Entry
    """Shallow, for a directory."""
    origin: str | None = None
    """Where this very entry is in the source. None for a new one."""
    children: dict[str, "Node | None"] = field(default_factory=dict)
    """Those that have been looked at or changed."""


class Draft:
    """Paths have no links in them. Whoever changes a path has checked that its parent is a directory."""

    def __init__(self, source: Live) -> None:
        self.source = source
        self.trees = source.trees
        root = source.entry(ROOT)
        assert root is not None
        self.root = Node(root, ROOT)

    def entry(self, path: str) -> Entry | None:
        node = self.node(path)
        return None if node is None else node.entry

    def saved(self, path: str) -> Entry | None:
        """The entry, with its content saved if that is possible, even if it is ignored or oversize."""
        node = self.node(path)
        if node is None:
            return None
        if not (node.entry.id or node.entry.is_directory) and node.origin is not None:
            node.entry = self.source.saved(node.origin).with_mode(node.entry.mode)
        return node.entry

    def read_link(self, path: str) -> str:
        entry = self.saved(path)
        assert entry is not None
        return os.fsdecode(self.trees.objects.read(entry.id))

    def names(self, path: str) -> list[str]:
        node = self.node(path)
        assert node is not None
        on_disk = () if node.origin is None else self.source.names(node.origin)
        untouched = [name for name in on_disk if name not in node.children]
        return untouched + [name for name, child in node.children.items() if child is not None]

    def put(self, path: str, entry: Entry) -> None:
        """Change what is there if it is of the same kind, else make a new entry."""
        node = self.node(path)
        if node is not None and node.entry.kind is entry.kind:
            node.entry = entry
        else:
            self.attach(path, Node(entry))

    def detach(self, path: str) -> Node:
        """Take an entry out, with all beneath it. It is removed unless it is attached again."""
        node = self.node(path)
        assert node is not None
        self.attach(path, None)
        return node

    def attach(self, path: str, node: Node | None) -> None:
        directory, name = split(path)
        holder = self.node(directory)
        assert holder is not None and holder.entry.is_directory and path != ROOT
        holder.children[name] = node

    def node(self, path: str) -> Node | None:
        node = self.root
        for name in parts(path):
            if name not in node.children:
                if node.origin is None or not node.entry.is_directory:
                    return None
                origin = join(node.origin, name)
                entry = self.source.entry(origin)
                node.children[name] = None if entry is None else Node(entry, origin)
            child = node.children[name]
            if child is None:
                return None
            node = child
        return node
