"""Watching the data directories, so that an inventory need examine only what has changed.

These watches have feeds of their own, which no thread reads. Their notices wait for the next inventory, so a log that
is written all day causes no work between two steps.
"""

import os
import time
from collections.abc import Collection, Mapping

from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.entry import UNSEEN
from treehold._objects.tree import Trees
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, enclosing
from treehold._snapshot.dirty_set import DirtySet
from treehold._snapshot.watches import Watches
from treehold._store.store import Store

_RESCAN_SECONDS = 300
"""A feed cannot see a write through a new hard link outside the data, so all is walked again this often."""


class DataWatches:
    """The watches on one process's data directories. The store's write lock must be held to use them.

    An inventory calls `take_dirty_paths`, walks with `listener`, and then calls `end_scan`.
    """

    def __init__(self, filesystem: FileSystem, layout: Layout, backends: Mapping[str, FileSystem]) -> None:
        """Watch the data in the mounts of `backends`."""
        self._dirty_set = DirtySet()
        self.listener = Watches(filesystem, layout, backends, self._dirty_set)
        self._filesystem = filesystem
        self._layout = layout
        self._points = list(backends)
        self._owner_pid = os.getpid()
        self._top_inodes: dict[str, int] = {}
        self._tops: Collection[str] = ()
        self._is_up_to_date = False
        self._is_walking = True
        self._walked_at = 0.0

    @property
    def is_alive(self) -> bool:
        """Whether the feeds are this process's own. A forked child has none."""
        return os.getpid() == self._owner_pid

    def forget(self) -> None:
        """Have the next inventory walk everything, because the result of the last one was not kept."""
        self._is_up_to_date = False

    def take_dirty_paths(self, tops: Collection[str], trees: Trees, coverage: Coverage) -> set[str] | None:
        """Return the paths that can have changed since the last inventory, or None if any can have."""
        for point in self._points:
            self.listener.before_listing(point)  # This opens the mount's feed.
        self.listener.flush()
        mounts_to_walk = self.listener.begin_scan(may_walk=True)
        taken = self._dirty_set.take()
        self._dirty_set.take_notice_counts()
        self.listener.notices = {path: dirty.notice for path, dirty in taken.items()}
        polled, _ = self.listener.find_unannounced_changes(trees, UNSEEN, coverage)

        is_due = time.monotonic() > self._walked_at + _RESCAN_SECONDS
        self._is_walking = bool(mounts_to_walk) or is_due or not self._is_up_to_date
        self._is_up_to_date = False
        self._tops = tops
        if self._is_walking:
            self._walked_at = time.monotonic()
            return None
        return taken.keys() | polled

    def is_watching(self, top: str, dirty: Collection[str]) -> bool:
        """Return whether `dirty` names every change beneath a top, and not the top itself or anything above it."""
        if top not in self._top_inodes or enclosing(top, dirty) is not None:
            return False
        return self._layout.mount_of(top) not in self.listener.walk_reasons()

    def is_same_directory(self, top: str, stat: Stat) -> bool:
        """Return whether a top is still the directory that was walked."""
        return self._top_inodes[top] == stat.inode

    def end_scan(self, store: Store, coverage: Coverage, scanned: Mapping[str, Stat]) -> bool:
        """Note the paths that were examined, with all beneath them. Return False if all must be walked too."""
        gone = self._top_inodes.keys() - set(self._tops)
        self._top_inodes = {
            top: scanned[top].inode if top in scanned else self._top_inodes[top]
            for top in self._tops
            if top in scanned or top in self._top_inodes
        }
        disk = DiskCache(self._filesystem, store, coverage)
        disk.stats.update(scanned)
        mounts_to_walk = self.listener.note_scanned((scanned.keys() | gone) - {ROOT}, disk)
        self.listener.end_scan()
        self._is_up_to_date = True
        return self._is_walking or not mounts_to_walk

    def close(self) -> None:
        """Close the feeds."""
        self.listener.close()
