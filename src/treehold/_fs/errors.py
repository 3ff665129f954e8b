"""The system errors that backends raise, and what they mean."""

import errno
import os

from treehold._fs.protocol import FileSystem, Stat

GONE_ERRNOS = frozenset({errno.ENOENT, errno.ENOTDIR, errno.ELOOP})
"""The entry at a path, or a directory above it, has been removed or replaced."""
RESOURCE_ERRNOS = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOMEM})
"""The process has run out of something. That says nothing about the entry, so do not record it as unreadable."""


def os_error(number: int) -> OSError:
    """Return the exception that a system call raises for an error number."""
    return OSError(number, os.strerror(number))


def stat_or_none(filesystem: FileSystem, path: str) -> Stat | None:
    """Return the metadata of an entry, or None if there is no entry at that path."""
    try:
        return filesystem.stat(path)
    except OSError as error:
        if error.errno in GONE_ERRNOS:
            return None
        raise
