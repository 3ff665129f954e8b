"""Keeping the store usable on a disk that is nearly full."""

import contextlib
import os

from treehold._errors import DiskFullError

_RESERVE = 256 << 10
_BULK = 256 << 10
_MAX_MARGIN = 256 << 20


class DiskSpace:
    """On a full disk SQLite cannot even delete a row or reopen, so a reserve is kept to give up then."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._reserve = os.path.join(directory, "reserve")

    def has_reserve(self) -> bool:
        return os.path.exists(self._reserve)

    def keep_reserve(self) -> None:
        with contextlib.suppress(OSError):
            if not os.path.exists(self._reserve) and self._free()[0] > 4 * _RESERVE:
                with open(self._reserve, "wb") as file:
                    file.write(os.urandom(_RESERVE))  # zeros would be compressed away

    def release_reserve(self) -> bool:
        try:
            os.unlink(self._reserve)
        except OSError:
            return False
        return True

    def require(self, size: int) -> None:
        """Refuse a large write that would fill the disk: other programs need it too."""
        if size >= _BULK:
            free, total = self._free()
            # The data is in the log and in the database for a while.
            if free < 2 * size + min(total // 50, _MAX_MARGIN):
                raise self.full()

    def is_tight(self) -> bool:
        return self._free()[0] < 32 << 20

    def is_exhausted(self) -> bool:
        with contextlib.suppress(OSError):
            return self._free()[0] < _RESERVE
        return False

    def full(self) -> DiskFullError:
        return DiskFullError(
            f"too little free space on the disk that holds the store ({self._directory}).",
            hint="Free some space, ignore large files, or set TREEHOLD_HOME to another disk.",
        )

    def _free(self) -> tuple[int, int]:
        disk = os.statvfs(self._directory)
        if not disk.f_blocks:  # a disk that does not say
            return 1 << 62, 1 << 62
        return disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
