"""Waiting for an `flock` for as long as its holder is at work, but not for one that has been suspended."""

import contextlib
import fcntl
import os
import threading
from collections.abc import MutableSet

from treehold._errors import UnavailableError

_PATIENCE = 1.5


def wait_for(fd: int, operation: int, descriptors: MutableSet[int]) -> None:
    """`flock` has no time-out, so a thread waits. If we give up, the lock goes when that thread gets it."""
    twin, done, failures = os.dup(fd), threading.Event(), []
    descriptors.add(twin)

    def wait() -> None:
        try:
            fcntl.flock(twin, operation)
        except OSError as error:
            failures.append(error)
        finally:
            descriptors.discard(twin)
            os.close(twin)
            done.set()

    try:
        threading.Thread(target=wait, name="treehold-lock", daemon=True).start()
    except RuntimeError:  # the interpreter is ending
        wait()
    stopped: set[int] = set()
    while not done.wait(_PATIENCE):
        earlier, stopped = stopped, _stopped_holders(fd)
        if still := earlier & stopped:
            raise UnavailableError(
                f"process {min(still)} has been suspended while it holds a lock on the store.",
                hint=f"Resume it (fg, or kill -CONT {min(still)}) or end it, and try again.",
            )
    if failures:
        raise failures[0]


def _stopped_holders(fd: int) -> set[int]:
    """Only Linux tells."""
    stopped, found = set(), os.fstat(fd)
    file = f"{os.major(found.st_dev):02x}:{os.minor(found.st_dev):02x}:{found.st_ino}"
    with contextlib.suppress(OSError), open("/proc/locks") as locks:
        for fields in map(str.split, locks):
            if fields[1] == "FLOCK" and fields[5] == file:
                with open(f"/proc/{fields[4]}/stat", "rb") as status:
                    if status.read().rpartition(b") ")[2].startswith(b"T"):
                        stopped.add(int(fields[4]))
    return stopped
