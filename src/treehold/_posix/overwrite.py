"""Writing over a file's content in place, while other programs are kept out of it."""

import contextlib
import errno
import fcntl
import os
import signal
import stat
import sys
import time
from collections.abc import Callable, Iterable

from treehold._fs.protocol import Reader
from treehold._posix import syscalls

_OPEN_FLAGS = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_LEASE_ATTEMPTS = 25
_LEASE_INTERVAL_SECONDS = 0.002


def overwrite(
    directory_fd: int, name: str, chunks: Iterable[bytes], is_expected: Callable[[int, Reader], bool]
) -> bool:
    """Do what `FileSystemWithHostMounts._overwrite` describes."""
    fd = os.open(name, _OPEN_FLAGS, dir_fd=directory_fd)
    try:
        _take_lease(fd)
        found = os.fstat(fd)
        if not stat.S_ISREG(found.st_mode):
            return False
        if not is_expected(found.st_size, lambda offset, length: os.pread(fd, length, offset)):
            return False
        # Truncating comes last, so that the file keeps the blocks that its old content would need again.
        size = 0
        for chunk in chunks:
            unwritten = memoryview(chunk)
            while unwritten:
                written = os.pwrite(fd, unwritten, size)
                unwritten = unwritten[written:]
                size += written
        if size < found.st_size:
            os.ftruncate(fd, size)
        syscalls.full_sync(fd)
        return True
    finally:
        _release_lease(fd)
        os.close(fd)


def _take_lease(fd: int) -> None:
    """Make whoever opens the file from now on wait, if the system allows it.

    Linux grants that on a file of one's own that nobody else has open. A brief use by another is waited for.
    """
    if sys.platform == "linux":
        for _ in range(_LEASE_ATTEMPTS):
            try:
                # A broken lease sends SIGIO, which kills. SIGURG is ignored unless it is asked for.
                fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
                return
            except OSError as error:
                if error.errno != errno.EAGAIN:
                    return
            time.sleep(_LEASE_INTERVAL_SECONDS)


def _release_lease(fd: int) -> None:
    """Closing is not enough, because a process that was forked meanwhile shares the lease."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
