"""Trees, the objects that list directories: reading them, writing them, and replacing paths in them.

A tree is encoded as the MessagePack array `[names, entries, absent]`. See docs/design/store-format.md.
"""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from treehold._cache import LruCache
from treehold._objects.blobs import Objects, damaged_object_error
from treehold._objects.buffer import WriteBuffer
from treehold._objects.entry import UNKNOWN_DIRECTORY_MODE, UNSEEN, Entry, ExclusionReason, Kind
from treehold._paths.names import (
    ROOT,
    depth,
    is_repository_name,
    pack_names,
    parent,
    self_and_ancestors,
    split,
    unpack_names,
)

_MAX_CACHED_ENTRIES = 150_000
_MIN_CACHED_TREES = 8
"""A merge goes back and forth between a few versions of a directory, however large that is."""
_MAX_CACHED_DIRECTORIES = 5000

_EncodedTree = tuple[bytes, list[Entry], bytes | None]
_decoder = msgspec.msgpack.Decoder(_EncodedTree)


class Tree(NamedTuple):
    """The children of one directory. One that `Trees.read` returned is shared, and must not be changed."""

    entries: dict[str, Entry]
    absent: set[str] | None = None
    """None if the directory was listed whole. Otherwise only these names are known to be absent."""

    def get(self, name: str) -> Entry | None:
        """Return a child's entry: None if it is known to be absent, and `UNSEEN` if nothing is known."""
        entry = self.entries.get(name)
        if entry is None and self.absent is not None and name not in self.absent:
            return UNSEEN
        return entry


class TreeCache(LruCache[bytes, Tree]):
    """The decoded trees that were used last, by id. It is bounded by the number of entries in them."""

    def __init__(self) -> None:
        super().__init__(_MAX_CACHED_ENTRIES, keep_at_least=_MIN_CACHED_TREES)

    def add(self, id: bytes, tree: Tree) -> None:
        """Cache a tree, which nobody may change afterwards."""
        self.put(id, tree, weight=len(tree.entries) + 1)


class Trees:
    """A reader of stored trees. Reading one that is missing or damaged raises `CorruptStoreError`."""

    def __init__(self, objects: Objects, cache: TreeCache) -> None:
        self.objects = objects
        self._cache = cache
        # The saved directories that `lookup` has passed through, by the id of their root and their path.
        self._directories: LruCache[tuple[bytes, str], Entry] = LruCache(_MAX_CACHED_DIRECTORIES)

    def read(self, id: bytes) -> Tree:
        """Return the tree that has this id."""
        tree = self._cache.get(id)
        if tree is None:
            tree = decode_tree(id, self.objects.read(id))
            self._cache.add(id, tree)
        return tree

    def child(self, directory: Entry | None, name: str) -> Entry | None:
        """Return the entry of a directory's child, or None if it is known to be absent.

        Whatever is beneath an omitted directory is unknown, and is omitted for the same reason.
        """
        if directory is None:
            return None
        if directory.exclusion is ExclusionReason.NOT_REACHED:
            return UNSEEN
        if directory.kind is Kind.DIRECTORY:
            if directory.id:
                return self.read(directory.id).get(name)
        elif not _has_unknown_kind(directory):
            return None
        return UNSEEN.with_exclusion(directory.exclusion or ExclusionReason.NOT_REACHED)

    def lookup(self, root: Entry, path: str) -> Entry | None:
        """Return the entry at a path beneath `root`, as `child` would give it.

        Parent directories are cached, so that neighbours in a deep tree cost one step each.
        """
        if path == ROOT:
            return root
        directory_path, name = split(path)
        if directory_path == ROOT:
            return self.child(root, name)
        directory = self._directories.get((root.id, directory_path))
        if directory is None:
            directory = self._descend(root, directory_path)
        return self.child(directory, name)

    def _descend(self, root: Entry, path: str) -> Entry | None:
        """Walk down to a path from its nearest cached ancestor, and cache the saved directories passed."""
        entry: Entry | None = root
        uncached = [path]
        ancestor = parent(path)
        while ancestor != ROOT:
            cached = self._directories.get((root.id, ancestor))
            if cached is not None:
                entry = cached
                break
            uncached.append(ancestor)
            ancestor = parent(ancestor)
        for ancestor in reversed(uncached):
            _, name = split(ancestor)
            entry = self.child(entry, name)
            if entry is not None and entry.totals is not None:
                self._directories.put((root.id, ancestor), entry)
        return entry


class TreeBuilder(Trees):
    """A reader that can also make trees. They are not stored until `buffer` is flushed."""

    def __init__(self, buffer: WriteBuffer, cache: TreeCache) -> None:
        super().__init__(buffer, cache)
        self.buffer = buffer

    def write(self, tree: Tree, mode: int, *, cache: bool = False) -> Entry:
        """Add a tree to the buffer, and return the entry of a directory that has it and this mode.

        Pass `cache` if the tree is likely to be read again soon.
        """
        # The stored order is that of the names' bytes. For ASCII, the quicker plain sort gives the same.
        names = sorted(tree.entries)
        if not "".join(names).isascii():
            names.sort(key=os.fsencode)
        entries = [tree.entries[name] for name in names]

        size = files = directories = omitted = 0
        for entry in entries:
            if entry.exclusion is not None:
                if not (entry.id or entry.is_internal):
                    omitted += 1
            elif entry.totals is None:
                size += entry.size
                files += 1
            else:
                files_beneath, directories_beneath, omitted_beneath = entry.totals
                size += entry.size
                files += files_beneath
                directories += directories_beneath + 1
                omitted += omitted_beneath

        absent = None
        if tree.absent is not None:
            absent = pack_names(sorted(tree.absent, key=os.fsencode))
            omitted += 1  # The part that was not listed counts as one omission.

        id = self.buffer.add(msgspec.msgpack.encode((pack_names(names), entries, absent)))
        if cache:
            self._cache.add(id, Tree(dict(zip(names, entries, strict=True)), tree.absent))
        return Entry(Kind.DIRECTORY, mode, size, id, totals=(files, directories, omitted))

    def graft(
        self,
        root: Entry,
        changes: Mapping[str, Entry | None],
        listed: Mapping[str, Iterable[str]] | None = None,
    ) -> Entry:
        """Return a new root, which is `root` with some paths replaced.

        Args:
            root: The tree to start from. Only the directories above the changes are written again.
            changes: The new entry for each path, or None to remove it. A shallow directory keeps the children
                that the path had. A change beneath an omitted directory, or beneath something that is not a
                directory, is dropped. One beneath a path that was not reached makes that a partly listed
                directory.
            listed: All the names in some directories, so that any other name there is known to be absent.
        """
        graft = _Graft(self, root)
        for path in sorted(changes, key=depth):
            graft.replace(path, changes[path])
        if listed:
            for path, names in listed.items():
                graft.complete_listing(path, names)
        return graft.write()


class _OpenDirectory(NamedTuple):
    """A directory that is being changed, and has not been written again yet."""

    mode: int
    tree: Tree
    """A private copy, which may be changed."""


class _Graft:
    """The state of one call of `TreeBuilder.graft`.

    A directory is *opened* by copying its tree, and is written again at the end. All the ancestors of an open
    directory are open. Parents must be replaced before their children.
    """

    def __init__(self, trees: TreeBuilder, root: Entry) -> None:
        self._trees = trees
        # The root is the only child of an imaginary directory, so that it is replaced like any other path.
        self._above_root = Tree({ROOT: root})
        self._opened: dict[str, _OpenDirectory] = {}
        # Entries that were found in unopened directories. Parents are replaced first, so these stay true.
        self._found: dict[str, Entry | None] = {}

    def replace(self, path: str, new: Entry | None) -> None:
        """Put an entry at a path, or remove the path if `new` is None."""
        old = self._current(path)
        is_new_directory = False
        if new is not None and new.is_directory and new.exclusion is None and not new.id:  # It is shallow.
            if old is not None and old.is_directory and old.id:
                new = old.with_mode(new.mode)
            else:
                is_new_directory = True
        if new == old:
            return
        if path != ROOT and not self._open(parent(path)):
            return
        if new is not None and is_new_directory:
            # Where there was known to be no directory, the new one is known to be empty, and whatever is found
            # in it later is new. Otherwise it may hold names that nobody has listed.
            has_unknown_children = old is not None and (
                old.is_directory or old.exclusion is ExclusionReason.NOT_REACHED
            )
            absent: set[str] | None = set() if has_unknown_children else None
            self._opened[path] = _OpenDirectory(new.mode, Tree({}, absent))
        self._set(path, new)

    def complete_listing(self, path: str, names: Iterable[str]) -> None:
        """Mark a partly listed directory as whole. Those of `names` that it knows nothing of become unseen."""
        if not self._open(path):
            return
        mode, (entries, absent) = self._opened[path]
        if absent is not None:
            unseen = {name: UNSEEN for name in names if name not in absent}
            self._opened[path] = _OpenDirectory(mode, Tree(unseen | entries))

    def write(self) -> Entry:
        """Write the open directories, deepest first, and return the new root."""
        for path in sorted(self._opened, key=depth, reverse=True):
            mode, tree = self._opened[path]
            self._set(path, self._trees.write(tree, mode, cache=True))
        return self._above_root.entries[ROOT]

    def _locate(self, path: str) -> tuple[Tree | None, str]:
        """Return the tree of a path's parent, or None if that is not open, and the path's name in it."""
        if path == ROOT:
            return self._above_root, ROOT
        directory, name = split(path)
        opened = self._opened.get(directory)
        if opened is None:
            return None, name
        return opened.tree, name

    def _current(self, path: str) -> Entry | None:
        """Return the entry that is at a path after the changes so far."""
        to_descend = []
        for ancestor in self_and_ancestors(path):
            tree, name = self._locate(ancestor)
            if tree is not None:
                entry = tree.get(name)
                break
            if ancestor in self._found:
                entry = self._found[ancestor]
                break
            to_descend.append((ancestor, name))
        for ancestor, name in reversed(to_descend):
            entry = self._trees.child(entry, name)
            self._found[ancestor] = entry
        return entry

    def _open(self, directory: str) -> bool:
        """Open a directory and its ancestors. Return False if one is absent, omitted or not a directory."""
        if directory in self._opened:
            return True
        unopened = []
        for ancestor in self_and_ancestors(directory):
            if ancestor in self._opened:
                break
            unopened.append(ancestor)
        for ancestor in reversed(unopened):
            entry = self._current(ancestor)
            if entry is None:
                return False
            if entry.exclusion is ExclusionReason.NOT_REACHED:
                self._opened[ancestor] = _OpenDirectory(UNKNOWN_DIRECTORY_MODE, Tree({}, absent=set()))
            elif entry.is_directory and entry.id:
                entries, absent = self._trees.read(entry.id)
                copy = Tree(dict(entries), None if absent is None else set(absent))
                self._opened[ancestor] = _OpenDirectory(entry.mode, copy)
            else:
                return False
        return True

    def _set(self, path: str, entry: Entry | None) -> None:
        """Set or remove a path in the tree of its parent, which must be open."""
        tree, name = self._locate(path)
        assert tree is not None
        if entry is None:
            tree.entries.pop(name, None)
            if tree.absent is not None:
                tree.absent.add(name)
        else:
            tree.entries[name] = entry
            if tree.absent is not None:
                tree.absent.discard(name)


def decode_tree(id: bytes, data: bytes) -> Tree:
    """Decode a tree. It may have come from a remote, so its names must not lead out of it, or into a `.git`."""
    try:
        names, entries, absent = _decoder.decode(data)
        by_name = dict(zip(unpack_names(names), entries, strict=True))
    except (msgspec.DecodeError, ValueError) as error:
        raise damaged_object_error(id, "is not a tree") from error
    if b"/" in names or not by_name.keys().isdisjoint(("", ".", "..")):
        raise damaged_object_error(id, "has a name that no directory can hold")
    dotted = [name for name in by_name if name[0] == "."] if names.startswith(b".") or b"\0." in names else []
    if any(is_repository_name(name) and by_name[name].is_saved for name in dotted):
        raise damaged_object_error(id, "holds a repository's own data")
    return Tree(by_name, None if absent is None else set(unpack_names(absent)))


def _has_unknown_kind(entry: Entry) -> bool:
    """Return whether an entry only stands for something that was not examined, which may be a directory."""
    return entry.kind is Kind.SPECIAL and not entry.mode and entry.exclusion is not ExclusionReason.SPECIAL
