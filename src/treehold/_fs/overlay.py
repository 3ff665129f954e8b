"""A backend that reads another, and keeps its own changes in memory."""

import dataclasses
import errno
import itertools
import os
import stat
import threading
from collections.abc import Iterable

import msgspec

from treehold._fs.errors import os_error
from treehold._fs.protocol import FileSystem, Stat
from treehold._paths.names import ROOT, is_within, join, parts, split

_ALL = 1 << 62


@dataclasses.dataclass(eq=False)
class _Node:
    stat: Stat
    origin: str | None = None
    """Where its content, or the children that `children` does not name, are in the lower backend."""
    identity: str | None = None
    """None while its own mode and times still follow the lower backend's."""
    data: bytes = b""
    children: dict[str, "_Node | None"] = dataclasses.field(default_factory=dict)


class OverlayFileSystem:
    """Copy-on-write: `lower` is never written, and shows through wherever nothing has been changed here."""

    def __init__(self, lower: FileSystem, /) -> None:
        self._lower = lower
        self._lock = threading.RLock()
        self._token = os.urandom(8).hex()
        self._inodes = itertools.count(1 << 62)
        self._clock = 0
        self._root = _Node(Stat(stat.S_IFDIR, 0, 0, 0, 0), ROOT)

    def discard(self) -> None:
        """Drop every change, so that the lower backend shows as it is."""
        with self._lock:
            self._root = _Node(self._root.stat, ROOT)

    def attach(self, expected: str | None) -> str:
        return f"{self._token}:{self._lower.attach(expected and expected.partition(':')[2])}"

    def settled_ns(self) -> int:
        return self._lower.settled_ns()

    def stat(self, path: str) -> Stat:
        return self._find(path).stat

    def identify(self, path: str) -> str:
        node = self._find(path)
        return node.identity or self._lower.identify(node.origin or ROOT)

    def scan(self, path: str) -> dict[str, Stat]:
        with self._lock:
            node, listing = self._directory(path), {}
            try:
                listing = {} if node.origin is None else self._lower.scan(node.origin)
            except (FileNotFoundError, NotADirectoryError):
                if not (node.children or node.identity):
                    raise
            own = {name: self._refreshed(child).stat for name, child in node.children.items() if child}
            return {name: found for name, found in listing.items() if name not in node.children} | own

    def read(self, path: str, offset: int, length: int) -> bytes:
        node = self._find(path)
        if stat.S_ISDIR(node.stat.mode) or stat.S_ISLNK(node.stat.mode):
            raise os_error(errno.EISDIR if stat.S_ISDIR(node.stat.mode) else errno.ELOOP)
        return (
            node.data[offset : offset + length]
            if node.origin is None
            else self._lower.read(node.origin, offset, length)
        )

    def read_link(self, path: str) -> str:
        node = self._find(path)
        if not stat.S_ISLNK(node.stat.mode):
            raise os_error(errno.EINVAL)
        return os.fsdecode(node.data) if node.origin is None else self._lower.read_link(node.origin)

    def may_write(self, path: str) -> bool:
        return True

    def is_being_written(self, path: str) -> bool:
        return False

    def create(self, path: str, chunks: Iterable[bytes], mode: int, like: str | None = None) -> None:
        self._add(path, self._new(stat.S_IFREG | mode, b"".join(chunks)))

    def mkdir(self, path: str, mode: int) -> None:
        self._add(path, self._new(stat.S_IFDIR | mode))

    def symlink(self, path: str, target: str) -> None:
        self._add(path, self._new(stat.S_IFLNK | 0o777, os.fsencode(target)))

    def hardlink(self, path: str, existing: str) -> None:
        with self._lock:
            if stat.S_ISDIR(self.stat(existing).mode):
                raise os_error(errno.EPERM)
            self._add(path, node := self._own(existing))
            self._change(node, links=node.stat.links + 1)

    def rename(self, source: str, destination: str) -> None:
        with self._lock:
            node = self._own(source)
            if source != destination and is_within(destination, source):
                raise os_error(errno.EINVAL)
            self._add(destination, node)
            self._put(source, None)

    def exchange(self, first: str, second: str) -> None:
        with self._lock:
            one, other = self._own(first), self._own(second)
            if is_within(first, second) or is_within(second, first):
                raise os_error(errno.EINVAL)
            self._put(first, other)
            self._put(second, one)

    def remove(self, path: str) -> None:
        with self._lock:
            node = self._find(path)
            if path == ROOT or (stat.S_ISDIR(node.stat.mode) and self.scan(path)):
                raise os_error(errno.ENOTEMPTY)
            self._put(path, None)
            self._change(node, links=node.stat.links - 1)

    def chmod(self, path: str, mode: int) -> None:
        with self._lock:
            if stat.S_ISLNK(self.stat(path).mode):
                raise os_error(errno.ELOOP)
            node = self._own(path)
            self._change(node, mode=stat.S_IFMT(node.stat.mode) | mode)

    def sync(self, path: str) -> None:
        self._find(path)

    def _tick(self) -> int:
        with self._lock:
            self._clock = max(self._clock, self._lower.settled_ns()) + 1
            return self._clock

    def _new(self, mode: int, data: bytes = b"") -> _Node:
        now, inode = self._tick(), next(self._inodes)
        return _Node(Stat(mode, len(data), now, now, inode), None, str(inode), data)

    def _change(self, node: _Node, **fields: int) -> None:
        node.stat = msgspec.structs.replace(node.stat, ctime_ns=self._tick(), **fields)

    def _refreshed(self, node: _Node) -> _Node:
        """A directory that is kept only for what has changed beneath it outlives its lower self."""
        if node.identity is None and node.origin is not None:
            try:
                found = self._lower.stat(node.origin)
                node.stat = found if stat.S_ISDIR(found.mode) else node.stat
            except (FileNotFoundError, NotADirectoryError):
                pass
        return node

    def _find(self, path: str, *, keep: bool = False) -> _Node:
        """With `keep`, the entry and the way to it become nodes that stay."""
        with self._lock:
            node = self._root
            for name in parts(path):
                if not stat.S_ISDIR(node.stat.mode):
                    raise os_error(errno.ENOTDIR)
                child = node.children.get(name)
                if name not in node.children and node.origin is not None and name not in ("", ".."):
                    child = _Node(self._lower.stat(origin := join(node.origin, name)), origin)
                if child is None:
                    raise os_error(errno.ENOENT)
                if keep:
                    node.children[name] = child
                node = child
            return self._refreshed(node) if stat.S_ISDIR(node.stat.mode) else node

    def _directory(self, path: str, *, keep: bool = False) -> _Node:
        if not stat.S_ISDIR((node := self._find(path)).stat.mode):
            raise os_error(errno.ENOTDIR)
        return self._find(path, keep=True) if keep else node

    def _own(self, path: str) -> _Node:
        """Copy an entry up, so that it no longer follows the lower backend. A directory's children still do."""
        node = self._find(path)
        if node.identity is None:
            identity, kind = self.identify(path), stat.S_IFMT(node.stat.mode)
            if kind in (stat.S_IFREG, stat.S_IFLNK):
                data = self.read(path, 0, _ALL) if kind == stat.S_IFREG else os.fsencode(self.read_link(path))
                node.data, node.origin = data, None
                self._change(node, size=len(data), links=1)
            node.identity = identity
            if path != ROOT:
                self._put(path, node)
        return node

    def _add(self, path: str, node: _Node) -> None:
        with self._lock:
            self._directory(split(path)[0])
            if split(path)[1] in ("", ".."):
                raise os_error(errno.EINVAL)
            try:
                self._find(path)
            except FileNotFoundError:
                return self._put(path, node)
            raise os_error(errno.EEXIST)

    def _put(self, path: str, node: _Node | None) -> None:
        directory, name = split(path)
        holder = self._directory(directory, keep=True)
        holder.children[name] = node
        if node is None and not self._shows_through(holder, name):
            del holder.children[name]

    def _shows_through(self, holder: _Node, name: str) -> bool:
        try:
            return holder.origin is not None and bool(self._lower.stat(join(holder.origin, name)))
        except OSError as error:
            return error.errno not in (errno.ENOENT, errno.ENOTDIR)
