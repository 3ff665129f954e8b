"""Following a checkout with a change feed, so that a scan of it reads only the paths that have changed.

A tracker remembers the tree that a walk of the directory would give, and brings that up to date. It depends on
nothing that other processes store. The watches follow the directory when the pool renames it.
"""

import os
import threading
from collections.abc import Callable

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage, try_stat
from treehold._fs.protocol import FileSystem
from treehold._objects.entry import Entry, Kind
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT
from treehold._snapshot.change_tracker import forget_stale_stats
from treehold._snapshot.dirty_set import DirtySet
from treehold._snapshot.scan import Scan
from treehold._snapshot.watches import WRITE_NOTICES, Watches
from treehold._store.store import Store

_MAX_TRACKERS = 16
"""Each one takes an inotify watch for every directory."""


class CheckoutTracker:
    """The feed of one directory, and the tree that it held when it was last read."""

    def __init__(self, filesystem: FileSystem, identity: str) -> None:
        """Track the directory that `filesystem` has open, and that has this identity."""
        self.identity = identity
        self._filesystem = filesystem
        self._dirty_set = DirtySet()
        self._watches = Watches(filesystem, Layout(), {ROOT: filesystem}, self._dirty_set)
        self._lock = threading.Lock()
        self._is_closed = False
        self._tree: Entry | None = None
        self._valid_for: tuple[int, bytes] | None = None
        """The count of garbage collections, and the digest of the options, that `_tree` was made with."""

    def read(self, store: Store, new_coverage: Callable[[], Coverage]) -> tuple[Entry, list[str]] | None:
        """Return the tree that a walk would give now and the files with several links, or None if it is closed.

        The tree is in the store until the next garbage collection.
        """
        with self._lock:
            if self._is_closed:
                return None
            coverage = new_coverage()
            valid_for = (store.state.get().gc_count, coverage.digest)
            known = self._tree if valid_for == self._valid_for else None
            self._tree = None  # If this scan fails, its notices are lost, and the next one walks.
            tree = self._scan(store, new_coverage, known)
            self._tree = tree
            self._valid_for = valid_for

            stats = {path: try_stat(self._filesystem, path) for path in self._watches.polled_paths}
            hard_linked = [path for path, stat in stats.items() if stat is not None and stat.links > 1]
            if self._watches.walk_reasons():
                self._close()
            return tree, hard_linked

    def close(self) -> None:
        """Release the feed."""
        with self._lock:
            self._close()

    def _close(self) -> None:
        self._is_closed = True
        self._watches.close()

    def _scan(self, store: Store, new_coverage: Callable[[], Coverage], known: Entry | None) -> Entry:
        watches = self._watches
        watches.flush()
        paths = watches.begin_scan(may_walk=True)
        watches.notices = {path: dirty.notice for path, dirty in self._dirty_set.take().items()}
        self._dirty_set.take_notice_counts()
        paths.update(watches.notices)
        written = [path for path, notice in watches.notices.items() if notice in WRITE_NOTICES]
        forget_stale_stats(self._filesystem, store, written)

        if known is None:
            known = Entry(Kind.DIRECTORY, 0)
            paths = {ROOT}
        else:
            paths |= watches.find_unannounced_changes(store.trees, known, new_coverage())[0]
        # A new `.git` would cause a walk, and each draft gets one. Its bearing on the rules has just been polled.
        paths.discard(".git")
        scan = Scan(
            self._filesystem,
            store,
            new_coverage,
            watches,
            None,
            thorough=False,
            max_new_file_size=None,
            known_tree=known,
        )
        scan.scan_paths(paths)
        watches.end_scan()

        repository = DiskCache(self._filesystem, store, new_coverage(), scan.trees).entry(".git")
        tree = scan.trees.graft(scan.apply_to(known), {".git": repository})
        scan.trees.buffer.flush()
        return tree


class CheckoutTrackers:
    """The trackers of a workspace's checkouts, by number. The one that has gone unused longest makes room."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._trackers: dict[int, CheckoutTracker] = {}
        self._owner_pid = os.getpid()

    def get(self, number: int, identity: str, filesystem: FileSystem) -> CheckoutTracker | None:
        """Return the tracker of a checkout, starting one if need be. A forked child has no feeds, and gets None."""
        if os.getpid() != self._owner_pid:
            return None
        with self._lock:
            tracker = self._trackers.pop(number, None)
            if tracker is not None and tracker.identity != identity:
                tracker.close()
                tracker = None
            if len(self._trackers) == _MAX_TRACKERS:
                self._trackers.pop(next(iter(self._trackers))).close()
            self._trackers[number] = tracker or CheckoutTracker(filesystem, identity)
            return self._trackers[number]

    def drop(self, number: int) -> None:
        """Stop tracking a checkout."""
        if os.getpid() == self._owner_pid:
            with self._lock:
                tracker = self._trackers.pop(number, None)
            if tracker is not None:
                tracker.close()

    def close(self) -> None:
        """Release every feed."""
        for number in list(self._trackers):
            self.drop(number)
