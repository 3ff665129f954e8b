"""A directory on this machine."""

import contextlib
import errno
import os
import stat
import sys
import threading
import time
import weakref
from collections.abc import Iterable, Iterator

from treehold._errors import UnsupportedError
from treehold._fs.protocol import Feed, Notify, Stat

if sys.platform != "win32":
    from treehold._posix import syscalls

    _OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    # O_PATH passes through a directory that may be entered but not listed.
    _PASS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY

# The coarsest timestamps in use, FAT's, move in steps of two seconds.
_SETTLE_NS = 2_000_000_000
_WITHOUT_MODES = (0x4D44, 0x2011BAB0, 0x65735546, 0x01021997, 0xFF534D42, 0xFE534D42)
"""FAT, exFAT, FUSE, 9p and SMB in two versions."""
_UNEXAMINED = Stat(0, 0, 0, 0, 0)


class _Held(threading.local):
    directory: str | None = None
    fd = -1


class LocalFileSystem:
    """Reaches every path from an open handle on the root, a name at a time, and follows no link.

    So swapping a directory for a symlink, at any moment, cannot lead it outside the root.
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        if sys.platform == "win32":
            raise UnsupportedError(
                "treehold cannot open a directory on Windows.",
                hint="Run it under WSL. Workspace() in memory works here.",
            )
        self._spelled = os.path.abspath(root)
        self.host_roots = tuple(dict.fromkeys([os.path.realpath(root), self._spelled]))
        self._fd = -1
        self._held = _Held()
        self._attaching = threading.Lock()

    def __repr__(self) -> str:
        return f"LocalFileSystem({self._spelled!r})"

    def attach(self, expected: str | None) -> str:
        fd = os.open(self._spelled, _PASS)
        try:
            identity = syscalls.identify(fd, "")
            with self._attaching:
                if expected not in (None, identity):
                    pass
                elif self._fd < 0:
                    self._fd = os.dup(fd)
                    weakref.finalize(self, os.close, self._fd)
                else:
                    os.dup2(fd, self._fd, inheritable=False)
            return identity
        finally:
            os.close(fd)

    @contextlib.contextmanager
    def _working_in(self, directory: str) -> Iterator[None]:
        """Keep the handle on one directory meanwhile, instead of reaching it again for each entry."""
        held = self._held
        fd = -1
        if directory != "." and held.directory is None:
            with contextlib.suppress(OSError):  # each call will then say what is wrong
                held.fd = fd = self._enter(directory + "/.")[0]
                held.directory = directory
        try:
            yield
        finally:
            if fd >= 0:
                vars(held).clear()
                os.close(fd)

    def settled_ns(self) -> int:
        return time.time_ns() - _SETTLE_NS

    def stat(self, path: str) -> Stat:
        fd, name = self._enter(path)
        try:
            s = os.lstat(name, dir_fd=fd)
        finally:
            self._leave(fd)
        return Stat(s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino, s.st_nlink)

    def identify(self, path: str) -> str:
        with self._beside(path) as (fd, name):
            return syscalls.identify(fd, name)

    def _born_ns(self, path: str) -> int:
        with self._beside(path) as (fd, name):
            return syscalls.born_ns(fd, name)

    def _dictates_modes(self, path: str) -> bool:
        with self._opened(path.rpartition("/")[0] or ".", os.O_DIRECTORY) as fd:
            return syscalls.filesystem_type(fd) in _WITHOUT_MODES

    def scan(self, path: str) -> dict[str, Stat]:
        fd = self._open(path, os.O_DIRECTORY)
        try:
            entries, lstat = {}, os.lstat
            for name in os.listdir(fd):
                try:
                    s = lstat(name, dir_fd=fd)
                except FileNotFoundError:
                    continue
                except OSError:
                    lstat(".", dir_fd=fd)  # raises if the fault is the directory's
                    entries[name] = _UNEXAMINED
                    continue
                entries[name] = Stat(s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino, s.st_nlink)
            return entries
        finally:
            os.close(fd)

    def names(self, path: str) -> dict[str, bool]:
        with self._opened(path, os.O_DIRECTORY) as fd, os.scandir(fd) as entries:
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}

    def _kinds(self, path: str) -> dict[str, int]:
        with self._opened(path, os.O_DIRECTORY) as fd, os.scandir(fd) as entries:
            return {
                entry.name: stat.S_IFREG if entry.is_file(follow_symlinks=False) else _other_kind(entry)
                for entry in entries
            }

    def open_feed(self, notify: Notify) -> Feed:
        if sys.platform == "linux":
            from treehold._posix.inotify import InotifyFeed

            return InotifyFeed(lambda path: self._open(path, os.O_DIRECTORY), notify)
        from treehold._posix.watchfiles_feed import WatchfilesFeed

        return WatchfilesFeed(self.host_roots[0], notify)

    def read(self, path: str, offset: int, length: int) -> bytes:
        fd = self._open(path)
        try:
            found = os.fstat(fd)
            if not stat.S_ISREG(found.st_mode):
                number = errno.EISDIR if stat.S_ISDIR(found.st_mode) else errno.EINVAL
                raise OSError(number, os.strerror(number))
            length = min(length, found.st_size - offset)
            data = b""
            while len(data) < length and (more := os.pread(fd, length - len(data), offset + len(data))):
                data += more
            return data
        finally:
            os.close(fd)

    def read_link(self, path: str) -> str:
        with self._beside(path) as (fd, name):
            return os.readlink(name, dir_fd=fd)

    def may_write(self, path: str) -> bool:
        with self._beside(path) as (fd, name):
            return os.access(name, os.W_OK, dir_fd=fd, effective_ids=True, follow_symlinks=False)

    def is_being_written(self, path: str) -> bool:
        with contextlib.suppress(PermissionError), self._opened(path) as fd:
            return syscalls.has_writer(fd)
        return False

    def create(self, path: str, chunks: Iterable[bytes], mode: int, like: str | None = None) -> None:
        with self._beside(path) as (directory, name):
            fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
        try:
            for chunk in chunks:
                rest = memoryview(chunk)
                while rest:
                    rest = rest[os.write(fd, rest) :]
            if like is not None:
                with contextlib.suppress(OSError), self._opened(like) as model:
                    syscalls.copy_ownership(model, fd)
            with _where_modes_exist():
                os.fchmod(fd, mode)
            if not mode & stat.S_IRUSR:
                syscalls.full_sync(fd)  # sync() will not be able to open it
        finally:
            os.close(fd)

    def mkdir(self, path: str, mode: int) -> None:
        with self._beside(path) as (fd, name):
            os.mkdir(name, 0o700, dir_fd=fd)
        with _where_modes_exist():
            self.chmod(path, mode)

    def symlink(self, path: str, target: str) -> None:
        with self._beside(path) as (fd, name):
            os.symlink(target, name, dir_fd=fd)

    def hardlink(self, path: str, existing: str) -> None:
        with self._beside(existing) as (old_fd, old), self._beside(path) as (new_fd, new):
            os.link(old, new, src_dir_fd=old_fd, dst_dir_fd=new_fd, follow_symlinks=False)

    def rename(self, source: str, destination: str) -> None:
        with self._beside(source) as old, self._beside(destination) as new:
            syscalls.rename_no_replace(*old, *new)

    def exchange(self, first: str, second: str) -> None:
        with self._beside(first) as one, self._beside(second) as other:
            syscalls.exchange(*one, *other)

    def remove(self, path: str) -> None:
        with self._beside(path) as (fd, name):
            is_directory = stat.S_ISDIR(os.lstat(name, dir_fd=fd).st_mode)
            (os.rmdir if is_directory else os.unlink)(name, dir_fd=fd)

    def chmod(self, path: str, mode: int) -> None:
        try:
            with self._opened(path) as fd:
                os.fchmod(fd, mode)
                if not mode & stat.S_IRUSR:
                    syscalls.full_sync(fd)  # sync() will not be able to open it
        except PermissionError:
            with self._beside(path) as (directory, name):
                try:
                    os.chmod(name, mode, dir_fd=directory, follow_symlinks=False)
                except (NotImplementedError, ValueError):
                    raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP)) from None

    def sync(self, path: str) -> None:
        with contextlib.suppress(PermissionError), self._opened(path) as fd:
            syscalls.full_sync(fd)

    def _enter(self, path: str) -> tuple[int, str]:
        """A handle on the directory that holds `path`, to be given to `_leave`, and the last name."""
        if self._fd < 0:
            self.attach(None)
        parent, _, name = path.rpartition("/")
        if parent == self._held.directory and name not in ("", ".."):
            return self._held.fd, name
        *directories, name = names = path.split("/")
        if ".." in names or "" in names:
            raise OSError(errno.EINVAL, "the path is not normalised")
        root = fd = self._fd
        # Linux can take the same steps, under the same rules, in one call.
        if len(directories) > 1 and (reached := syscalls.descend(root, parent)) >= 0:
            return reached, name
        for directory in directories:
            outer = fd
            try:
                fd = os.open(directory, _PASS | os.O_NOFOLLOW, dir_fd=outer)
            finally:
                if outer != root:
                    os.close(outer)
        return fd, name

    def _leave(self, fd: int) -> None:
        if fd != self._fd and fd != self._held.fd:
            os.close(fd)

    def _open(self, path: str, flags: int = 0) -> int:
        is_plain = flags == os.O_DIRECTORY and self._fd >= 0 and {"", ".."}.isdisjoint(path.split("/"))
        if is_plain and (reached := syscalls.descend(self._fd, path, to_list=True)) >= 0:
            return reached
        fd, name = self._enter(path)
        try:
            return os.open(name, _OPEN | flags, dir_fd=fd)
        finally:
            self._leave(fd)

    @contextlib.contextmanager
    def _beside(self, path: str) -> Iterator[tuple[int, str]]:
        fd, name = self._enter(path)
        try:
            yield fd, name
        finally:
            self._leave(fd)

    @contextlib.contextmanager
    def _opened(self, path: str, flags: int = 0) -> Iterator[int]:
        fd = self._open(path, flags)
        try:
            yield fd
        finally:
            os.close(fd)


def open_directory(filesystem: LocalFileSystem, path: str) -> contextlib.AbstractContextManager[int]:
    """Open a directory for listing, through no symlink, and give its descriptor to a `with` block."""
    return filesystem._opened(path, os.O_DIRECTORY)


@contextlib.contextmanager
def _where_modes_exist() -> Iterator[None]:
    """FAT and some network disks refuse to set the mode even of a file that we have just made."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise


def _other_kind(entry: os.DirEntry[str]) -> int:
    return stat.S_IFLNK if entry.is_symlink() else stat.S_IFDIR if entry.is_dir() else 0
