"""A backend that keeps its whole tree in this process's memory."""

import errno
import os
import stat
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from treehold._fs.errors import os_error
from treehold._fs.protocol import Feed, Notice, Notify, Stat
from treehold._paths.names import ROOT, is_within, parts, split

_MAX_NAME_BYTES = 255


@dataclass(eq=False)
class _Inode:
    """A file, a directory or a symlink. The `data` of a symlink is its target."""

    mode: int
    number: int
    mtime: int
    ctime: int
    data: bytes = b""
    links: int = 1
    children: dict[str, "_Inode"] = field(default_factory=dict)

    def stat(self) -> Stat:
        """Return the metadata as it is now."""
        return Stat(self.mode, len(self.data), self.mtime, self.ctime, self.number, self.links)


class _MemoryFeed:
    """A feed whose notices are given as the changes are made, so that it has nothing to set up or wait for."""

    doubt = None

    def __init__(self, listeners: list[Notify], notify: Notify) -> None:
        self._listeners = listeners
        self._notify = notify
        listeners.append(notify)

    def watch(self, directory: str) -> None:
        """Do nothing, because changes in every directory are reported."""

    def unwatch(self, directory: str) -> None:
        """Do nothing, because changes in every directory are reported."""

    def flush(self) -> None:
        """Do nothing, because no notice is ever pending."""

    def close(self) -> None:
        """Stop giving notices."""
        self._listeners.remove(self._notify)


class MemoryFileSystem:
    """A backend in memory, which starts empty.

    It behaves as a local disk does for the superuser: modes are kept, but never deny anything. Its timestamps
    come from a counter that each change advances, and not from the real clock.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._clock = 0
        self._listeners: list[Notify] = []
        self._identity = os.urandom(8).hex()
        self._root = self._new_inode(stat.S_IFDIR | 0o755)

    def attach(self, expected: str | None) -> str:
        """Return the identity of the root, which is random and never changes."""
        return self._identity

    def open_feed(self, notify: Notify) -> Feed:
        """Start a feed that calls `notify` during each change, in the thread that makes it."""
        return _MemoryFeed(self._listeners, notify)

    def settled_ns(self) -> int:
        """Return the timestamp of the latest change. Every later change gets a greater one."""
        return self._clock

    def stat(self, path: str) -> Stat:
        """Return the metadata of an entry."""
        with self._lock:
            return self._find(path).stat()

    def identify(self, path: str) -> str:
        """Return the inode number of an entry, which is never given to another."""
        return str(self.stat(path).inode)

    def scan(self, path: str) -> dict[str, Stat]:
        """Return the metadata of every entry of a directory, by name."""
        with self._lock:
            return {name: inode.stat() for name, inode in self._find_directory(path).children.items()}

    def read(self, path: str, offset: int, length: int) -> bytes:
        """Return up to `length` bytes of a regular file, from `offset` on."""
        inode = self._find_non_link(path)
        if stat.S_ISDIR(inode.mode):
            raise os_error(errno.EISDIR)
        return inode.data[offset : offset + length]

    def read_link(self, path: str) -> str:
        """Return the target of a symlink."""
        inode = self._find(path)
        if not stat.S_ISLNK(inode.mode):
            raise os_error(errno.EINVAL)
        return os.fsdecode(inode.data)

    def may_write(self, path: str) -> bool:
        """Return True, because modes deny nothing here."""
        return True

    def is_being_written(self, path: str) -> bool:
        """Return False, because a file appears only once its content is complete."""
        return False

    def create(self, path: str, chunks: Iterable[bytes], mode: int, like: str | None = None) -> None:
        """Make a new file. `like` has no effect, because files have no owners here."""
        self._add(path, self._new_inode(stat.S_IFREG | mode, b"".join(chunks)))

    def mkdir(self, path: str, mode: int) -> None:
        """Make a new, empty directory."""
        self._add(path, self._new_inode(stat.S_IFDIR | mode))

    def symlink(self, path: str, target: str) -> None:
        """Make a new symlink at `path` that points to `target`."""
        self._add(path, self._new_inode(stat.S_IFLNK | 0o777, os.fsencode(target)))

    def hardlink(self, path: str, existing: str) -> None:
        """Make `path` another name for the file at `existing`."""
        with self._lock:
            inode = self._find(existing)
            if stat.S_ISDIR(inode.mode):
                raise os_error(errno.EPERM)
            self._add(path, inode)
            inode.links += 1

    def rename(self, source: str, destination: str) -> None:
        """Move an entry, or raise `FileExistsError` if the destination exists."""
        with self._lock:
            inode = self._find(source)
            if source != destination and is_within(destination, source):
                raise os_error(errno.EINVAL)
            self._add(destination, inode)
            self._set_entry(source, None)

    def exchange(self, first: str, second: str) -> None:
        """Swap two entries atomically."""
        with self._lock:
            first_inode = self._find(first)
            second_inode = self._find(second)
            if is_within(first, second) or is_within(second, first):
                raise os_error(errno.EINVAL)
            self._set_entry(first, second_inode)
            self._set_entry(second, first_inode)

    def remove(self, path: str) -> None:
        """Remove an entry. If it is a directory, it must be empty."""
        with self._lock:
            inode = self._find(path)
            if inode.children or path == ROOT:
                raise os_error(errno.ENOTEMPTY)
            self._set_entry(path, None)
            inode.links -= 1
            inode.ctime = self._tick()

    def chmod(self, path: str, mode: int) -> None:
        """Set the permission bits of a file or a directory."""
        with self._lock:
            inode = self._find_non_link(path)
            inode.mode = stat.S_IFMT(inode.mode) | mode
            inode.ctime = self._tick()
            self._notify_listeners(path)

    def sync(self, path: str) -> None:
        """Check only that the entry exists, since nothing in memory can be made durable."""
        self._find(path)

    def _tick(self) -> int:
        """Advance the clock, and return the new time."""
        with self._lock:
            self._clock += 1
            return self._clock

    def _new_inode(self, mode: int, data: bytes = b"") -> _Inode:
        # No time occurs twice, so it serves as the inode number too.
        now = self._tick()
        return _Inode(mode, number=now, mtime=now, ctime=now, data=data)

    def _find(self, path: str) -> _Inode:
        """Return the inode at a path, or raise the error that a disk would."""
        inode = self._root
        with self._lock:
            for name in parts(path):
                if not stat.S_ISDIR(inode.mode):
                    raise os_error(errno.ENOTDIR)
                if name not in inode.children:
                    raise os_error(errno.EINVAL if name in ("", "..") else errno.ENOENT)
                inode = inode.children[name]
        return inode

    def _find_non_link(self, path: str) -> _Inode:
        inode = self._find(path)
        if stat.S_ISLNK(inode.mode):
            raise os_error(errno.ELOOP)
        return inode

    def _find_directory(self, path: str) -> _Inode:
        inode = self._find(path)
        if not stat.S_ISDIR(inode.mode):
            raise os_error(errno.ENOTDIR)
        return inode

    def _add(self, path: str, inode: _Inode) -> None:
        """Give an inode a name, which must be valid and free."""
        directory, name = split(path)
        with self._lock:
            if name in ("", ".."):
                raise os_error(errno.EINVAL)
            if path == ROOT or name in self._find_directory(directory).children:
                raise os_error(errno.EEXIST)
            if len(os.fsencode(name)) > _MAX_NAME_BYTES:
                raise os_error(errno.ENAMETOOLONG)
            self._set_entry(path, inode)

    def _set_entry(self, path: str, inode: _Inode | None) -> None:
        """Point a name at an inode, or delete the name if that is None. The lock must be held."""
        directory, name = split(path)
        parent = self._find_directory(directory)
        now = self._tick()
        parent.mtime = now
        parent.ctime = now
        if inode is None:
            del parent.children[name]
        else:
            parent.children[name] = inode
            inode.ctime = now
        self._notify_listeners(path)

    def _notify_listeners(self, path: str) -> None:
        for notify in list(self._listeners):
            notify(path, Notice.CHANGED)
