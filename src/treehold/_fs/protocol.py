"""What a backend provides."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from stat import S_IFMT, S_ISDIR
from typing import Protocol, runtime_checkable

import msgspec

_setting_umask = threading.Lock()


class Stat(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An entry's fingerprint. `mode` is `st_mode`: the kind and the permission bits."""

    mode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int
    links: int = 1


@runtime_checkable
class FileSystem(Protocol):
    """A tree of files, directories and symlinks. `treehold.testing` checks an implementation.

    Paths are normalised and relative to the root, which is `.`. No method follows a symlink, at
    any place in a path: treehold resolves links itself. Failures are `OSError`s with an `errno`.
    Methods may be called from several threads.

    A backend may also have `open_feed(notify)`, which returns a `Feed`; and `names(path)`, which maps
    each name in a directory to whether it is a directory, more cheaply than `scan`.
    """

    def attach(self, expected: str | None) -> str:
        """Look the root up afresh and return its identity; `FileNotFoundError` if it is missing.

        Later calls go to the root just found, unless `expected` is given and is not its identity.
        """

    def settled_ns(self) -> int:
        """A time that is earlier than the `ctime_ns` of any write that is under way or yet to come."""

    def stat(self, path: str) -> Stat: ...

    def identify(self, path: str) -> str:
        """A token that follows the entry through renames, and is unlikely to be given to another.

        It ends with `?` if it can also change while the entry stays, as one made from an mtime does.
        """

    def scan(self, path: str) -> dict[str, Stat]:
        """Every entry of a directory. One that cannot be examined has the mode 0."""

    def read(self, path: str, offset: int, length: int) -> bytes:
        """`length` bytes of a regular file, or fewer only at its end. Never blocks on a FIFO."""

    def read_link(self, path: str) -> str: ...

    def may_write(self, path: str) -> bool:
        """Whether its permissions let us write this file, or make and remove entries in this directory."""

    def is_being_written(self, path: str) -> bool:
        """Whether a program has this file open for writing. False where that cannot be known."""

    def create(self, path: str, chunks: Iterable[bytes], mode: int, like: str | None = None) -> None:
        """Make a new file, with the owner and extended attributes of `like` where permitted."""

    def mkdir(self, path: str, mode: int) -> None: ...

    def symlink(self, path: str, target: str) -> None: ...

    def hardlink(self, path: str, existing: str) -> None: ...

    def rename(self, source: str, destination: str) -> None:
        """Move an entry. `FileExistsError` if the destination exists: nothing is ever replaced."""

    def exchange(self, first: str, second: str) -> None:
        """Swap two entries atomically. A backend that cannot raises `ENOTSUP`."""

    def remove(self, path: str) -> None:
        """Remove an entry that is not a directory, or an empty directory."""

    def chmod(self, path: str, mode: int) -> None: ...

    def sync(self, path: str) -> None:
        """Make a file's content, or a directory's names, survive a loss of power."""


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def backend_at(filesystem: FileSystem, path: str) -> tuple[FileSystem, str]:
    """The backend that really holds a path, and the path in it."""
    route = getattr(filesystem, "backend_at", None)
    return (filesystem, path) if route is None else route(path)


def list_names(filesystem: FileSystem, path: str) -> dict[str, bool]:
    """Whether each entry is a directory, without examining the entries where the backend can."""
    names: Callable[[str], dict[str, bool]] | None = getattr(filesystem, "names", None)
    if names is not None:
        return names(path)
    return {name: S_ISDIR(found.mode) for name, found in filesystem.scan(path).items()}


def list_kinds(filesystem: FileSystem, path: str) -> dict[str, int]:
    """The kind bits of each entry's mode, or 0, without examining the entries where the backend can."""
    kinds: Callable[[str], dict[str, int]] | None = getattr(filesystem, "_kinds", None)
    if kinds is not None:
        return kinds(path)
    return {name: S_IFMT(found.mode) for name, found in filesystem.scan(path).items()}


def working_in(filesystem: FileSystem, directory: str) -> AbstractContextManager[None]:
    """Tell a backend that cares that this thread is about to read many entries of one directory."""
    hint = getattr(filesystem, "_working_in", None)
    return nullcontext() if hint is None else hint(directory)


def host_roots(filesystem: FileSystem) -> tuple[str, ...]:
    """The spellings of a backend's root on this machine, the real one first; none if it has no place here."""
    return getattr(filesystem, "host_roots", ())


def umask() -> int:
    with suppress(OSError, IndexError), open("/proc/self/status", "rb") as status:
        return int(status.read().split(b"Umask:")[1].split()[0], 8)
    # Elsewhere it can only be read by setting it. What another thread makes meanwhile is merely too private.
    with _setting_umask:
        mask = os.umask(0o077)
        os.umask(mask)
    return mask


def born_ns(filesystem: FileSystem, path: str) -> int:
    """When an entry was made, by `clock_ns`; 0 if the backend cannot say."""
    backend, inner = backend_at(filesystem, path)
    ask = getattr(backend, "_born_ns", None)
    return 0 if ask is None else int(ask(inner))


def dictates_modes(filesystem: FileSystem, path: str) -> bool:
    """Whether the disk may give a file a mode of its own, whatever was asked for, as exFAT and Windows drives do."""
    backend, inner = backend_at(filesystem, path)
    ask = getattr(backend, "_dictates_modes", None)
    return ask is not None and bool(ask(inner))


def clock_ns() -> int:
    """No file that is made on this machine from now on will have an earlier time."""
    # Linux stamps files by CLOCK_REALTIME_COARSE, which lags the true time.
    return time.clock_gettime_ns(5) if sys.platform == "linux" else time.time_ns()
