"""Writing many files quickly: with reflinks, and with one sync for all of them."""

import contextlib
import errno
import functools
import os
import stat
import threading
from collections.abc import Callable, Collection, Iterator

from treehold._fs.capabilities import backend_at
from treehold._fs.protocol import FileSystem, Stat
from treehold._posix import drive_cache, syscalls
from treehold._posix.filesystem import LocalFileSystem, directory_descriptor, open_directory, stat_from

_NO_REFLINK_ERRNOS = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EXDEV, errno.EINVAL, errno.ENOTTY, errno.ENOSYS)
_SYNC_INTERVAL_SECONDS = 0.2


class Cloner:
    """Copies files from one tree to another as reflinks, and gives up on a backend once its disk has refused."""

    def __init__(self, source: FileSystem, destination: LocalFileSystem) -> None:
        self._source = source
        self._destination = destination
        self._without_reflinks: set[FileSystem] = set()

    def may_work(self, path: str) -> bool:
        """Return whether it is worth trying to clone the files at or in a path."""
        backend, _ = backend_at(self._source, path)
        return isinstance(backend, LocalFileSystem) and backend not in self._without_reflinks

    def clone(self, path: str) -> Stat | None:
        """Reflink a file to the same path in the destination.

        Return the metadata that the source had just afterwards, or None if no file was made.
        """
        backend, inner_path = backend_at(self._source, path)
        if not isinstance(backend, LocalFileSystem) or backend in self._without_reflinks:
            return None
        try:
            with (
                backend._opened(inner_path) as source_fd,
                self._destination._in_parent(path) as (parent_fd, name),
            ):
                syscalls.clone(source_fd, parent_fd, name)
                raw = os.fstat(source_fd)
        except OSError as error:
            if error.errno in _NO_REFLINK_ERRNOS:
                self._without_reflinks.add(backend)
            return None
        return stat_from(raw)


def last_past_time_ns(directory: str) -> int:
    """Return a time that is earlier than any which the disk of a directory will give to a write from now on.

    It is read from the disk's own clock, by touching the directory.
    """
    os.utime(directory)
    touched = os.stat(directory)
    return min(touched.st_mtime_ns, touched.st_ctime_ns) - 1


@contextlib.contextmanager
def sync_on_exit(directory: str) -> Iterator[None]:
    """Make all that a `with` block writes beneath a directory durable when the block ends without an error.

    Where the whole disk can be synced, a thread keeps doing so meanwhile, so that little is left for the end.
    """
    if syscalls.can_sync_disk():
        with _sync_disk_on_exit(lambda: os.open(directory, os.O_RDONLY)):
            yield
    else:
        yield
        _sync_each_entry(directory)


def disk_sync_for(
    filesystem: FileSystem, directories: Collection[str]
) -> contextlib.AbstractContextManager[None] | None:
    """Return what `sync_on_exit` does for some directories of a tree, if one sync of their disk is enough.

    It is None unless they are all on one disk of this machine, on which that is as safe as syncing each entry.
    """
    openers = {}
    for directory in directories:
        backend, inner_path = backend_at(filesystem, directory)
        if type(backend) is not LocalFileSystem:  # A subclass may write somewhere else.
            return None
        try:
            with open_directory(backend, inner_path) as fd:
                if not syscalls.is_disk_sync_as_good_as_fsync(fd):
                    return None
                openers[os.fstat(fd).st_dev] = functools.partial(directory_descriptor, backend, inner_path)
        except OSError:
            return None
    if len(openers) != 1:
        return None
    (opener,) = openers.values()
    return _sync_disk_on_exit(opener)


@contextlib.contextmanager
def _sync_disk_on_exit(open_descriptor: Callable[[], int]) -> Iterator[None]:
    with contextlib.ExitStack() as cleanup:
        # A failure is reported once for each descriptor, so the final sync has one of its own.
        final_fd = open_descriptor()
        cleanup.callback(os.close, final_fd)
        background_fd = open_descriptor()
        cleanup.callback(os.close, background_fd)

        done = threading.Event()
        thread = threading.Thread(
            target=_sync_until, args=(done, background_fd), name="treehold-sync", daemon=True
        )
        cleanup.callback(thread.join)
        cleanup.callback(done.set)
        thread.start()
        yield
        syscalls.sync_disk(final_fd)


def _sync_each_entry(top: str) -> None:
    """Sync every file and directory beneath a directory, itself, and its name."""
    with drive_cache.flush_once():
        for _, _, names, directory_fd in os.fwalk(top):
            for name in names:
                if stat.S_ISREG(os.lstat(name, dir_fd=directory_fd).st_mode):
                    _sync_entry(name, directory_fd)
            syscalls.full_sync(directory_fd)
        _sync_entry(os.path.join(top, os.pardir), None)


def _sync_entry(name: str, directory_fd: int | None) -> None:
    try:
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory_fd)
    except PermissionError:
        return  # `LocalFileSystem` syncs an entry when it makes it unreadable.
    try:
        syscalls.full_sync(fd)
    finally:
        os.close(fd)


def _sync_until(done: threading.Event, fd: int) -> None:
    with contextlib.suppress(OSError):
        while not done.wait(_SYNC_INTERVAL_SECONDS):
            syscalls.sync_disk(fd)
