"""The system errors that backends raise, and what they mean."""

import errno
import os

from treehold._fs.protocol import FileSystem, Stat


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


GONE_ERRNOS = frozenset({errno.ENOENT, errno.ENOTDIR, errno.ELOOP})
"""What was at a path, or above it, has been removed or replaced."""
RESOURCE_ERRNOS = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOMEM})
"""These say nothing about the entry, so it must not be written off as unreadable."""


def stat_or_none(filesystem: FileSystem, path: str) -> Stat | None:
    try:
        return filesystem.stat(path)
    except OSError as error:
        if error.errno in GONE_ERRNOS:
            return None
        raise
