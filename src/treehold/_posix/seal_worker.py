"""Computing and checking the seal of a directory, and the program that checks many in a worker.

A *seal* is a hash of a directory's own `stat` and those of its entries. `_disk/seals.py` says what it proves.

The program is run by its path. It imports nothing of treehold, and as little else as it can, to start quickly.
Its input is one marshalled job: the root's descriptor, the trusted device, and the path, the packed names and the
seal of each directory. Its output is a byte for each directory, in order, which is 1 if the seal is intact.
"""

import marshal
import os
import sys
from _blake2 import blake2b
from _operator import attrgetter

StatFields = tuple[int, int, int, int, int, int]
stat_fields: "attrgetter[StatFields]" = attrgetter(
    "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino", "st_nlink"
)
"""Takes the fields of a `Stat`, in their order, from the result of `os.stat`."""

_SEAL_BYTES = 16
_MARSHAL_VERSION = 2  # Later versions can encode equal values differently, if they share objects.
_DIRECTORIES_PER_REPLY = 32
_DIRECTORY_FLAGS = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0) | getattr(os, "O_NOFOLLOW", 0)


def compute_seal(directory: StatFields, entries: list[StatFields]) -> bytes:
    """Return the seal of a directory, given its own `stat` and those of its entries."""
    return blake2b(marshal.dumps((directory, entries), _MARSHAL_VERSION), digest_size=_SEAL_BYTES).digest()


def is_seal_intact(fd: int, packed_names: bytes, seal: bytes, trusted_device: int | None) -> bool:
    """Return whether an open directory has just these names, and it and they have the `stat`s that were sealed.

    It is listed only if it is not on `trusted_device`, where a directory's times are known to follow its names.

    Raises:
        OSError: One of the entries has gone, or cannot be examined.
    """
    directory = os.fstat(fd)
    if directory.st_dev != trusted_device and os.fsencode("\0".join(os.listdir(fd))) != packed_names:
        return False
    lstat = os.lstat
    names = packed_names.split(b"\0") if packed_names else []
    entries = [stat_fields(lstat(name, dir_fd=fd)) for name in names]
    return compute_seal(stat_fields(directory), entries) == seal


class _Opener:
    """Opens directories through no symlink. It keeps the last one's parent open, because the next often shares it."""

    def __init__(self, root_fd: int) -> None:
        self._root_fd = root_fd
        self._parent_names: list[str] = []
        self._parent_fd = os.dup(root_fd)

    def open(self, path: str) -> int:
        """Return a descriptor of a directory, which the caller must close."""
        *parent_names, last_name = path.split("/")
        if parent_names != self._parent_names:
            os.dup2(self._root_fd, self._parent_fd)
            self._parent_names = []
            for name in parent_names:
                fd = os.open(name, _DIRECTORY_FLAGS, dir_fd=self._parent_fd)
                os.close(self._parent_fd)
                self._parent_fd = fd
                self._parent_names.append(name)
        return os.open(last_name, _DIRECTORY_FLAGS, dir_fd=self._parent_fd)


def _main() -> None:
    """Check the directories of one job. If the parent has died, the next reply fails and ends this process."""
    root_fd, trusted_device, directories = marshal.loads(sys.stdin.buffer.read())
    opener = _Opener(root_fd)
    for start in range(0, len(directories), _DIRECTORIES_PER_REPLY):
        reply = bytearray()
        for path, packed_names, seal in directories[start : start + _DIRECTORIES_PER_REPLY]:
            try:
                fd = opener.open(path)
                try:
                    reply.append(is_seal_intact(fd, packed_names, seal, trusted_device))
                finally:
                    os.close(fd)
            except OSError:
                reply.append(False)
        os.write(sys.stdout.fileno(), reply)


if __name__ == "__main__":
    _main()
