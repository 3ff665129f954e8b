"""Keeping the store usable on a disk that is nearly full."""

import contextlib
import os

from treehold._errors import DiskFullError
from treehold._posix.system import free_and_total_bytes

_RESERVE_BYTES = 256 << 10
_MIN_FREE_TO_MAKE_RESERVE = 4 * _RESERVE_BYTES
_TIGHT_BYTES = 32 << 20
_LARGE_WRITE_BYTES = 256 << 10
# A large write must leave a fiftieth of the disk free, up to this much.
_MARGIN_DIVISOR = 50
_MAX_MARGIN_BYTES = 256 << 20


class DiskSpace:
    """The free space on the disk that holds a store.

    On a full disk SQLite cannot even delete a row, or open the database again. So the store keeps a reserve: a file
    that only takes up space, and that is deleted when the disk fills up.
    """

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._reserve_path = os.path.join(directory, "reserve")

    def has_reserve(self) -> bool:
        """Return whether the reserve file exists."""
        return os.path.exists(self._reserve_path)

    def ensure_reserve(self) -> None:
        """Make the reserve file, if it is missing and there is ample room for it. A failure is ignored."""
        with contextlib.suppress(OSError):
            if not self.has_reserve() and self._free_bytes() > _MIN_FREE_TO_MAKE_RESERVE:
                with open(self._reserve_path, "wb") as file:
                    file.write(os.urandom(_RESERVE_BYTES))  # A disk that compresses would not store zeros.

    def release_reserve(self) -> None:
        """Delete the reserve file. A failure is ignored."""
        with contextlib.suppress(OSError):
            os.unlink(self._reserve_path)

    def require_room_for(self, size: int) -> None:
        """Raise `DiskFullError` if a large write would nearly fill the disk, which other programs use too."""
        if size < _LARGE_WRITE_BYTES:
            return
        free, total = free_and_total_bytes(self._directory)
        margin = min(total // _MARGIN_DIVISOR, _MAX_MARGIN_BYTES)
        # For a while, the data is both in SQLite's write-ahead log and in the database.
        if free < 2 * size + margin:
            raise self.full_error()

    def is_tight(self) -> bool:
        """Return whether so little is free that the store should grow as little as it can."""
        return self._free_bytes() < _TIGHT_BYTES

    def is_exhausted(self) -> bool:
        """Return whether less is free than the size of the reserve, or False if the disk cannot be asked."""
        try:
            return self._free_bytes() < _RESERVE_BYTES
        except OSError:
            return False

    def full_error(self) -> DiskFullError:
        """Return the error that says that the store's disk is full."""
        return DiskFullError(
            f"too little free space on the disk that holds the store ({self._directory}).",
            hint="Free some space, ignore large files, or set TREEHOLD_HOME to another disk.",
        )

    def _free_bytes(self) -> int:
        free, _ = free_and_total_bytes(self._directory)
        return free
