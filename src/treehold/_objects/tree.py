"""Directories as objects: reading them, writing them, and replacing paths in them."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from treehold._errors import corrupt_store_error
from treehold._objects.blobs import Objects
from treehold._objects.buffer import WriteBuffer
from treehold._objects.entry import UNSEEN, Entry, ExclusionReason, Kind
from treehold._paths.names import ROOT, depth, pack_names, self_and_ancestors, split, unpack_names

_CACHED_ENTRIES = 150_000
_ALWAYS_CACHED = 8
"""A merge goes back and forth between a few versions of a directory, however large that is."""
_PASSED_DIRECTORIES = 5000
_Encoded = tuple[bytes, list[Entry], bytes | None]
_decoder = msgspec.msgpack.Decoder(_Encoded)


class Tree(NamedTuple):
    entries: dict[str, Entry]
    absent: set[str] | None = None
    """None if the directory was listed whole. Otherwise only these names are known to be absent."""

    def get(self, name: str) -> Entry | None:
        entry = self.entries.get(name)
        if entry is None and self.absent is not None and name not in self.absent:
            return UNSEEN
        return entry


class TreeCache:
    """The trees that were decoded last. They are shared, so nobody may change one."""

    def __init__(self) -> None:
        self._trees: OrderedDict[bytes, Tree] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, id: bytes) -> Tree | None:
        with self._lock:
            if id in self._trees:
                self._trees.move_to_end(id)
            return self._trees.get(id)

    def put(self, id: bytes, tree: Tree) -> None:
        with self._lock:
            if self._trees.setdefault(id, tree) is tree:
                self._size += len(tree.entries) + 1
            while self._size > _CACHED_ENTRIES and len(self._trees) > _ALWAYS_CACHED:
                self._size -= len(self._trees.popitem(last=False)[1].entries) + 1


class Trees:
    def __init__(self, objects: Objects, cache: TreeCache) -> None:
        self.objects = objects
        self._cache = cache
        self._passed: dict[tuple[bytes, str], Entry] = {}

    def read(self, id: bytes) -> Tree:
        tree = self._cache.get(id)
        if tree is None:
            try:
                names, entries, absent = _decoder.decode(self.objects.read(id))
                named = dict(zip(unpack_names(names), entries, strict=True))
            except (msgspec.DecodeError, ValueError) as error:
                raise corrupt_store_error(f"object {id.hex()[:16]} is not a tree") from error
            tree = Tree(named, None if absent is None else set(unpack_names(absent)))
            self._cache.put(id, tree)
        return tree

    def child(self, directory: Entry | None, name: str) -> Entry | None:
        """What is beneath an omitted directory is omitted for the same reason."""
        if directory is None:
            return None
        is_unseen = (
            directory.kind is Kind.SPECIAL
            and not directory.mode
            and directory.exclusion is not ExclusionReason.SPECIAL
        )
        if (
            is_unseen
            or directory.exclusion is ExclusionReason.NOT_REACHED
            or (directory.is_directory and not directory.id)
        ):
            return UNSEEN.with_exclusion(directory.exclusion or ExclusionReason.NOT_REACHED)
        return self.read(directory.id).get(name) if directory.is_directory else None

    def lookup(self, root: Entry, path: str) -> Entry | None:
        """The directories on the way are remembered, so that neighbours in a deep tree cost one step each."""
        if len(passed := self._passed) > _PASSED_DIRECTORIES:
            passed.clear()
        entry: Entry | None = root
        way = []
        while path != ROOT:
            if (known := passed.get((root.id, path))) is not None:
                entry = known
                break
            way.append(path)
            path = split(path)[0]
        for path in reversed(way):
            if (entry := self.child(entry, split(path)[1])) is not None and entry.totals is not None:
                passed[root.id, path] = entry
        return entry


class TreeBuilder(Trees):
    def __init__(self, buffer: WriteBuffer, cache: TreeCache) -> None:
        super().__init__(buffer, cache)
        self.buffer = buffer

    def write(self, tree: Tree, mode: int, *, cache: bool = False) -> Entry:
        names = sorted(tree.entries)
        if not "".join(names).isascii():
            names.sort(key=os.fsencode)
        entries = [tree.entries[name] for name in names]
        size = files = directories = omitted = 0
        for entry in entries:
            if entry.exclusion is not None:
                omitted += not (entry.id or entry.is_internal)
            elif entry.totals is None:
                size, files = size + entry.size, files + 1
            else:
                size, files = size + entry.size, files + entry.totals[0]
                directories, omitted = directories + entry.totals[1] + 1, omitted + entry.totals[2]
        absent = None if tree.absent is None else pack_names(sorted(tree.absent, key=os.fsencode))
        id = self.buffer.add(msgspec.msgpack.encode((pack_names(names), entries, absent)))
        if cache:
            self._cache.put(id, Tree(dict(zip(names, entries, strict=True)), tree.absent))
        return Entry(
            Kind.DIRECTORY, mode, size, id, None, (files, directories, omitted + (absent is not None))
        )

    def graft(
        self,
        root: Entry,
        changes: Mapping[str, Entry | None],
        listed: Mapping[str, Iterable[str]] | None = None,
    ) -> Entry:
        """`root` with some paths replaced. A shallow directory keeps the children that it had.

        Paths beneath an omitted directory, or beneath something that is not a directory, are dropped.
        `listed` has all the names of some directories, so that any other is known to be absent.
        """
        opened: dict[str, tuple[int, Tree]] = {}
        # Parents are changed first, so what has been found beneath them stays true.
        unopened: dict[str, Entry | None] = {}
        top = Tree({ROOT: root})

        def holder(path: str) -> tuple[Tree | None, str]:
            if path == ROOT:
                return top, ROOT
            directory, name = split(path)
            return (opened[directory][1] if directory in opened else None), name

        def current(path: str) -> Entry | None:
            way = []
            for ancestor in self_and_ancestors(path):
                tree, name = holder(ancestor)
                if tree is not None or ancestor in unopened:
                    entry = unopened[ancestor] if tree is None else tree.get(name)
                    break
                way.append((ancestor, name))
            for ancestor, name in reversed(way):
                entry = unopened[ancestor] = self.child(entry, name)
            return entry

        def open_up_to(directory: str) -> bool:
            closed = []
            for ancestor in self_and_ancestors(directory):
                if ancestor in opened:
                    break
                closed.append(ancestor)
            for ancestor in reversed(closed):
                entry = current(ancestor)
                if entry is not None and entry.exclusion is ExclusionReason.NOT_REACHED:
                    opened[ancestor] = 0o755, Tree({}, set())
                elif entry is not None and entry.is_directory and entry.id:
                    entries, absent = self.read(entry.id)
                    opened[ancestor] = (
                        entry.mode,
                        Tree(dict(entries), None if absent is None else set(absent)),
                    )
                else:
                    return False
            return True

        for path in sorted(changes, key=depth):
            old, new = current(path), changes[path]
            is_shallow = new is not None and new.is_directory and new.exclusion is None and not new.id
            if new is not None and is_shallow and old is not None and old.is_directory and old.id:
                new, is_shallow = old.with_mode(new.mode), False
            if new == old or not (path == ROOT or open_up_to(split(path)[0])):
                continue
            if new is not None and is_shallow:
                # Where there was known to be no directory, whatever is found in it later is new.
                was_unknown = old is not None and (
                    old.is_directory or old.exclusion is ExclusionReason.NOT_REACHED
                )
                opened[path] = new.mode, Tree({}, set() if was_unknown else None)
            _put(*holder(path), new)
        for path, names in (listed or {}).items():
            if open_up_to(path) and (absent := opened[path][1].absent) is not None:
                mode, (entries, _) = opened[path]
                opened[path] = mode, Tree({name: UNSEEN for name in names if name not in absent} | entries)
        for path in sorted(opened, key=depth, reverse=True):
            mode, tree = opened[path]
            _put(*holder(path), self.write(tree, mode, cache=True))
        return top.entries[ROOT]


def _put(tree: Tree | None, name: str, entry: Entry | None) -> None:
    assert tree is not None
    if entry is None:
        tree.entries.pop(name, None)
    else:
        tree.entries[name] = entry
    if tree.absent is not None:
        (tree.absent.add if entry is None else tree.absent.discard)(name)
