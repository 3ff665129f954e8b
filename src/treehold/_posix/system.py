"""Small facts about this process and this machine."""

import ctypes
import os
import stat
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from treehold._errors import DeniedError, errors_at

_CLOCK_REALTIME_COARSE = 5
_GROUP_AND_OTHERS = 0o077
_UNLIMITED_BYTES = 1 << 62

_umask_lock = threading.Lock()


def umask() -> int:
    """Return the umask of this process."""
    with suppress(OSError, IndexError), open("/proc/self/status", "rb") as status:
        after_label = status.read().split(b"Umask:")[1]
        return int(after_label.split()[0], 8)
    # Without /proc it can be read only by setting it. A file that another thread makes meanwhile is merely too private.
    with _umask_lock:
        mask = os.umask(_GROUP_AND_OTHERS)
        os.umask(mask)
    return mask


def working_directories() -> set[str]:
    """Return the working directories of the other processes that can be seen. Without /proc there are none."""
    directories = set()
    with suppress(OSError):
        for name in os.listdir("/proc"):
            if name.isdigit() and int(name) != os.getpid():
                with suppress(OSError):
                    directories.add(os.readlink(f"/proc/{name}/cwd"))
    return directories


def file_clock_ns() -> int:
    """Return the time by the clock that stamps files. No file that is made here from now on has an earlier one."""
    if sys.platform == "linux":
        # Linux stamps files by this clock, which lags the true time.
        return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)
    return time.time_ns()


def free_and_total_bytes(directory: str) -> tuple[int, int]:
    """Return how much an ordinary user may still write to a directory's disk, and the size of that disk.

    A disk that does not report its size counts as unlimited.
    """
    disk = os.statvfs(directory)
    if not disk.f_blocks:
        return _UNLIMITED_BYTES, _UNLIMITED_BYTES
    return disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize


def release_free_memory() -> None:
    """Give freed memory back to the system.

    glibc keeps what large batches have freed, and a watcher would then hold it for as long as it runs.
    """
    if sys.platform == "linux":
        malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        if malloc_trim is not None:
            malloc_trim(0)


def private_temporary_directory() -> Path:
    """Return this user's own directory within the system's temporary one, and make it if need be.

    Raises:
        DeniedError: It is not private. Every user can write to its parent, so another may have taken the name.
    """
    import tempfile

    user_id = os.geteuid()
    directory = Path(tempfile.gettempdir(), f"treehold-{user_id}")
    with errors_at(str(directory)):
        directory.mkdir(0o700, exist_ok=True)
        found = directory.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != user_id or found.st_mode & _GROUP_AND_OTHERS:
        raise DeniedError("it is not a directory that only this user can enter.", path=str(directory))
    return directory
