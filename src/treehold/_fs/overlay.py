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

_WHOLE_FILE = 1 << 62
_FIRST_INODE = 1 << 62
"""New entries are numbered from here on, far above the inode numbers of the lower backend."""


@dataclasses.dataclass(eq=False)
class _Node:
    """An entry of the overlay.

    Attributes:
        lower_path: Where the lower backend has its content, or the children that `children` does not name.
            None if nothing of it comes from there.
        identity: What `identify` returns. None until the entry has been copied up, which is to say for as long
            as its mode and times still follow the lower backend's.
        data: The content of a file, or the target of a symlink, if there is no `lower_path`.
        children: The entries of a directory that have changed, or that have changes beneath them. None hides
            the lower backend's entry of that name.
    """

    stat: Stat
    lower_path: str | None = None
    identity: str | None = None
    data: bytes = b""
    children: dict[str, "_Node | None"] = dataclasses.field(default_factory=dict)


class OverlayFileSystem:
    """A copy-on-write view of another backend, whose changes are kept in memory.

    Args:
        lower: The backend beneath. It is never written, and shows through wherever nothing has been changed here.
    """

    def __init__(self, lower: FileSystem, /) -> None:
        self._lower = lower
        self._lock = threading.RLock()
        self._token = os.urandom(8).hex()
        self._inode_numbers = itertools.count(_FIRST_INODE)
        self._clock = 0
        self._root = _Node(Stat(stat.S_IFDIR, size=0, mtime_ns=0, ctime_ns=0, inode=0), lower_path=ROOT)

    def discard(self) -> None:
        """Drop every change, so that the lower backend shows as it is."""
        with self._lock:
            self._root = _Node(self._root.stat, lower_path=ROOT)

    def attach(self, expected: str | None) -> str:
        """Look up the lower backend's root again, and return an identity made of its own and this overlay's."""
        lower_expected = expected.partition(":")[2] if expected else expected
        return f"{self._token}:{self._lower.attach(lower_expected)}"

    def settled_ns(self) -> int:
        """Return a time that is earlier than any unfinished or future write, here or to the lower backend."""
        return self._lower.settled_ns()

    def stat(self, path: str) -> Stat:
        """Return the metadata of an entry."""
        return self._find(path).stat

    def identify(self, path: str) -> str:
        """Return a token that follows an entry through renames. An entry keeps the lower backend's token."""
        node = self._find(path)
        return node.identity or self._lower.identify(node.lower_path or ROOT)

    def scan(self, path: str) -> dict[str, Stat]:
        """Return the metadata of every entry of a directory, with the changes made here applied."""
        with self._lock:
            node = self._find_directory(path)
            lower_entries = self._scan_lower(node)
            unchanged = {name: found for name, found in lower_entries.items() if name not in node.children}
            changed = {name: self._refresh(child).stat for name, child in node.children.items() if child}
            return unchanged | changed

    def read(self, path: str, offset: int, length: int) -> bytes:
        """Return up to `length` bytes of a regular file, from `offset` on."""
        node = self._find(path)
        if stat.S_ISDIR(node.stat.mode):
            raise os_error(errno.EISDIR)
        if stat.S_ISLNK(node.stat.mode):
            raise os_error(errno.ELOOP)
        if node.lower_path is None:
            return node.data[offset : offset + length]
        return self._lower.read(node.lower_path, offset, length)

    def read_link(self, path: str) -> str:
        """Return the target of a symlink."""
        node = self._find(path)
        if not stat.S_ISLNK(node.stat.mode):
            raise os_error(errno.EINVAL)
        if node.lower_path is None:
            return os.fsdecode(node.data)
        return self._lower.read_link(node.lower_path)

    def may_write(self, path: str) -> bool:
        """Return True, because no permission of the lower backend limits a change in memory."""
        return True

    def is_being_written(self, path: str) -> bool:
        """Return False, because no other program can write to the overlay."""
        return False

    def create(self, path: str, chunks: Iterable[bytes], mode: int, like: str | None = None) -> None:
        """Make a new file in memory. `like` has no effect, because files have no owners here."""
        self._add(path, self._new_node(stat.S_IFREG | mode, b"".join(chunks)))

    def mkdir(self, path: str, mode: int) -> None:
        """Make a new, empty directory in memory."""
        self._add(path, self._new_node(stat.S_IFDIR | mode))

    def symlink(self, path: str, target: str) -> None:
        """Make a new symlink in memory, at `path`, that points to `target`."""
        self._add(path, self._new_node(stat.S_IFLNK | 0o777, os.fsencode(target)))

    def hardlink(self, path: str, existing: str) -> None:
        """Make `path` another name for the file at `existing`, which is copied into memory."""
        with self._lock:
            if stat.S_ISDIR(self.stat(existing).mode):
                raise os_error(errno.EPERM)
            node = self._copy_up(existing)
            self._add(path, node)
            self._update_stat(node, links=node.stat.links + 1)

    def rename(self, source: str, destination: str) -> None:
        """Move an entry, or raise `FileExistsError` if the destination exists.

        A file is copied into memory. The entries of a directory still come from the lower backend.
        """
        with self._lock:
            node = self._copy_up(source)
            if source != destination and is_within(destination, source):
                raise os_error(errno.EINVAL)
            self._add(destination, node)
            self._set_entry(source, None)

    def exchange(self, first: str, second: str) -> None:
        """Swap two entries atomically."""
        with self._lock:
            first_node = self._copy_up(first)
            second_node = self._copy_up(second)
            if is_within(first, second) or is_within(second, first):
                raise os_error(errno.EINVAL)
            self._set_entry(first, second_node)
            self._set_entry(second, first_node)

    def remove(self, path: str) -> None:
        """Remove an entry, or hide it if it is the lower backend's. If it is a directory, it must be empty."""
        with self._lock:
            node = self._find(path)
            if path == ROOT or (stat.S_ISDIR(node.stat.mode) and self.scan(path)):
                raise os_error(errno.ENOTEMPTY)
            self._set_entry(path, None)
            self._update_stat(node, links=node.stat.links - 1)

    def chmod(self, path: str, mode: int) -> None:
        """Set the permission bits of a directory, or of a file, which is copied into memory."""
        with self._lock:
            if stat.S_ISLNK(self.stat(path).mode):
                raise os_error(errno.ELOOP)
            node = self._copy_up(path)
            self._update_stat(node, mode=stat.S_IFMT(node.stat.mode) | mode)

    def sync(self, path: str) -> None:
        """Check only that the entry exists, since nothing in memory can be made durable."""
        self._find(path)

    def _tick(self) -> int:
        """Return a new timestamp, which is later than all the earlier ones and than `settled_ns`."""
        with self._lock:
            self._clock = max(self._clock, self._lower.settled_ns()) + 1
            return self._clock

    def _new_node(self, mode: int, data: bytes = b"") -> _Node:
        now = self._tick()
        inode = next(self._inode_numbers)
        metadata = Stat(mode, size=len(data), mtime_ns=now, ctime_ns=now, inode=inode)
        return _Node(metadata, identity=str(inode), data=data)

    def _update_stat(self, node: _Node, **fields: int) -> None:
        """Change fields of a node's metadata, and advance its ctime."""
        node.stat = msgspec.structs.replace(node.stat, ctime_ns=self._tick(), **fields)

    def _scan_lower(self, directory: _Node) -> dict[str, Stat]:
        """List the lower backend's side of a directory. It may be missing if the directory has changes here."""
        if directory.lower_path is None:
            return {}
        try:
            return self._lower.scan(directory.lower_path)
        except (FileNotFoundError, NotADirectoryError):
            if directory.children or directory.identity:
                return {}
            raise

    def _refresh(self, node: _Node) -> _Node:
        """Update the metadata of a directory that has not been copied up from the lower backend, and return it.

        Such a node is kept for the changes beneath it, so it stays as it is if the lower directory has gone.
        """
        if node.identity is None and node.lower_path is not None:
            try:
                found = self._lower.stat(node.lower_path)
            except (FileNotFoundError, NotADirectoryError):
                return node
            if stat.S_ISDIR(found.mode):
                node.stat = found
        return node

    def _find(self, path: str, *, keep: bool = False) -> _Node:
        """Return the node at a path, or raise the error that a disk would.

        An unchanged entry gets a temporary node. With `keep`, it and its ancestors stay in the tree instead.
        """
        with self._lock:
            node = self._root
            for name in parts(path):
                if not stat.S_ISDIR(node.stat.mode):
                    raise os_error(errno.ENOTDIR)
                child = node.children.get(name)
                if name not in node.children and node.lower_path is not None and name not in ("", ".."):
                    lower_path = join(node.lower_path, name)
                    child = _Node(self._lower.stat(lower_path), lower_path)
                if child is None:
                    raise os_error(errno.ENOENT)
                if keep:
                    node.children[name] = child
                node = child
            return self._refresh(node) if stat.S_ISDIR(node.stat.mode) else node

    def _find_directory(self, path: str, *, keep: bool = False) -> _Node:
        """Return the node of a directory. Nothing is kept if the path holds something else."""
        node = self._find(path)
        if not stat.S_ISDIR(node.stat.mode):
            raise os_error(errno.ENOTDIR)
        return self._find(path, keep=True) if keep else node

    def _copy_up(self, path: str) -> _Node:
        """Copy an entry into memory, so that it no longer follows the lower backend, and return its node.

        The children of a directory still follow the lower backend.
        """
        node = self._find(path)
        if node.identity is not None:
            return node
        identity = self.identify(path)
        if stat.S_ISREG(node.stat.mode):
            self._set_content(node, self.read(path, 0, _WHOLE_FILE))
        elif stat.S_ISLNK(node.stat.mode):
            self._set_content(node, os.fsencode(self.read_link(path)))
        node.identity = identity
        if path != ROOT:
            self._set_entry(path, node)
        return node

    def _set_content(self, node: _Node, data: bytes) -> None:
        """Give a node content of its own, which parts it from its hard links in the lower backend."""
        node.data = data
        node.lower_path = None
        self._update_stat(node, size=len(data), links=1)

    def _add(self, path: str, node: _Node) -> None:
        """Give a node a name, which must be valid and free."""
        directory, name = split(path)
        with self._lock:
            self._find_directory(directory)
            if name in ("", ".."):
                raise os_error(errno.EINVAL)
            try:
                self._find(path)
            except FileNotFoundError:
                self._set_entry(path, node)
            else:
                raise os_error(errno.EEXIST)

    def _set_entry(self, path: str, node: _Node | None) -> None:
        """Point a name at a node, or delete the name if that is None. The lock must be held."""
        directory, name = split(path)
        parent = self._find_directory(directory, keep=True)
        parent.children[name] = node
        if node is None and not self._lower_may_have(parent, name):
            del parent.children[name]

    def _lower_may_have(self, directory: _Node, name: str) -> bool:
        """Return whether the lower backend has an entry that would show through, or cannot say."""
        if directory.lower_path is None:
            return False
        try:
            self._lower.stat(join(directory.lower_path, name))
        except OSError as error:
            return error.errno not in (errno.ENOENT, errno.ENOTDIR)
        return True
