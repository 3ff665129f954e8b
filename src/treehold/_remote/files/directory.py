"""A remote in a plain directory."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from typing import BinaryIO

from blake3 import blake3

from treehold._errors import ExistsError, errors_at
from treehold._posix.locks import FileLocks
from treehold._posix.syscalls import full_sync
from treehold._remote.files.backend import ListedFile, Version, damage_error
from treehold._remote.files.format import CONFIG, MAX_POINTER_BYTES, TEMPORARY

_PRIVATE_MODE = 0o700
_LOCK_NAME = "lock"
_NAMES_IN_UNUSED_DIRECTORY = {TEMPORARY, _LOCK_NAME, f"{_LOCK_NAME}.gate", "lost+found", ".DS_Store"}


class DirectoryBackend:
    """A `Backend` whose files are written under temporary names, synced and renamed.

    A conditional write compares and renames under a `flock`, which ends with its process.
    """

    def __init__(self, directory: str) -> None:
        self.url = directory

    def read(self, path: str, limit: int) -> tuple[bytes, Version] | None:
        """Return a file's content and version, or None if it is missing."""
        with (
            errors_at(self._host_path(path)),
            contextlib.suppress(FileNotFoundError),
            self._open(path) as file,
        ):
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                raise damage_error(f"{path} is too large")
            data = file.read(size)
            return data, (blake3(data).hexdigest(), None)
        return None

    def read_range(self, path: str, start: int, length: int) -> bytes | None:
        """Return up to `length` bytes of a file, or None if it is missing."""
        with (
            errors_at(self._host_path(path)),
            contextlib.suppress(FileNotFoundError),
            self._open(path) as file,
        ):
            file.seek(start)
            return file.read(length)
        return None

    def write(self, path: str, data: bytes) -> None:
        """Write a file durably."""
        with errors_at(self._host_path(path)):
            self._make_directory(os.path.dirname(self._host_path(path)))
            self._make_directory(self._host_path(TEMPORARY))
            while not self._try_write(path, data):
                pass

    def write_if(self, path: str, data: bytes, version: Version | None) -> bool:
        """Write a file durably if it still has this version, or with None if it is missing."""
        with errors_at(self.url):
            self._make_directory(self.url)
        with FileLocks(self.url).hold(_LOCK_NAME):
            current = self.read(path, MAX_POINTER_BYTES)
            if version != (None if current is None else current[1]):
                return False
            self.write(path, data)
            return True

    def modified(self, path: str) -> float | None:
        """Return when a file was written, or None if it is missing."""
        with errors_at(self._host_path(path)), contextlib.suppress(FileNotFoundError):
            return os.lstat(self._host_path(path)).st_mtime
        return None

    def list(self, directory: str) -> Iterator[ListedFile]:
        """Yield the files at any depth beneath a directory. No link is followed, so nothing outside is deleted."""
        pending = [directory]
        while pending:
            path = pending.pop()
            with errors_at(self._host_path(path)), contextlib.suppress(FileNotFoundError):
                found = os.lstat(self._host_path(path))
                if stat.S_ISDIR(found.st_mode):
                    pending += [f"{path}/{name}" for name in os.listdir(self._host_path(path))]
                elif stat.S_ISREG(found.st_mode):
                    yield ListedFile(path, found.st_size, found.st_mtime)
                elif stat.S_ISLNK(found.st_mode):
                    raise damage_error(f"{path} is a symbolic link")

    def delete(self, path: str) -> None:
        """Delete a file, if it is there."""
        with errors_at(self._host_path(path)), contextlib.suppress(FileNotFoundError):
            os.unlink(self._host_path(path))

    def check_conditional_writes(self) -> None:
        """Do nothing, because `write_if` checks the condition itself."""

    def check_is_unused(self) -> None:
        """Raise if the directory holds anything but what a first push, cut off or under way, has put there."""
        with errors_at(self.url), contextlib.suppress(FileNotFoundError):
            names = set(os.listdir(self.url))
            foreign = sorted(names - _NAMES_IN_UNUSED_DIRECTORY)
            if foreign and CONFIG not in names:
                raise ExistsError(
                    f"{self.url} is not a remote, and is not empty: it holds {foreign[0]!r}.",
                    hint="Push to a new or an empty directory.",
                )

    def _host_path(self, path: str) -> str:
        return os.path.join(self.url, path)

    def _open(self, path: str) -> BinaryIO:
        """Open a regular file. Anything else, such as a FIFO, could make a read wait for ever."""
        fd = os.open(self._host_path(path), os.O_RDONLY | os.O_NONBLOCK)
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            os.close(fd)
            raise damage_error(f"{path} is not a regular file")
        return os.fdopen(fd, "rb")

    def _try_write(self, path: str, data: bytes) -> bool:
        """Write a file, or return False if garbage collection took its temporary file for an abandoned one."""
        temporary = self._host_path(f"{TEMPORARY}/{secrets.token_hex(16)}")
        target = self._host_path(path)
        try:
            with open(temporary, "xb") as file:
                file.write(data)
                file.flush()
                full_sync(file.fileno())
            try:
                os.rename(temporary, target)
            except FileNotFoundError:
                if os.path.exists(temporary):
                    raise
                return False
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            raise
        _sync_directory(os.path.dirname(target))
        return True

    def _make_directory(self, directory: str) -> None:
        """Make a directory and its ancestors, durably. The remote's own is private, as it may hold private files."""
        if os.path.isdir(directory):
            return
        above = os.path.dirname(directory)
        self._make_directory(above)
        with contextlib.suppress(FileExistsError):
            os.mkdir(directory, _PRIVATE_MODE if directory == self.url else 0o777)
        _sync_directory(above)


def _sync_directory(directory: str) -> None:
    fd = os.open(directory, os.O_RDONLY)
    try:
        full_sync(fd)
    finally:
        os.close(fd)
