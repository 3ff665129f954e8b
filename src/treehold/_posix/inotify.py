"""Linux's change feed. It is a barrier: the event of a change is queued before the change's call returns."""

import contextlib
import errno
import fcntl
import os
import re
import select
import struct
import threading
import weakref
from collections.abc import Callable, Hashable

from inotify_simple import INotify, flags

from treehold._fs.protocol import Notice, Notify
from treehold._paths.names import ROOT, beneath_host, is_temporary_name, join
from treehold._posix import syscalls

_NAMING = int(flags.MOVED_FROM | flags.MOVED_TO | flags.CREATE | flags.DELETE)
_WANTED = int(flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE) | _NAMING
_MODIFY, _CLOSE_WRITE = int(flags.MODIFY), int(flags.CLOSE_WRITE)
# Every change to one of these goes through this kernel, under the name that a listing shows.
_LOCAL = {
    0xEF53,  # ext2, ext3, ext4
    0x58465342,  # xfs
    0x9123683E,  # btrfs
    0x01021994,  # tmpfs
    0x858458F6,  # ramfs
    0x794C7630,  # overlayfs
    0xF2F52010,  # f2fs
    0x2FC12FC1,  # zfs
    0xCA451A4E,  # bcachefs
}
_FS_IOC_GETFLAGS, _CASEFOLD = 0x80086601, 0x40000000
_GATHER_SECONDS = 0.002


class InotifyFeed:
    def __init__(self, open_directory: Callable[[str], int], notify: Notify) -> None:
        self.doubt: str | None = None
        self._open = open_directory
        self._notify = notify
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._watches: dict[str, int] = {}
        # One directory has two paths from a move until the old one is looked at, or under a bind mount.
        self._paths: dict[int, set[str]] = {}
        self._is_tested = False
        self._newcomers = ShortLivedNames()
        with contextlib.ExitStack() as descriptors:
            # Mounting something over a directory makes no event, but it does change this file.
            self._mounts = select.poll()
            self._mounts.register(
                descriptors.enter_context(open("/proc/self/mountinfo", "rb")), select.POLLPRI
            )
            self._inotify = descriptors.enter_context(INotify(nonblocking=True))
            self._stop = os.eventfd(0)
            descriptors.callback(os.close, self._stop)
            self._descriptors = descriptors.pop_all()
        _feeds.add(self)
        self._reader = threading.Thread(target=self._read, name="treehold-inotify", daemon=True)
        self._reader.start()

    def watch(self, directory: str) -> None:
        try:
            fd = self._open(directory)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES):
                self.doubt = f"{directory} cannot be watched: {error.strerror}"
            return
        try:
            with self._lock:
                if not self._closed.is_set():
                    self._add(directory, fd)
                    if directory == ROOT:
                        self._watch_mounted_files(fd)
        except OSError as error:
            is_exhausted = error.errno == errno.ENOSPC
            why = (
                "no watches are left (raise fs.inotify.max_user_watches)" if is_exhausted else error.strerror
            )
            self.doubt = f"{directory} cannot be watched: {why}"
        finally:
            os.close(fd)

    def unwatch(self, directory: str) -> None:
        with self._lock:
            if not self._closed.is_set():
                self._forget(directory)

    def flush(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            if self._mounts.poll(0):
                self._notify(ROOT, Notice.CHANGED)
            nameless: dict[str, dict[int, Notice]] = {}
            for watch, mask, move, name in self._inotify.read(timeout=0):
                if watch < 0:
                    self._notify(ROOT, Notice.LOST)
                if mask & _NAMING:
                    self._follow(watch, name, mask, move)
                notice = (
                    Notice.WRITING
                    if mask & _MODIFY
                    else Notice.WRITTEN
                    if mask & _CLOSE_WRITE
                    else Notice.CHANGED
                )
                for directory in self._paths.get(watch, ()):
                    self._notify(join(directory, name) if name else directory, notice)
                    if name.startswith("#") and name[1:].isascii() and name[1:].isdigit():
                        nameless.setdefault(directory, {})[int(name[1:])] = notice
            for directory, inodes in nameless.items():
                self._name(directory, inodes)

    def begin_scan(self, *, may_walk: bool) -> bool:
        """Called between a flush and a look at what it named. Returns whether that look has to walk."""
        with self._lock:
            return self._newcomers.begin_scan(may_walk=may_walk)

    def end_scan(self) -> None:
        """Called after that look and another flush."""
        with self._lock:
            self._newcomers.end_scan()

    def close(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
            os.eventfd_write(self._stop, 1)
        self._reader.join()
        self._descriptors.close()

    def _read(self) -> None:
        """Keep the kernel's queue short, and the notices timely."""
        waiting = select.poll()
        for fd in (self._inotify.fileno(), self._stop):
            waiting.register(fd, select.POLLIN)
        while waiting.poll() and not self._closed.is_set():
            self.flush()
            self._closed.wait(_GATHER_SECONDS)

    def _follow(self, watch: int, name: str, mask: int, move: int) -> None:
        if mask & flags.MOVED_FROM:
            self._newcomers.moved_from((watch, name), move)
        elif mask & flags.MOVED_TO:
            self._newcomers.moved_to((watch, name), move)
        elif mask & flags.DELETE:
            self._newcomers.went((watch, name))
        elif not is_temporary_name(name):
            self._newcomers.came((watch, name))

    def _watch_mounted_files(self, root_fd: int) -> None:
        """A file that is bound over one of ours, as containers do it, is announced in its own directory."""
        root = os.readlink(f"/proc/self/fd/{root_fd}")
        for point in _mount_points():
            if (rest := beneath_host(point, root)) and os.path.isfile(point):
                fd = os.open(point, os.O_PATH | os.O_NOFOLLOW)
                try:
                    self._add(rest.lstrip("/"), fd)
                finally:
                    os.close(fd)

    def _add(self, path: str, fd: int) -> None:
        self.doubt = self.doubt or self._examine(path, fd)
        watch = self._inotify.add_watch(f"/proc/self/fd/{fd}", _WANTED)
        if self._watches.get(path) != watch:
            self._forget(path)
            self._watches[path] = watch
            self._paths.setdefault(watch, set()).add(path)

    def _forget(self, directory: str) -> None:
        if (watch := self._watches.pop(directory, None)) is not None:
            self._paths[watch].discard(directory)
            if not self._paths[watch]:
                del self._paths[watch]
                with contextlib.suppress(OSError):  # it went with its directory
                    self._inotify.rm_watch(watch)

    def _name(self, directory: str, inodes: dict[int, Notice]) -> None:
        """A file that was made with O_TMPFILE is reported as `#inode`, even once it has a name."""
        with contextlib.suppress(OSError):
            fd = self._open(directory)
            try:
                with os.scandir(fd) as entries:
                    for entry in entries:
                        if entry.inode() in inodes:
                            self._notify(join(directory, entry.name), inodes[entry.inode()])
            finally:
                os.close(fd)

    def _examine(self, directory: str, fd: int) -> str | None:
        if syscalls.filesystem_type(fd) not in _LOCAL:
            return f"{directory} is on a network disk, FUSE, or another disk that can change without notice"
        with contextlib.suppress(OSError):
            if struct.unpack_from("I", fcntl.ioctl(fd, _FS_IOC_GETFLAGS, bytes(8)))[0] & _CASEFOLD:
                return f"{directory} ignores case, so its notices may spell names otherwise"
        was_tested, self._is_tested = self._is_tested, True
        return None if was_tested or passes_self_test(fd) else "inotify failed its self-test"


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as mounts:
        escaped = [line.split(b" ")[4] for line in mounts]
    return [os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), each)) for each in escaped]


def passes_self_test(directory_fd: int) -> bool:
    """Whether the event of a write can be read as soon as the write returns. It leaves nothing in the tree."""
    with INotify(nonblocking=True) as probe:
        probe.add_watch(f"/proc/self/fd/{directory_fd}", flags.MODIFY | flags.OPEN)
        try:
            fd, expected = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600, dir_fd=directory_fd), flags.MODIFY
        except OSError:  # where we may not write, opening is the event that there is to try
            fd, expected = os.open(".", os.O_RDONLY, dir_fd=directory_fd), flags.OPEN
        try:
            if expected is flags.MODIFY:
                os.ftruncate(fd, 1)
            return any(event.mask & expected for event in probe.read(timeout=0))
        finally:
            os.close(fd)


# A forked child that read the descriptor would steal its parent's events.
_feeds: weakref.WeakSet[InotifyFeed] = weakref.WeakSet()


def _close_in_child() -> None:
    for feed in list(_feeds):
        feed._lock, feed._closed = threading.Lock(), threading.Event()
        feed._closed.set()
        feed._descriptors.close()


os.register_at_fork(after_in_child=_close_in_child)


class ShortLivedNames:
    """A name that is renamed is followed, so a save by rename raises no suspicion."""

    def __init__(self) -> None:
        self._unseen: dict[Hashable, int] = {}
        """Each with the number of looks that had begun when it came."""
        self._moving: set[int] = set()
        self._looks = 0
        self._is_suspect = False

    def came(self, name: Hashable) -> None:
        self._unseen[name] = self._looks

    def went(self, name: Hashable) -> None:
        self._is_suspect |= self._unseen.pop(name, None) is not None

    def moved_from(self, name: Hashable, move: int) -> None:
        if self._unseen.pop(name, None) is not None:
            self._moving.add(move)

    def moved_to(self, name: Hashable, move: int) -> None:
        self.went(name)
        if move in self._moving:
            self._moving.remove(move)
            self.came(name)

    def begin_scan(self, *, may_walk: bool) -> bool:
        """Whether this look has to walk. If it may not, that is left for the next one that may."""
        self._looks += 1
        self._is_suspect |= bool(self._moving)
        self._moving.clear()
        must_walk = may_walk and self._is_suspect
        self._is_suspect &= not may_walk
        return must_walk

    def end_scan(self) -> None:
        """Those that came before it began, and are still there, have been seen."""
        self._unseen = {name: looks for name, looks in self._unseen.items() if looks == self._looks}
