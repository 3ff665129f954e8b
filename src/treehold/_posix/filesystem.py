"""The backend for a directory on this machine."""

import contextlib
import errno
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from treehold._errors import UnsupportedError
from treehold._fs.errors import os_error
from treehold._fs.protocol import Feed, Notify, Reader, Stat
from treehold._paths.names import ROOT, join, parent
from treehold._posix import filesystem_types, mount_table
from treehold._posix.identity import is_same_entry
from treehold._real_path import real_path
from treehold._tracing import measure

if sys.platform != "win32":
    from treehold._posix import syscalls

    # Opening must not follow a link, wait for the other end of a FIFO, or take over a terminal.
    _READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    # O_PATH passes through a directory that may be entered but not listed.
    _TRAVERSE_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY

_RACY_WINDOW_NS = 2_000_000_000
"""The coarsest timestamps in use, FAT's, move in steps of two seconds."""
_UNEXAMINED = Stat(mode=0, size=0, mtime_ns=0, ctime_ns=0, inode=0)


class _RootDescriptor(int):
    """A descriptor that is closed once nothing refers to it.

    So a thread can finish a call while another closes the workspace, and never meets the number's next owner.
    """

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        close(self)  # It is bound early, because `os` may be gone when the interpreter exits.


class _WorkingDirectory(threading.local):
    """The directory that a thread is keeping open, if any, and its descriptor."""

    path: str | None = None
    fd = -1


class LocalFileSystem:
    """A backend for a directory on this machine.

    It reaches every path from an open descriptor of the root, one name at a time, and follows no symlink. So
    swapping a directory for a symlink, at any moment, cannot lead it outside the root.

    Args:
        root: The directory. It is not opened until it is first used.

    Raises:
        UnsupportedError: This is Windows.
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        if sys.platform == "win32":
            raise UnsupportedError(
                "treehold cannot open a directory on Windows.",
                hint="Run it under WSL. Workspace() in memory works here.",
            )
        self._root_path = os.path.abspath(root)
        self.host_roots = tuple(dict.fromkeys([real_path(root), os.path.realpath(root), self._root_path]))
        """The real path of the root as the disk spells it, and then those of its paths as given that differ."""
        if self._root_path == os.path.realpath(root):
            # A FUSE disk can give each spelling of a path an inode number of its own.
            self._root_path = self.host_roots[0]
        self._root_fd = -1
        self._user_count = 0
        self._working_directory = _WorkingDirectory()
        self._attach_lock = threading.Lock()

    def __repr__(self) -> str:
        return f"LocalFileSystem({self._root_path!r})"

    def attach(self, expected: str | None) -> str:
        """Open the root's path again, and return the identity of the directory that is there now.

        Later calls go to that directory, unless `expected` is given and is not its identity.
        """
        fd = os.open(self._root_path, _TRAVERSE_FLAGS)
        try:
            identity = syscalls.identify(fd, "")
            if expected is not None and self._is_same_root(expected, identity):
                identity = expected
            if expected is None or expected == identity:
                self._set_root(fd)
            return identity
        finally:
            os.close(fd)

    def settled_ns(self) -> int:
        """Return the time two seconds ago, which allows for disks with the coarsest timestamps."""
        return time.time_ns() - _RACY_WINDOW_NS

    def stat(self, path: str) -> Stat:
        """Return the metadata of an entry. For a symlink, it is that of the link itself."""
        # This runs for many entries of a scan, so it avoids the cost of `_in_parent`.
        parent_fd, name = self._open_parent(path)
        try:
            raw = os.lstat(name, dir_fd=parent_fd)
        finally:
            self._close_parent(parent_fd)
        return stat_from(raw)

    def identify(self, path: str) -> str:
        """Return a token made of an entry's inode number and birth time.

        If the disk keeps no birth times, the mtime is used instead, and the token ends with `?`.
        """
        with self._in_parent(path) as (parent_fd, name):
            return syscalls.identify(parent_fd, name)

    def scan(self, path: str) -> dict[str, Stat]:
        """Return the metadata of every entry of a directory, by name.

        An entry that cannot be examined is included, with the mode 0.
        """
        # This is the inner loop of every walk, so it makes no call and no lookup that it can avoid.
        fd = self._open(path, os.O_DIRECTORY)
        try:
            lstat = os.lstat
            entries = {}
            for name in os.listdir(fd):
                try:
                    raw = lstat(name, dir_fd=fd)
                except FileNotFoundError:
                    continue
                except OSError:
                    lstat(".", dir_fd=fd)  # This raises if the fault lies with the directory itself.
                    entries[name] = _UNEXAMINED
                    continue
                entries[name] = Stat(
                    raw.st_mode, raw.st_size, raw.st_mtime_ns, raw.st_ctime_ns, raw.st_ino, raw.st_nlink
                )
            return entries
        finally:
            os.close(fd)

    def names(self, path: str) -> dict[str, bool]:
        """Return whether each entry of a directory is a directory, by name. It is cheaper than `scan`."""
        with self._opened(path, os.O_DIRECTORY) as fd, os.scandir(fd) as entries:
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}

    def open_feed(self, notify: Notify) -> Feed:
        """Start a change feed. On Linux it uses inotify, and elsewhere it gives only hints.

        Raises:
            OSError: The system could not start one.
        """
        if sys.platform == "linux":
            from treehold._posix.feeds.inotify import InotifyFeed

            return InotifyFeed(lambda path: self._open(path, os.O_DIRECTORY), notify)
        from treehold._posix.feeds.watchfiles_feed import WatchfilesFeed

        return WatchfilesFeed(self.host_roots[0], notify)

    def read(self, path: str, offset: int, length: int) -> bytes:
        """Return up to `length` bytes of a regular file, from `offset` on. Any other kind of entry is an error."""
        fd = self._open(path)
        try:
            found = os.fstat(fd)
            if not stat.S_ISREG(found.st_mode):
                raise os_error(errno.EISDIR if stat.S_ISDIR(found.st_mode) else errno.EINVAL)
            length = min(length, found.st_size - offset)
            data = b""
            while len(data) < length:
                chunk = os.pread(fd, length - len(data), offset + len(data))
                if not chunk:
                    break
                data += chunk
            measure("bytes_read", len(data))
            return data
        finally:
            os.close(fd)

    def read_link(self, path: str) -> str:
        """Return the target of a symlink."""
        with self._in_parent(path) as (parent_fd, name):
            return os.readlink(name, dir_fd=parent_fd)

    def may_write(self, path: str) -> bool:
        """Return whether the effective user of this process has permission to write to an entry."""
        with self._in_parent(path) as (parent_fd, name):
            return os.access(name, os.W_OK, dir_fd=parent_fd, effective_ids=True, follow_symlinks=False)

    def is_being_written(self, path: str) -> bool:
        """Return whether a program has this file open for writing.

        Only Linux tells, and only about a local file that this user owns. Otherwise the answer is False.
        """
        with contextlib.suppress(PermissionError), self._opened(path) as fd:
            return syscalls.has_writer(fd)
        return False

    def create(self, path: str, chunks: Iterable[bytes], mode: int, like: str | None = None) -> None:
        """Make a new file, with the owner and extended attributes of `like` as far as that is permitted.

        Only this user can read the file until its content is complete. It is not durable until `sync`.
        """
        with self._in_parent(path) as (parent_fd, name):
            fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent_fd)
        try:
            for chunk in chunks:
                unwritten = memoryview(chunk)
                while unwritten:
                    written = os.write(fd, unwritten)
                    unwritten = unwritten[written:]
            if like is not None:
                with contextlib.suppress(OSError), self._opened(like) as like_fd:
                    syscalls.copy_ownership(like_fd, fd)
            with _ignore_unsupported_modes():
                os.fchmod(fd, mode)
            if not mode & stat.S_IRUSR:
                syscalls.full_sync(fd)  # `sync` will not be able to open it.
        finally:
            os.close(fd)

    def mkdir(self, path: str, mode: int) -> None:
        """Make a new directory with exactly these permission bits, whatever the umask is."""
        with self._in_parent(path) as (parent_fd, name):
            os.mkdir(name, 0o700, dir_fd=parent_fd)
        with _ignore_unsupported_modes():
            self.chmod(path, mode)

    def symlink(self, path: str, target: str) -> None:
        """Make a new symlink at `path` that points to `target`."""
        with self._in_parent(path) as (parent_fd, name):
            os.symlink(target, name, dir_fd=parent_fd)

    def hardlink(self, path: str, existing: str) -> None:
        """Make `path` another name for the file at `existing`."""
        with self._in_parent(existing) as (old_fd, old_name), self._in_parent(path) as (new_fd, new_name):
            os.link(old_name, new_name, src_dir_fd=old_fd, dst_dir_fd=new_fd, follow_symlinks=False)

    def rename(self, source: str, destination: str) -> None:
        """Move an entry, or raise `FileExistsError` if the destination exists.

        On exFAT, FUSE and NFS the check is a separate call, so a file that appears just after it is replaced.
        """
        with (
            self._in_parent(source) as (old_fd, old_name),
            self._in_parent(destination) as (new_fd, new_name),
        ):
            syscalls.rename_no_replace(old_fd, old_name, new_fd, new_name)

    def exchange(self, first: str, second: str) -> None:
        """Swap two entries atomically, or raise `ENOTSUP` if the disk cannot."""
        with (
            self._in_parent(first) as (first_fd, first_name),
            self._in_parent(second) as (second_fd, second_name),
        ):
            syscalls.exchange(first_fd, first_name, second_fd, second_name)

    def remove(self, path: str) -> None:
        """Remove an entry. If it is a directory, it must be empty."""
        with self._in_parent(path) as (parent_fd, name):
            if stat.S_ISDIR(os.lstat(name, dir_fd=parent_fd).st_mode):
                os.rmdir(name, dir_fd=parent_fd)
            else:
                os.unlink(name, dir_fd=parent_fd)

    def chmod(self, path: str, mode: int) -> None:
        """Set the permission bits of a file or a directory."""
        try:
            with self._opened(path) as fd:
                os.fchmod(fd, mode)
                if not mode & stat.S_IRUSR:
                    syscalls.full_sync(fd)  # `sync` will not be able to open it.
        except PermissionError:
            self._chmod_by_name(path, mode)

    def sync(self, path: str) -> None:
        """Make a file's content, or a directory's names, survive a loss of power.

        An entry that this user may not read is skipped. `create` and `chmod` sync one when they make it so.
        """
        with contextlib.suppress(PermissionError), self._opened(path) as fd:
            syscalls.full_sync(fd)

    # These are optional abilities, which `_fs/protocol.py` declares.

    def _kinds(self, path: str) -> dict[str, int]:
        """Return `S_IFREG`, `S_IFDIR`, `S_IFLNK` or 0 for each entry of a directory, by name."""
        with self._opened(path, os.O_DIRECTORY) as fd, os.scandir(fd) as entries:
            # Most entries are files, so that test is made without another call.
            return {
                entry.name: stat.S_IFREG if entry.is_file(follow_symlinks=False) else _kind_of_non_file(entry)
                for entry in entries
            }

    @contextlib.contextmanager
    def _working_in(self, directory: str) -> Iterator[None]:
        """Keep a directory open for this thread, instead of reaching it from the root for each of its entries.

        If the thread is keeping one open already, that one stays.
        """
        working = self._working_directory
        fd = -1
        if directory != ROOT and working.path is None:
            with contextlib.suppress(OSError):  # Each call in the block will then raise the error itself.
                fd, _ = self._open_parent(directory + "/.")
                working.fd = fd
                working.path = directory
        try:
            yield
        finally:
            if fd >= 0:
                vars(working).clear()  # This restores the defaults of the class in one step.
                os.close(fd)

    def _born_ns(self, path: str) -> int:
        """Return when an entry was made, or 0 if the disk does not say."""
        with self._in_parent(path) as (parent_fd, name):
            return syscalls.born_ns(parent_fd, name)

    def _dictates_modes(self, path: str) -> bool:
        """Return whether the disk that holds an entry may ignore the mode that is asked for."""
        with self._opened(parent(path), os.O_DIRECTORY) as fd:
            return syscalls.filesystem_type(fd) in filesystem_types.MAY_IGNORE_MODES

    def _host_mount_points(self) -> list[str]:
        """Return the files and directories beneath the root that something is mounted on. Only Linux tells."""
        return mount_table.mount_points_beneath(self.host_roots[0])

    def _unlisted_mount_points(self, top: str) -> list[str]:
        """Return the outermost directories at or beneath `top` that are on another device than their parents.

        This takes a walk, so where `_host_mount_points` knows of every mount, there are none.
        """
        if mount_table.has_mount_table():
            return []
        with self._in_parent(top) as (parent_fd, _):
            device = os.fstat(parent_fd).st_dev
        found = []
        stack = [top]
        while stack:
            directory = stack.pop()
            # What cannot be listed cannot be saved, and so is not removed.
            with contextlib.suppress(OSError):
                with self._in_parent(directory) as (parent_fd, name):
                    if os.lstat(name, dir_fd=parent_fd).st_dev != device:
                        found.append(directory)
                        continue
                children = self.names(directory)
                stack += [join(directory, name) for name, is_directory in children.items() if is_directory]
        return found

    def _overwrite(
        self, path: str, chunks: Iterable[bytes], is_expected: Callable[[int, Reader], bool]
    ) -> bool:
        """Write over a file's content in place and sync it, or return False if `is_expected` refuses."""
        from treehold._posix.overwrite import overwrite

        with self._in_parent(path) as (parent_fd, name):
            return overwrite(parent_fd, name, chunks, is_expected)

    def _copy_ownership(self, source: str, destination: str) -> None:
        """Give a directory the owner and the extended attributes of another, as far as that is permitted."""
        with self._opened(source) as source_fd, self._opened(destination) as destination_fd:
            syscalls.copy_ownership(source_fd, destination_fd)

    def _is_same_root(self, expected: str, found: str) -> bool:
        """Return whether the directory that has the identity `found` now is the one that had `expected`."""
        if expected == found:
            return True
        # The top directories of all disks share one inode number, so only the exact birth time tells them apart.
        if sys.platform == "darwin" and os.path.ismount(self.host_roots[0]):
            return False
        return is_same_entry(expected, found)

    def _keep_root_open(self) -> Callable[[], None]:
        """Note a new user, and return the function that it calls when it is done. The last one closes the root."""

        def release() -> None:
            with self._attach_lock:
                self._user_count -= 1
                if not self._user_count:
                    self._root_fd = -1

        with self._attach_lock:
            self._user_count += 1
        return release

    def _set_root(self, fd: int) -> None:
        """Send later calls to an open directory. The caller still owns `fd`."""
        with self._attach_lock:
            if self._root_fd < 0:
                self._root_fd = _RootDescriptor(os.dup(fd))
            else:
                # The number stays the same, because other threads may be using it.
                os.dup2(fd, self._root_fd, inheritable=False)

    def _chmod_by_name(self, path: str, mode: int) -> None:
        """Set the mode of an entry that cannot be opened, if the system can do that without following a link."""
        with self._in_parent(path) as (parent_fd, name):
            try:
                os.chmod(name, mode, dir_fd=parent_fd, follow_symlinks=False)
            except (NotImplementedError, ValueError):
                raise os_error(errno.ENOTSUP) from None

    def _open_parent(self, path: str) -> tuple[int, str]:
        """Return a descriptor of a path's parent directory, and its last name.

        Give the descriptor to `_close_parent`, because it may be one that must stay open.
        """
        root_fd = self._root_fd
        while root_fd < 0:
            self.attach(None)
            root_fd = self._root_fd
        parent_path, _, name = path.rpartition("/")
        if parent_path == self._working_directory.path and name not in ("", ".."):
            return self._working_directory.fd, name
        if not _is_normalised(path):
            raise OSError(errno.EINVAL, "the path is not normalised")
        if "/" in parent_path:
            # Linux can take the steps of the loop below, under the same rules, in one call.
            fd = syscalls.open_directory_beneath(root_fd, parent_path)
            if fd >= 0:
                return fd, name
        fd = root_fd
        for directory in path.split("/")[:-1]:
            outer_fd = fd
            try:
                fd = os.open(directory, _TRAVERSE_FLAGS | os.O_NOFOLLOW, dir_fd=outer_fd)
            finally:
                if outer_fd != root_fd:
                    os.close(outer_fd)
        return fd, name

    def _close_parent(self, fd: int) -> None:
        """Close a descriptor from `_open_parent`, unless it is the root's or the working directory's."""
        if type(fd) is not _RootDescriptor and fd != self._working_directory.fd:
            os.close(fd)

    def _open(self, path: str, flags: int = 0) -> int:
        """Open an entry for reading, and return a descriptor that the caller must close."""
        root_fd = self._root_fd
        if flags == os.O_DIRECTORY and root_fd >= 0 and _is_normalised(path):
            # Linux can do it in one call. If that fails, the slower method finds the right error.
            if path == self._working_directory.path:
                fd = syscalls.open_directory_beneath(self._working_directory.fd, ".", for_listing=True)
            else:
                fd = syscalls.open_directory_beneath(root_fd, path, for_listing=True)
            if fd >= 0:
                return fd
        parent_fd, name = self._open_parent(path)
        try:
            return os.open(name, _READ_FLAGS | flags, dir_fd=parent_fd)
        finally:
            self._close_parent(parent_fd)

    @contextlib.contextmanager
    def _in_parent(self, path: str) -> Iterator[tuple[int, str]]:
        """Give a `with` block a descriptor of a path's parent directory, and its last name."""
        parent_fd, name = self._open_parent(path)
        try:
            yield parent_fd, name
        finally:
            self._close_parent(parent_fd)

    @contextlib.contextmanager
    def _opened(self, path: str, flags: int = 0) -> Iterator[int]:
        """Give a `with` block a descriptor of an entry, open for reading."""
        fd = self._open(path, flags)
        try:
            yield fd
        finally:
            os.close(fd)


def create_in(directory_fd: int, name: str, chunks: Iterable[bytes], mode: int) -> Stat:
    """Make a new file in an open directory, in as few system calls as can be, and return its `stat`.

    Unlike with `create`, it has its permissions from the start. It is not durable until it is synced.
    """
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=directory_fd)
    try:
        for chunk in chunks:
            written = os.write(fd, chunk)
            while written < len(chunk):
                written += os.write(fd, chunk[written:])
        raw = os.fstat(fd)
        if stat.S_IMODE(raw.st_mode) != mode:  # The umask has taken some away.
            with _ignore_unsupported_modes():
                os.fchmod(fd, mode)
            raw = os.fstat(fd)
        if not mode & stat.S_IRUSR:
            syscalls.full_sync(fd)  # Nothing will be able to open it later.
    finally:
        os.close(fd)
    return stat_from(raw)


def stat_from(raw: os.stat_result) -> Stat:
    """Return the fields of a system's `stat` that treehold uses."""
    return Stat(raw.st_mode, raw.st_size, raw.st_mtime_ns, raw.st_ctime_ns, raw.st_ino, raw.st_nlink)


def open_directory(filesystem: LocalFileSystem, path: str) -> contextlib.AbstractContextManager[int]:
    """Open a directory for listing, through no symlink, and give its descriptor to a `with` block."""
    return filesystem._opened(path, os.O_DIRECTORY)


def directory_descriptor(filesystem: LocalFileSystem, path: str) -> int:
    """Open a directory as `open_directory` does, but more quickly. The caller must close the descriptor."""
    return filesystem._open(path, os.O_DIRECTORY)


def device_with_directory_times(filesystem: LocalFileSystem) -> int | None:
    """Return the root's device, or None unless a directory's ctime there is known to follow its names."""
    with open_directory(filesystem, ROOT) as fd:
        return os.fstat(fd).st_dev if syscalls.keeps_directory_times(fd) else None


@contextlib.contextmanager
def _ignore_unsupported_modes() -> Iterator[None]:
    """Ignore a refusal to set a mode. FAT and some network disks refuse even for a file that we have just made."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise


def _is_normalised(path: str) -> bool:
    """Return whether no name in a path is empty or `..`. Splitting a deep path would take far longer."""
    between_slashes = f"/{path}/"
    return "//" not in between_slashes and (".." not in path or "/../" not in between_slashes)


def _kind_of_non_file(entry: os.DirEntry[str]) -> int:
    if entry.is_symlink():
        return stat.S_IFLNK
    if entry.is_dir():
        return stat.S_IFDIR
    return 0
