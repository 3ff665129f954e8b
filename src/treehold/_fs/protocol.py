"""What a backend provides."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Protocol, runtime_checkable

import msgspec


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


class Notice(StrEnum):
    CHANGED = "changed"
    """The entry has come, gone or changed. For a directory, so may anything beneath it have."""
    WRITING = "writing"
    """The file has been written to, and is still open."""
    WRITTEN = "written"
    """The file has been closed by a writer."""
    LOST = "lost"
    """Notices about the directory, and all beneath it, have been dropped."""


Notify = Callable[[str, Notice], None]
"""Takes a path in the backend. It is quick, and may be called from any thread."""


class Feed(Protocol):
    """What a backend's optional `open_feed(notify)` returns. That may raise `OSError` to say why there is none."""

    @property
    def doubt(self) -> str | None:
        """Why notices are only hints. None promises that `flush` misses no change in a watched directory."""

    def watch(self, directory: str) -> None:
        """Called before each listing of a directory that is not ignored. One that has gone is no error."""

    def unwatch(self, directory: str) -> None: ...

    def flush(self) -> None:
        """Give notice of every change that has finished, before returning."""

    def close(self) -> None: ...


@runtime_checkable
class WatchableFileSystem(Protocol):
    """A backend that has a change feed."""

    def open_feed(self, notify: Notify) -> Feed:
        """Start a feed that calls `notify` for each change, or raise `OSError` to say why there is none."""


@runtime_checkable
class FeedThatTracksNames(Protocol):
    """A feed that notices a name which came and went between two scans, and so may have been a hard link."""

    def begin_scan(self, *, may_walk: bool) -> bool:
        """Note that the paths which the feed has named are about to be scanned, and return whether to walk."""

    def end_scan(self) -> None:
        """Note that the scan has ended, and that the feed has been flushed again."""
