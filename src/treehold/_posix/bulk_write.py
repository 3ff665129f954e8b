"""What filling a new directory needs beyond the protocol: reflinks, and one sync for all of it."""

import contextlib
import errno
import os
import threading
from collections.abc import Iterator

from treehold._fs.capabilities import backend_at
from treehold._fs.protocol import FileSystem, Stat
from treehold._posix import syscalls
from treehold._posix.filesystem import LocalFileSystem

_NO_REFLINKS = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EXDEV, errno.EINVAL, errno.ENOTTY, errno.ENOSYS)
_SYNC_EVERY = 0.2


class Cloner:
    def __init__(self, source: FileSystem, destination: LocalFileSystem) -> None:
        self._source = source
        self._destination = destination
        self._refused: set[FileSystem] = set()

    def may_work(self, path: str) -> bool:
        backend = backend_at(self._source, path)[0]
        return isinstance(backend, LocalFileSystem) and backend not in self._refused

    def clone(self, path: str) -> Stat | None:
        """Reflink a file to the same path. Returns the source's fingerprint afterwards; None if nothing was made."""
        backend, inner = backend_at(self._source, path)
        if not isinstance(backend, LocalFileSystem) or backend in self._refused:
            return None
        try:
            with backend._opened(inner) as fd, self._destination._beside(path) as (directory, name):
                syscalls.clone(fd, directory, name)
                s = os.fstat(fd)
        except OSError as error:
            if error.errno in _NO_REFLINKS:
                self._refused.add(backend)
            return None
        return Stat(s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino, s.st_nlink)


@contextlib.contextmanager
def sync_on_exit(directory: str) -> Iterator[None]:
    """All that is written inside is durable at its end. The disk works meanwhile, so that little is left by then."""
    fd, done = os.open(directory, os.O_RDONLY), threading.Event()
    # A failure is reported once for each descriptor, so the last sync has its own.
    early = os.open(directory, os.O_RDONLY)

    def keep_syncing() -> None:
        with contextlib.suppress(OSError):
            while not done.wait(_SYNC_EVERY):
                syscalls.sync_disk(early)

    thread = threading.Thread(target=keep_syncing, name="treehold-sync", daemon=True)
    with contextlib.ExitStack() as ending:
        for callback in (lambda: os.close(fd), lambda: os.close(early), thread.join, done.set):
            ending.callback(callback)
        thread.start()
        yield
        syscalls.sync_disk(fd)
