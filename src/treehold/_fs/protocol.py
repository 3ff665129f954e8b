"""What a backend must provide, and what it may provide besides."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from enum import StrEnum
from typing import Protocol, runtime_checkable

import msgspec


class Stat(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The metadata of an entry. treehold compares it with a cached copy to tell whether the entry changed."""

    mode: int
    """The kind and the permission bits, as in `st_mode`. It is 0 if the entry could not be examined."""
    size: int
    """The length of the content in bytes."""
    mtime_ns: int
    """When the content was last modified, in nanoseconds."""
    ctime_ns: int
    """When the content or the metadata last changed, in nanoseconds on the clock of `settled_ns`."""
    inode: int
    """A number that the entry keeps when it is renamed, and shares with its hard links."""
    links: int = 1
    """How many names the entry has."""


@runtime_checkable
class FileSystem(Protocol):
    """A tree of files, directories and symlinks. `treehold.testing` checks an implementation.

    Paths are normalised and relative to the root, which is `.`. No method follows a symlink in any
    component of a path: treehold resolves links itself. Failures are `OSError`s with an `errno`.
    Methods may be called from several threads.

    A backend may also have `open_feed(notify)`, which returns a `Feed`; and `names(path)`, which maps
    each name in a directory to whether it is a directory, more cheaply than `scan`.
    """

    def attach(self, expected: str | None) -> str:
        """Look the root up again, and return a token that identifies the directory found there.

        Args:
            expected: The identity that the root should have. Later calls go to the root just found,
                unless this is given and is not its identity.

        Raises:
            FileNotFoundError: The root is missing.
        """

    def settled_ns(self) -> int:
        """Return a time that is earlier than the `ctime_ns` of any write that is under way or yet to come.

        A file that changed after this time could change again and keep its `Stat`, so treehold reads it again.
        """

    def stat(self, path: str) -> Stat:
        """Return the metadata of an entry. For a symlink, it is that of the link itself."""

    def identify(self, path: str) -> str:
        """Return a token that follows the entry through renames, and is unlikely to be given to another.

        It ends with `?` if it can also change while the entry stays, as one made from an mtime does.
        """

    def scan(self, path: str) -> dict[str, Stat]:
        """Return the metadata of every entry of a directory, by name.

        An entry that cannot be examined is included, with the mode 0.
        """

    def read(self, path: str, offset: int, length: int) -> bytes:
        """Return `length` bytes of a regular file from `offset` on, or fewer only if the file ends first.

        It must never block on a FIFO.
        """

    def read_link(self, path: str) -> str:
        """Return the target of a symlink, or raise `EINVAL` if the entry is not one."""

    def may_write(self, path: str) -> bool:
        """Return whether permissions let us write this file, or make and remove entries in this directory."""

    def is_being_written(self, path: str) -> bool:
        """Return whether a program has this file open for writing, or False if that cannot be known."""

    def create(self, path: str, chunks: Iterable[bytes], mode: int, like: str | None = None) -> None:
        """Make a new file.

        Args:
            path: Where to make it.
            chunks: Its content, in pieces.
            mode: Its exact permission bits. The umask does not apply.
            like: A file whose owner and extended attributes it gets, as far as that is permitted.

        Raises:
            FileExistsError: Something is at `path` already.
        """

    def mkdir(self, path: str, mode: int) -> None:
        """Make a new directory with exactly these permission bits, or raise `FileExistsError`."""

    def symlink(self, path: str, target: str) -> None:
        """Make a new symlink at `path` that points to `target`, or raise `FileExistsError`."""

    def hardlink(self, path: str, existing: str) -> None:
        """Make `path` another name for the file at `existing`."""

    def rename(self, source: str, destination: str) -> None:
        """Move an entry, without ever replacing another.

        Raises:
            FileExistsError: Something is at `destination` already.
            OSError: With `EXDEV`, `source` is a directory that cannot be renamed, as on overlayfs. treehold then
                moves its entries to a new directory, which must be one that can.
        """

    def exchange(self, first: str, second: str) -> None:
        """Swap two entries atomically. A backend that cannot do so raises `ENOTSUP`."""

    def remove(self, path: str) -> None:
        """Remove an entry. If it is a directory, it must be empty."""

    def chmod(self, path: str, mode: int) -> None:
        """Set the permission bits of a file or a directory."""

    def sync(self, path: str) -> None:
        """Make a file's content, or a directory's names, survive a loss of power."""


class Notice(StrEnum):
    """What a change feed reports about a path."""

    CHANGED = "changed"
    """The entry was made, removed or changed. If it is a directory, so may anything beneath it have been."""
    WRITING = "writing"
    """The file has been written to, and is still open."""
    WRITTEN = "written"
    """The file has been closed by a writer."""
    LOST = "lost"
    """Notices about the directory, and all beneath it, have been dropped."""


Notify = Callable[[str, Notice], None]
"""The callback of a feed. It takes a path in the backend, returns quickly, and may be called from any thread."""


class Feed(Protocol):
    """A source of notices about changes, which a backend's optional `open_feed(notify)` returns.

    `open_feed` may instead raise `OSError` to say why there is no feed.
    """

    @property
    def doubt(self) -> str | None:
        """The reason why the notices are only hints, so that treehold must still walk the tree.

        None promises that `flush` misses no change in a watched directory.
        """

    def watch(self, directory: str) -> None:
        """Start reporting changes to the entries of one directory.

        It is called before each listing of a directory that is not ignored. A missing directory is no error.
        """

    def unwatch(self, directory: str) -> None:
        """Stop reporting changes to the entries of one directory."""

    def flush(self) -> None:
        """Give notice of every change that has finished, before returning."""

    def close(self) -> None:
        """Stop giving notices, and release the feed's resources."""


# The optional abilities. A backend has one if it has the members, and need not inherit from anything. Use them
# through `capabilities.py`. Members with a leading underscore are for treehold's own backends, and have it so that
# they stay out of the public API of those classes.


@runtime_checkable
class WatchableFileSystem(Protocol):
    """A backend that has a change feed."""

    def open_feed(self, notify: Notify) -> Feed:
        """Start a feed that calls `notify` for each change, or raise `OSError` to say why there is none."""


class FileSystemOnHost(Protocol):
    """A backend whose root is a directory on this machine."""

    @property
    def host_roots(self) -> tuple[str, ...]:
        """The absolute paths by which the root is known, with the real one first."""


class FileSystemThatKeepsRootOpen(Protocol):
    """A backend that holds its root open."""

    def _keep_root_open(self) -> Callable[[], None]:
        """Note a new user, and return the function that it calls when it is done. The last one closes the root."""


class FileSystemThatRoutes(Protocol):
    """A backend that passes calls on to other backends."""

    def backend_at(self, path: str) -> tuple[FileSystem, str]:
        """Return the backend that really holds a path, and the path within it."""


class FileSystemThatListsNames(Protocol):
    """A backend that can tell directories from other entries more cheaply than by `scan`."""

    def names(self, path: str) -> dict[str, bool]:
        """Return whether each entry of a directory is a directory, by name."""


class FileSystemThatListsKinds(Protocol):
    """A backend that can tell the kinds of entries more cheaply than by `scan`."""

    def _kinds(self, path: str) -> dict[str, int]:
        """Return `S_IFREG`, `S_IFDIR`, `S_IFLNK` or 0 for each entry of a directory, by name."""


class FileSystemThatKeepsDirectoriesOpen(Protocol):
    """A backend that is faster if it knows which directory a thread is about to work in."""

    def _working_in(self, directory: str) -> AbstractContextManager[None]:
        """Keep a directory open for this thread during a `with` block."""


class FileSystemOnDisk(Protocol):
    """A backend that can ask the disk for facts that `Stat` leaves out."""

    def _born_ns(self, path: str) -> int:
        """Return when an entry was made, or 0 if the disk does not say."""

    def _dictates_modes(self, path: str) -> bool:
        """Return whether the disk that holds an entry may ignore the mode that is asked for."""


Reader = Callable[[int, int], bytes]
"""Takes an offset and a length, and returns those bytes of an open file."""


class FileSystemWithHostMounts(Protocol):
    """A backend in whose tree the operating system may have mounted other things, as it does in a container."""

    def _host_mount_points(self) -> list[str]:
        """Return the files and directories beneath the root that something is mounted on."""

    def _unlisted_mount_points(self, top: str) -> list[str]:
        """Return the mount points at or beneath a directory that `_host_mount_points` cannot know of."""

    def _overwrite(
        self, path: str, chunks: Iterable[bytes], is_expected: Callable[[int, Reader], bool]
    ) -> bool:
        """Write over a file's content in place and sync it, or return False if `is_expected` refuses.

        That is given the file's size, and a reader. From then until the write ends, other programs are kept out
        of the file, as far as the system allows.
        """

    def _copy_ownership(self, source: str, destination: str) -> None:
        """Give a directory the owner and the extended attributes of another, as far as that is permitted."""


@runtime_checkable
class FeedThatTracksNames(Protocol):
    """A feed that notices a name which came and went between two scans, and so may have been a hard link."""

    def begin_scan(self, *, may_walk: bool) -> bool:
        """Note that the paths which the feed has named are about to be scanned, and return whether to walk."""

    def end_scan(self) -> None:
        """Note that the scan has ended, and that the feed has been flushed again."""
