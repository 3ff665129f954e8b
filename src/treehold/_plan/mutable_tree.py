"""A tree that is changed in memory, over a source that is read only where it is needed."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator

import msgspec

from treehold._disk.disk_cache import DiskCache
from treehold._objects.entry import Entry, same_content
from treehold._paths.names import ROOT, join, split


class Node(msgspec.Struct, eq=False):
    """One entry of a mutable tree. It keeps its identity when it is moved, which is how a plan finds moves."""

    entry: Entry
    """What it is now. For a directory, this is shallow."""
    origin: str | None = None
    """The path that this very entry has in the source, or None if it is new."""
    children: dict[str, "Node | None"] = msgspec.field(default_factory=dict)
    """The children that have been read or changed. None marks a name that is absent."""
    hard_link_group: "list[Node] | None" = None
    """The nodes that edits have hard-linked together, this one among them. They all share this list."""


class MutableTree:
    """The files as they will be after some changes. `make_plan` turns it into actions for the writer.

    Its paths must have no symbolic links in them. Whoever changes a path must have checked that its parent is
    a directory.

    Attributes:
        source: The files as they are before the changes.
        trees: Where new content and new directories are built.
        rewritten: The files that were given whole new content, rather than edited.
    """

    def __init__(self, source: DiskCache) -> None:
        self.source = source
        self.trees = source.trees
        root = source.entry(ROOT)
        assert root is not None
        self.root = Node(root, ROOT)
        self.rewritten: set[str] = set()
        self._rollback: list[Callable[[], object]] = []
        # Some of the directories, by path, so that a lookup in a deep tree need not start at the root.
        self._directories = {ROOT: self.root}

    @contextlib.contextmanager
    def atomically(self) -> Iterator[None]:
        """Roll back the changes that the block made, if it raises. Blocks cannot be nested."""
        self._rollback.clear()
        try:
            yield
        except Exception:
            while self._rollback:
                reverse_change = self._rollback.pop()
                reverse_change()
            self._directories = {ROOT: self.root}
            raise

    def entry(self, path: str) -> Entry | None:
        """Return the entry at a path, or None if there is none."""
        node = self.node(path)
        return None if node is None else node.entry

    def save_entry(self, path: str) -> Entry | None:
        """Return the entry at a path, with its content saved if possible, even if it is ignored or oversize."""
        node = self.node(path)
        if node is None:
            return None
        if not (node.entry.id or node.entry.is_directory) and node.origin is not None:
            node.entry = self.source.save_entry(node.origin).with_mode(node.entry.mode)
        return node.entry

    def read_link(self, path: str) -> str:
        """Return the target of a symbolic link, which must exist."""
        entry = self.save_entry(path)
        assert entry is not None
        return os.fsdecode(self.trees.objects.read(entry.id))

    def names(self, path: str) -> list[str]:
        """Return the names in a directory, which must exist."""
        node = self.node(path)
        assert node is not None
        in_source = () if node.origin is None else self.source.names(node.origin)
        is_present = dict.fromkeys(in_source, True)
        for name, child in node.children.items():
            is_present[name] = child is not None
        return [name for name in is_present if is_present[name]]

    def children(self, path: str) -> dict[str, Entry]:
        """Return the entries in a directory, by name. Those not read yet have only a kind, a mode and a size."""
        node = self.node(path)
        assert node is not None
        in_source = {} if node.origin is None else self.source.children(node.origin)
        untouched = {name: entry for name, entry in in_source.items() if name not in node.children}
        return untouched | {name: child.entry for name, child in node.children.items() if child is not None}

    def walk(self, path: str) -> Iterator[tuple[str, Entry]]:
        """Yield an entry and all beneath it, with their paths, whether ignored or not. No content is read."""
        top = self.entry(path)
        if top is None:
            return
        stack = [(path, top)]
        while stack:
            path, entry = stack.pop()
            yield path, entry
            if entry.is_directory:
                with contextlib.suppress(PermissionError):
                    stack += [(join(path, name), child) for name, child in self.children(path).items()]

    def peek(self, path: str, length: int) -> bytes:
        """Return the start of a file that `children` listed, without saving it or making it part of the plan."""
        directory, name = split(path)
        parent = self.node(directory)
        assert parent is not None
        node = parent.children.get(name)
        if node is None:
            assert parent.origin is not None
            return self.source.read_start(join(parent.origin, name), length)
        if node.entry.id:
            return self.trees.objects.read_range(node.entry.id, 0, length)
        assert node.origin is not None
        return self.source.read_start(node.origin, length)

    def put(self, path: str, entry: Entry) -> None:
        """Change the entry at a path if it is of the same kind, or else put a new one there.

        A new mode reaches all of a file's hard-link group. New content takes the file out of its group.
        """
        node = self.node(path)
        if node is None or node.entry.kind is not entry.kind:
            self.attach(path, Node(entry))
        elif node.hard_link_group is not None and same_content(node.entry, entry):
            for link in node.hard_link_group:
                # The list still holds the nodes that have left the group.
                if link.hard_link_group is node.hard_link_group:
                    self.set_fields(link, entry=link.entry.with_mode(entry.mode))
        else:
            self.set_fields(node, entry=entry, hard_link_group=None)

    def set_fields(self, node: Node, **fields: object) -> None:
        """Set fields of a node, so that `atomically` can roll them back."""
        for name, value in fields.items():
            self._rollback.append(functools.partial(setattr, node, name, getattr(node, name)))
            setattr(node, name, value)

    def detach(self, path: str) -> Node:
        """Take an entry out, with all beneath it, and return its node. It is removed unless it is attached again."""
        node = self.node(path)
        assert node is not None
        self.attach(path, None)
        return node

    def attach(self, path: str, node: Node | None) -> None:
        """Put a node at a path, instead of whatever is there. With None, leave the path empty."""
        directory, name = split(path)
        parent = self.node(directory)
        assert parent is not None and parent.entry.is_directory and path != ROOT
        old = self.node(path)
        self._rollback.append(functools.partial(parent.children.__setitem__, name, old))
        parent.children[name] = node
        if old is not None and any(old.children.values()):
            self._directories = {ROOT: self.root}
        else:
            self._directories.pop(path, None)

    def node(self, path: str) -> Node | None:
        """Return the node at a path, or None. It and its ancestors are read from the source on first use."""
        to_descend = []
        while path not in self._directories:
            directory, name = split(path)
            to_descend.append((path, name))
            path = directory
        node = self._directories[path]
        for path, name in reversed(to_descend):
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
            if node.entry.is_directory:
                self._directories[path] = node
        return node
