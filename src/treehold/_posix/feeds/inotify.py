"""The change feed for Linux.

The kernel queues the event of a change before the call that makes the change returns. So once the queue has been
read to its end, every finished change in a watched directory is known, and a scan need not walk the tree.
"""

import contextlib
import errno
import os
import sys
import threading
import weakref
from collections.abc import Callable

from inotify_simple import INotify, flags

from treehold._fs.protocol import Notice, Notify
from treehold._paths.names import ROOT, is_temporary_name, join
from treehold._posix import filesystem_types, syscalls
from treehold._posix.feeds import inotify_queue
from treehold._posix.feeds.short_lived_names import ShortLivedNames
from treehold._posix.mount_table import mount_points_beneath
from treehold._threads.pool import Pool
from treehold._threads.task import Task

assert sys.platform == "linux"  # This also tells a type checker for another system to skip the rest.

# These are plain integers, because testing each event against an enum member is slow.
_MODIFY = int(flags.MODIFY)
_CLOSE_WRITE = int(flags.CLOSE_WRITE)
_NAME_EVENTS = int(flags.MOVED_FROM | flags.MOVED_TO | flags.CREATE | flags.DELETE)
_WATCHED_EVENTS = _MODIFY | _CLOSE_WRITE | int(flags.ATTRIB) | _NAME_EVENTS

_GONE_OR_UNREADABLE_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES)

_pool = Pool("treehold-inotify", 1)
_tested_devices: set[int] = set()
"""The disks that have passed the self-test in this process."""


class InotifyFeed:
    """A feed with one inotify watch for each watched directory, and a task that reports the events as they come.

    The lock guards the watches, the short-lived names and all reading of the queue.

    Attributes:
        doubt: Why this feed may miss changes, or None if it misses none. Once it is set, it is never cleared.
    """

    def __init__(self, open_directory: Callable[[str], int], notify: Notify) -> None:
        """Start the feed. `open_directory` returns a new descriptor for a path in the backend."""
        self.doubt: str | None = None
        self._open_directory = open_directory
        self._notify = notify
        self._lock = threading.Lock()
        self._is_closed = False
        self._watch_by_path: dict[str, int] = {}
        # One directory has two paths under a bind mount, or from a move until the old path is scanned.
        self._paths_by_watch: dict[int, set[str]] = {}
        self._has_run_self_test = False
        self._short_lived_names = ShortLivedNames()
        self._task = Task(_pool, self.flush)
        with self._lock:  # An overflow of a shared instance can wake the task at once.
            self._queue = inotify_queue.InotifyQueue(self._task.wake)
        _all_feeds.add(self)

    def watch(self, directory: str) -> None:
        """Start reporting changes to the entries of one directory, or set `doubt` to why that failed."""
        try:
            fd = self._open_directory(directory)
        except OSError as error:
            if error.errno not in _GONE_OR_UNREADABLE_ERRNOS:
                self.doubt = f"{directory} cannot be watched: {error.strerror}"
            return
        try:
            with self._lock:
                if not self._is_closed:
                    self._add_watch(directory, fd)
                    if directory == ROOT:
                        self._watch_mounted_files(fd)
        except OSError as error:
            reason = error.strerror
            if error.errno == errno.ENOSPC:
                reason = "no watches are left (raise fs.inotify.max_user_watches)"
            self.doubt = f"{directory} cannot be watched: {reason}"
        finally:
            os.close(fd)

    def unwatch(self, directory: str) -> None:
        """Stop reporting changes to the entries of one directory."""
        with self._lock:
            if not self._is_closed:
                self._remove_watch(directory)

    def flush(self) -> None:
        """Read the kernel's queue to its end, and give notice of each event."""
        with self._lock:
            if self._is_closed:
                return
            if self._queue.have_mounts_changed():
                self._notify(ROOT, Notice.CHANGED)
            self._report_events()

    def begin_scan(self, *, may_walk: bool) -> bool:
        """Return whether the coming scan has to walk. Call it between a flush and the scan of what that named."""
        with self._lock:
            return self._short_lived_names.begin_scan(may_walk=may_walk)

    def end_scan(self) -> None:
        """Note that the scan has ended. Flush again before calling it."""
        with self._lock:
            self._short_lived_names.end_scan()

    def close(self) -> None:
        """Stop reporting, and release every watch."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
        self._task.stop()
        self._queue.close()

    def _close_after_fork(self) -> None:
        """Close this feed in a forked child, which may have inherited a held lock."""
        self._lock = threading.Lock()
        self._is_closed = True

    def _report_events(self) -> None:
        unnamed_files: dict[str, dict[int, Notice]] = {}
        for watch, mask, cookie, name in self._queue.take_events():
            if watch < 0:  # The queue has overflowed.
                self._notify(ROOT, Notice.LOST)
            if mask & _NAME_EVENTS:
                self._track_name(watch, name, mask, cookie)
            if mask & _MODIFY:
                notice = Notice.WRITING
            elif mask & _CLOSE_WRITE:
                notice = Notice.WRITTEN
            else:
                notice = Notice.CHANGED
            for directory in self._paths_by_watch.get(watch, ()):
                self._notify(join(directory, name) if name else directory, notice)
                # A file that was made with O_TMPFILE is reported as `#inode`, even once it has a name.
                if name.startswith("#") and name[1:].isascii() and name[1:].isdigit():
                    inode = int(name[1:])
                    unnamed_files.setdefault(directory, {})[inode] = notice
        for directory, notice_by_inode in unnamed_files.items():
            self._report_by_inode(directory, notice_by_inode)

    def _report_by_inode(self, directory: str, notice_by_inode: dict[int, Notice]) -> None:
        """List a directory to find the names of some inodes, and give their notices under those names."""
        with contextlib.suppress(OSError):
            fd = self._open_directory(directory)
            try:
                with os.scandir(fd) as entries:
                    for entry in entries:
                        if entry.inode() in notice_by_inode:
                            self._notify(join(directory, entry.name), notice_by_inode[entry.inode()])
            finally:
                os.close(fd)

    def _track_name(self, watch: int, name: str, mask: int, cookie: int) -> None:
        """Note an event that makes, moves or removes a name. The making of our own temporary files is left out."""
        key = (watch, name)
        if mask & flags.MOVED_FROM:
            self._short_lived_names.moved_from(key, cookie)
        elif mask & flags.MOVED_TO:
            self._short_lived_names.moved_to(key, cookie)
        elif mask & flags.DELETE:
            self._short_lived_names.deleted(key)
        elif not is_temporary_name(name):
            self._short_lived_names.created(key)

    def _watch_mounted_files(self, root_fd: int) -> None:
        """Watch each file that is bind-mounted into the tree, as containers do.

        The events of such a file go to the directory that it came from, and not to ours.
        """
        host_root = os.readlink(f"/proc/self/fd/{root_fd}")
        for path in mount_points_beneath(host_root):
            mount_point = os.path.join(host_root, path)
            if os.path.isfile(mount_point):
                fd = os.open(mount_point, os.O_PATH | os.O_NOFOLLOW)
                try:
                    self._add_watch(path, fd)
                finally:
                    os.close(fd)

    def _add_watch(self, path: str, fd: int) -> None:
        """Watch an open entry under a path, in place of whatever was watched under that path."""
        if not self.doubt:
            self.doubt = self._why_unreliable(path, fd)
        watch = self._queue.add_watch(fd, _WATCHED_EVENTS)
        if self._watch_by_path.get(path) != watch:
            self._remove_watch(path)
            self._watch_by_path[path] = watch
            self._paths_by_watch.setdefault(watch, set()).add(path)

    def _remove_watch(self, path: str) -> None:
        """Stop reporting under a path, and release its watch unless another path shares it."""
        watch = self._watch_by_path.pop(path, None)
        if watch is None:
            return
        self._paths_by_watch[watch].discard(path)
        if not self._paths_by_watch[watch]:
            del self._paths_by_watch[watch]
            self._queue.remove_watch(watch)

    def _why_unreliable(self, path: str, fd: int) -> str | None:
        """Return why inotify may miss changes to an open entry, or None if it will not."""
        if syscalls.filesystem_type(fd) not in filesystem_types.REPORT_EVERY_CHANGE:
            return f"{path} is on a network disk, FUSE, or another disk that can change without notice"
        if syscalls.ignores_case(fd):
            return f"{path} ignores case, so its notices may spell names otherwise"
        if not self._has_run_self_test:
            self._has_run_self_test = True
            if not _is_reliable_on_disk(fd):
                return "inotify failed its self-test"
        return None


def _is_reliable_on_disk(directory_fd: int) -> bool:
    """Run the self-test. It needs an instance of its own, so if none is left, go by an earlier one on that disk."""
    device = os.fstat(directory_fd).st_dev
    try:
        has_passed = _passes_self_test(directory_fd)
    except OSError as error:
        if error.errno == errno.EMFILE and device in _tested_devices:
            return True
        raise
    if has_passed:
        _tested_devices.add(device)
    return has_passed


def _passes_self_test(directory_fd: int) -> bool:
    """Return whether the event of a write can be read as soon as the write returns.

    It writes to a file that has no name, and so leaves nothing in the tree.
    """
    with INotify(nonblocking=True) as probe:
        probe.add_watch(f"/proc/self/fd/{directory_fd}", flags.MODIFY | flags.OPEN)
        try:
            fd = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600, dir_fd=directory_fd)
            expected = flags.MODIFY
        except OSError:
            # Where we may not write, the only event that we can cause is that of opening the directory.
            fd = os.open(".", os.O_RDONLY, dir_fd=directory_fd)
            expected = flags.OPEN
        try:
            if expected is flags.MODIFY:
                os.ftruncate(fd, 1)
            return any(event.mask & expected for event in probe.read(timeout=0))
        finally:
            os.close(fd)


_all_feeds: weakref.WeakSet[InotifyFeed] = weakref.WeakSet()


def _close_feeds_in_child() -> None:
    """Close every feed in a forked child, which has no instances."""
    for feed in list(_all_feeds):
        feed._close_after_fork()


os.register_at_fork(after_in_child=_close_feeds_in_child)
