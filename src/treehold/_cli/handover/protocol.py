"""The messages between a client and the runner. The client imports this module, so it imports next to nothing.

1. The client sends `identity()`, and then its request.
2. The runner sends `READY`, or hangs up if it will not run the command.
3. The client sends `GO`. Until then nothing has been run, so a client that is tired of waiting can just hang up.
4. The runner sends `WORKING` at intervals, and at last the result.

The request and the result are encoded by `marshal`, which needs no import. Both ends are the same user's.
"""

import os
import sys

from treehold import _version

SOCKET_NAME = "commands.socket"
"""The name of the socket in the store's directory."""

READY = b"ready"
GO = b"go"
WORKING = b"working"

# A result's output is a list of pairs: one of these, and bytes.
STDOUT = "stdout"
STDERR = "stderr"
PAGER = "pager"


def identity() -> bytes:
    """Return what a client and a runner must have in common, if the runner is to behave as the client would."""
    installed_at = os.stat(_version.__file__).st_ctime_ns
    program = (_version.VERSION, _version.__file__, installed_at, sys.version, sys.prefix)
    return ascii((program, sys.getfilesystemencoding(), os.geteuid())).encode()


def directory_id(path: str) -> tuple[int, int]:
    """Return a directory's device and inode. In a container, the same path may name another directory."""
    status = os.stat(path)
    return status.st_dev, status.st_ino
