"""A tree that lives in this process."""

import errno
import os
import stat
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from treehold._fs.errors import os_error
from treehold._fs.protocol import Feed, Notice, Notify, Stat
from treehold._paths.names import ROOT, is_within, parts, split


@dataclass(eq=False)
class _Inode:
    mode: int
    number: int
    modified: int
    changed: int
    data: bytes = b""
    links: int = 1
    children: dict[str, "_Inode"] = field(default_factory=dict)

    def stat(self) -> Stat:
        return Stat(self.mode, len(self.data), self.modified, self.changed, self.number, self.links)


class _Feed:
    """Notices are given as the changes are made, so there is nothing to arrange or to wait for."""

    doubt = None

    def __init__(self, listeners: list[Notify], notify: Notify) -> None:
        listeners.append(notify)
        self.close = lambda: listeners.remove(notify)

    def watch(self, directory: str) -> None: ...

    def unwatch(self, directory: str) -> None: ...

    def flush(self) -> None: ...


class MemoryFileSystem:
    """Behaves as a local disk does for its superuser: modes are kept but never deny anything."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._clock = 0
        self._listeners: list[Notify] = []
        self._identity = os.urandom(8).hex()
        self._root = self._new(stat.S_IFDIR | 0o755)

    def attach(self, expected: str | None) -> str:
        return self._identity

    def open_feed(self, notify: Notify) -> Feed:
        return _Feed(self._listeners, notify)

    def settled_ns(self) -> int:
        return self._clock

    def stat(self, path: str) -> Stat:
        with self._lock:
            return self._find(path).stat()

    def identify(self, path: str) -> str:
        return str(self.stat(path).inode)

    def scan(self, path: str) -> dict[str, Stat]:
        with self._lock:
            return {name: inode.stat() for name, inode in self._directory(path).children.items()}

    def read(self, path: str, offset: int, length: int) -> bytes:
        inode = self._not_a_link(path)
        if stat.S_ISDIR(inode.mode):
            raise os_error(errno.EISDIR)
        return inode.data[offset : offset + length]

    def read_link(self, path: str) -> str:
        inode = self._find(path)
        if not stat.S_ISLNK(inode.mode):
            raise os_error(errno.EINVAL)
        return os.fsdecode(inode.data)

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
            inode = self._find(existing)
            if stat.S_ISDIR(inode.mode):
                raise os_error(errno.EPERM)
            self._add(path, inode)
            inode.links += 1

    def rename(self, source: str, destination: str) -> None:
        with self._lock:
            inode = self._find(source)
            if source != destination and is_within(destination, source):
                raise os_error(errno.EINVAL)
            self._add(destination, inode)
            self._put(source, None)

    def exchange(self, first: str, second: str) -> None:
        with self._lock:
            one, other = self._find(first), self._find(second)
            if is_within(first, second) or is_within(second, first):
                raise os_error(errno.EINVAL)
            self._put(first, other)
            self._put(second, one)

    def remove(self, path: str) -> None:
        with self._lock:
            inode = self._find(path)
            if inode.children or path == ROOT:
                raise os_error(errno.ENOTEMPTY)
            self._put(path, None)
            inode.links, inode.changed = inode.links - 1, self._tick()

    def chmod(self, path: str, mode: int) -> None:
        with self._lock:
            inode = self._not_a_link(path)
            inode.mode, inode.changed = stat.S_IFMT(inode.mode) | mode, self._tick()
            self._tell(path)

    def sync(self, path: str) -> None:
        self._find(path)

    def _tick(self) -> int:
        with self._lock:
            self._clock += 1
            return self._clock

    def _new(self, mode: int, data: bytes = b"") -> _Inode:
        now = self._tick()
        return _Inode(mode, now, now, now, data)

    def _find(self, path: str) -> _Inode:
        inode = self._root
        with self._lock:
            for name in parts(path):
                if not stat.S_ISDIR(inode.mode):
                    raise os_error(errno.ENOTDIR)
                if name not in inode.children:
                    raise os_error(errno.EINVAL if name in ("", "..") else errno.ENOENT)
                inode = inode.children[name]
        return inode

    def _not_a_link(self, path: str) -> _Inode:
        inode = self._find(path)
        if stat.S_ISLNK(inode.mode):
            raise os_error(errno.ELOOP)
        return inode

    def _directory(self, path: str) -> _Inode:
        inode = self._find(path)
        if not stat.S_ISDIR(inode.mode):
            raise os_error(errno.ENOTDIR)
        return inode

    def _add(self, path: str, inode: _Inode) -> None:
        directory, name = split(path)
        with self._lock:
            if name in ("", ".."):
                raise os_error(errno.EINVAL)
            if path == ROOT or name in self._directory(directory).children:
                raise os_error(errno.EEXIST)
            if len(os.fsencode(name)) > 255:
                raise os_error(errno.ENAMETOOLONG)
            self._put(path, inode)

    def _put(self, path: str, inode: _Inode | None) -> None:
        directory, name = split(path)
        holder = self._directory(directory)
        holder.modified = holder.changed = self._tick()
        if inode is None:
            del holder.children[name]
        else:
            holder.children[name] = inode
            inode.changed = self._clock
        self._tell(path)

    def _tell(self, path: str) -> None:
        for notify in list(self._listeners):
            notify(path, Notice.CHANGED)
