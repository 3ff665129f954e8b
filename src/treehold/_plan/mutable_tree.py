"""A tree being changed in memory, over a source that is looked at only where it is needed."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from treehold._disk.disk_cache import DiskCache
from treehold._objects.entry import Entry, same_content
from treehold._paths.names import ROOT, join, parts, split


@dataclass(eq=False, slots=True)
class Node:
    entry: Entry
    """Shallow, for a directory."""
    origin: str | None = None
    """Where this very entry is in the source. None for a new one."""
    children: dict[str, "Node | None"] = field(default_factory=dict)
    """Those that have been looked at or changed."""
    hard_link_group: "list[Node] | None" = None
    """The nodes that the draft has hard-linked together, itself among them. They share this list."""


class MutableTree:
    """Paths have no links in them. Whoever changes a path has checked that its parent is a directory."""

    def __init__(self, source: DiskCache) -> None:
        self.source = source
        self.trees = source.trees
        root = source.entry(ROOT)
        assert root is not None
        self.root = Node(root, ROOT)
        self._undo: list[Callable[[], object]] = []

    @contextlib.contextmanager
    def atomically(self) -> Iterator[None]:
        """If the block fails, the draft is as it was."""
        self._undo.clear()
        try:
            yield
        except Exception:
            while self._undo:
                self._undo.pop()()
            raise

    def entry(self, path: str) -> Entry | None:
        node = self.node(path)
        return None if node is None else node.entry

    def save_entry(self, path: str) -> Entry | None:
        """The entry, with its content saved if that is possible, even if it is ignored or oversize."""
        node = self.node(path)
        if node is None:
            return None
        if not (node.entry.id or node.entry.is_directory) and node.origin is not None:
            node.entry = self.source.save_entry(node.origin).with_mode(node.entry.mode)
        return node.entry

    def read_link(self, path: str) -> str:
        entry = self.save_entry(path)
        assert entry is not None
        return os.fsdecode(self.trees.objects.read(entry.id))

    def names(self, path: str) -> list[str]:
        node = self.node(path)
        assert node is not None
        listed = () if node.origin is None else self.source.names(node.origin)
        return [name for name in {**dict.fromkeys(listed), **node.children} if node.children.get(name, node)]

    def children(self, path: str) -> dict[str, Entry]:
        """Those that have not been looked at have only a kind, a mode and a size."""
        node = self.node(path)
        assert node is not None
        listed = {} if node.origin is None else self.source.children(node.origin)
        untouched = {name: entry for name, entry in listed.items() if name not in node.children}
        return untouched | {name: child.entry for name, child in node.children.items() if child is not None}

    def walk(self, path: str) -> Iterator[tuple[str, Entry]]:
        """An entry and all beneath it, ignored or not. Nothing is read."""
        waiting = [(path, entry)] if (entry := self.entry(path)) else []
        while waiting:
            yield (item := waiting.pop())
            if item[1].is_directory:
                with contextlib.suppress(PermissionError):
                    waiting += [
                        (join(item[0], name), child) for name, child in self.children(item[0]).items()
                    ]

    def peek(self, path: str, length: int) -> bytes:
        """The start of a file that `children` listed, without making it part of the plan or saving it."""
        directory, name = split(path)
        holder = self.node(directory)
        assert holder is not None
        node = holder.children.get(name)
        if node is not None and node.entry.id:
            return self.trees.objects.read_range(node.entry.id, 0, length)
        origin = node.origin if node is not None else holder.origin and join(holder.origin, name)
        assert origin is not None
        return self.source.peek(origin, length)

    def put(self, path: str, entry: Entry) -> None:
        """Change what is there if it is of the same kind, else make a new entry."""
        node = self.node(path)
        if node is None or node.entry.kind is not entry.kind:
            self.attach(path, Node(entry))
        elif node.hard_link_group is not None and same_content(node.entry, entry):
            for twin in [
                each for each in node.hard_link_group if each.hard_link_group is node.hard_link_group
            ]:
                self.set(twin, entry=twin.entry.with_mode(entry.mode))
        else:
            self.set(node, entry=entry, hard_link_group=None)

    def set(self, node: Node, **fields: object) -> None:
        for name, value in fields.items():
            self._undo.append(functools.partial(setattr, node, name, getattr(node, name)))
            setattr(node, name, value)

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
        self._undo.append(functools.partial(holder.children.__setitem__, name, self.node(path)))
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
