"""Flushing a drive's own cache, in which `fsync` on macOS leaves the data. Elsewhere all of this does nothing.

A flush is slow, and covers everything that has been synced to that drive. So a batch syncs each of its files, and
then flushes once.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar

_WRITE_FAILURE_ERRNOS = (errno.EIO, errno.ENOSPC, errno.EDQUOT)

_unflushed: ContextVar[dict[int, int] | None] = ContextVar("unflushed", default=None)
"""Inside `flush_once`, an open descriptor on each volume that is waiting for its flush, by device number."""


def flush(fd: int) -> None:
    """Flush the drive that holds a file which has just been synced. Inside `flush_once`, leave that to its end."""
    if sys.platform == "darwin":
        unflushed = _unflushed.get()
        if unflushed is None:
            _flush_now(fd)
            return
        device = os.fstat(fd).st_dev
        if device not in unflushed:
            duplicate = os.dup(fd)
            if unflushed.setdefault(device, duplicate) != duplicate:
                os.close(duplicate)  # Another thread was quicker.


@contextlib.contextmanager
def flush_once() -> Iterator[None]:
    """Put off the flushes of a `with` block, and make one for each volume when it ends without an error.

    Another thread takes part if it runs in a copy of the block's context, and ends before the block does.
    """
    unflushed: dict[int, int] = {}
    token = _unflushed.set(unflushed)
    try:
        yield
        for fd in unflushed.values():
            _flush_now(fd)
    finally:
        _unflushed.reset(token)
        for fd in unflushed.values():
            os.close(fd)


def _flush_now(fd: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
        except OSError as error:
            # Volumes that cannot flush refuse with various errors. On those, `fsync` is all that there is.
            if error.errno in _WRITE_FAILURE_ERRNOS:
                raise
