"""Small facts about this process and this machine."""

import ctypes
import os
import stat
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from treehold._errors import DeniedError, errors_at

if TYPE_CHECKING:
    pass


_setting_umask = threading.Lock()


def umask() -> int:
    with suppress(OSError, IndexError), open("/proc/self/status", "rb") as status:
        return int(status.read().split(b"Umask:")[1].split()[0], 8)
    # Elsewhere it can only be read by setting it. What another thread makes meanwhile is merely too private.
    with _setting_umask:
        mask = os.umask(0o077)
        os.umask(mask)
    return mask


def clock_ns() -> int:
    """No file that is made on this machine from now on will have an earlier time."""
    # Linux stamps files by CLOCK_REALTIME_COARSE, which lags the true time.
    return time.clock_gettime_ns(5) if sys.platform == "linux" else time.time_ns()


def release_free_memory() -> None:
    """glibc keeps what large batches have freed, which a watcher would then hold for as long as it lives."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def private_temporary_directory() -> Path:
    """The temporary directory is shared, so somebody else may have taken the name first."""
    import tempfile

    directory = Path(tempfile.gettempdir(), f"treehold-{os.geteuid()}")
    with errors_at(str(directory)):
        directory.mkdir(0o700, exist_ok=True)
        found = directory.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise DeniedError("it is not a directory that only this user can enter.", path=str(directory))
    return directory
