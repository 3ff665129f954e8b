"""Knowing which paths can differ from the last known tree, so that a snapshot need scan no others.

A path can differ for one of three reasons:

1. A change feed has named it. Those paths are in the dirty set.
2. Some handle has changed it in the last known tree since our previous scan. That handle may have read the disk
   before we did, and so stored an older state than ours. Those paths are in the store's log of touched paths.
3. It can change without a notice, as a file with several hard links can. `Watches` checks those itself.

Whenever one of these sources may be incomplete, the scan falls back to a walk. A notice is never lost to a failed
scan: it goes back into the dirty set.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from stat import S_ISREG

from treehold._disk.ignore_rules import Coverage
from treehold._disk.stat_cache import cached_entries, is_past_racy_window, racy_cutoff_ns
from treehold._fs.protocol import FileSystem, Notice, Stat
from treehold._objects.entry import Delta, Entry, Kind
from treehold._objects.tree import Trees
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, split
from treehold._snapshot.dirty_set import DirtyPath, DirtySet
from treehold._snapshot.scan import Scan
from treehold._snapshot.watches import WRITE_NOTICES, Watches
from treehold._store.store import Store
from treehold._tracing import measuring_lock_wait

EMPTY_FILE_DELAY = 0.1
"""How many seconds an empty file is deferred for, where the feed does not say when its writer closes it."""
_MAX_RENAME_ROUNDS = 3


class ChangeTracker:
    """Chooses the paths that each snapshot scans, for a workspace that has change feeds.

    A snapshot calls `scan_changes`, `defer_unfinished_saves` and `mark_up_to_date`, in that order, all inside
    `scanning`.

    Attributes:
        lock: Held from taking notices until the paths that they named are in the last known tree. It also guards
            `watches`. It is always taken before the store's write lock.
        deferred_paths: The files that the last snapshot caught in the middle of a save.
        first_record: The sequence number of the record of what had changed before the feeds began. It is 0 if
            nothing had, and None until the first snapshot has ended.
    """

    def __init__(
        self,
        filesystem: FileSystem,
        layout: Layout,
        backends: Mapping[str, FileSystem],
        store: Store,
        new_coverage: Callable[[], Coverage],
        save_timeout: Callable[[str], float],
    ) -> None:
        """Track the mounts in `backends`. `save_timeout` says how many seconds to wait for a save of a path."""
        self.dirty_set = DirtySet()
        self.watches = Watches(filesystem, layout, backends, self.dirty_set)
        self.lock = threading.Lock()
        self.deferred_paths: Collection[str] = ()
        self.first_record: int | None = None
        self._filesystem = filesystem
        self._store = store
        self._new_coverage = new_coverage
        self._save_timeout = save_timeout
        self._owner_pid = os.getpid()
        # What the previous scan left. With no position in the log of touched paths, the next scan is a walk.
        self._touch_position: int | None = None
        self._coverage_digest = b""
        self._unavailable: set[str] = set()
        # What the scan under way has taken from the dirty set.
        self._taken: dict[str, DirtyPath] = {}

    @property
    def is_alive(self) -> bool:
        """Whether the feeds are running. A forked child has neither the feeds nor their threads."""
        return os.getpid() == self._owner_pid and not self.watches.is_stopping

    @contextlib.contextmanager
    def scanning(self) -> Iterator[None]:
        """Hold the lock for one snapshot. If that fails, put its notices back and have the next one walk."""
        with contextlib.ExitStack() as held_lock:
            with measuring_lock_wait():
                held_lock.enter_context(self.lock)
            try:
                yield
            except BaseException:
                self.dirty_set.put_back(self._taken)
                self._touch_position = None
                raise
            finally:
                self._taken = {}

    def scan_changes(self, scan: Scan, unavailable: Collection[str], *, dirty_only: bool) -> None:
        """Scan every path that can have changed.

        Args:
            scan: The scan to add the paths to.
            unavailable: The mounts that cannot be reached now.
            dirty_only: Rely on the feeds' notices even where they are only hints. Otherwise a mount whose feed
                is not trusted is walked.
        """
        coverage = self._new_coverage()
        paths = self._take_dirty_paths(may_walk=not dirty_only)
        touched = None
        if self._touch_position is not None:
            touched = self._store.state.touched_since(self._touch_position)

        if touched is None or scan.is_thorough or coverage.digest != self._coverage_digest:
            paths.add(ROOT)
        else:
            latest = self._store.state.get().latest
            unannounced, scan.heads = self.watches.find_unannounced_changes(scan.trees, latest, coverage)
            returned_mounts = self._unavailable.difference(unavailable)
            paths.update(touched, unannounced, returned_mounts)
            if not dirty_only:
                paths.update(self.watches.walk_reasons().keys() - set(unavailable))
        self._coverage_digest = coverage.digest
        self._unavailable = set(unavailable)
        scan.scan_paths(paths, polled=coverage)

        # A path that has gone may have been renamed a moment ago, and both ends belong in one record.
        for _ in range(_MAX_RENAME_ROUNDS):
            if not scan.found_absent_path:
                break
            paths = self._take_dirty_paths(may_walk=not dirty_only)
            if not paths:
                break
            scan.scan_paths(paths)
        self.watches.end_scan()

    def defer_unfinished_saves(self, trees: Trees, latest: Entry, scanned: Entry) -> dict[str, Entry | None]:
        """Find the files that a scan caught in the middle of a save, and return their entries in `latest`.

        Many programs save by truncating a file and then writing it, which should not be reported as an emptied
        file. Those files go back into the dirty set, until the save ends or its timeout passes.
        """
        now = time.monotonic()
        deferred: dict[str, Entry | None] = {}
        for path, dirty in self._taken.items():
            if now >= dirty.first_notice_at + self._save_timeout(path):
                continue
            new = trees.lookup(scanned, path)
            if new is None or new.kind is not Kind.FILE or new.exclusion is not None:
                continue
            old = trees.lookup(latest, path)
            may_be_partial = dirty.was_deferred or old is None or new.size == 0 or new.size < old.size
            if may_be_partial and self._is_being_saved(path, new, dirty, now):
                deferred[path] = old
                dirty.was_deferred = True
        self.dirty_set.put_back({path: self._taken[path] for path in deferred})
        self.deferred_paths = deferred.keys()
        return deferred

    def mark_up_to_date(self, deltas: list[Delta], *, is_complete: bool) -> None:
        """Note that the scan's result is now the last known tree. The write lock must be held.

        A scan that is not complete omitted files for lack of room. Only a walk can find those again.
        """
        if self.first_record is None:
            has_changes = any(delta.is_change for delta in deltas)
            self.first_record = self._store.records.last_sequence() if has_changes else 0
        self._touch_position = self._store.state.touch_position() if is_complete else None

    def _is_being_saved(self, path: str, scanned: Entry, dirty: DirtyPath, now: float) -> bool:
        if dirty.notice is Notice.WRITING:
            return True
        if scanned.size:
            return False
        if dirty.notice is not Notice.WRITTEN and now < dirty.last_notice_at + EMPTY_FILE_DELAY:
            return True
        # The next save may have begun, and its notice comes only when the truncation has ended.
        with contextlib.suppress(OSError):
            if self._filesystem.is_being_written(path):
                return True
        self.watches.flush()
        return path in self.dirty_set

    def _take_dirty_paths(self, *, may_walk: bool) -> set[str]:
        """Empty the dirty set, and return its paths together with the mounts that their feeds want walked."""
        self.watches.flush()
        mounts_to_walk = self.watches.begin_scan(may_walk=may_walk)
        taken = self.dirty_set.take()
        self._taken |= taken
        self.watches.notices = {path: dirty.notice for path, dirty in taken.items()}
        written = [path for path, dirty in taken.items() if dirty.notice in WRITE_NOTICES]
        forget_stale_stats(self._filesystem, self._store, written)
        return taken.keys() | mounts_to_walk


def forget_stale_stats(filesystem: FileSystem, store: Store, written_paths: Collection[str]) -> None:
    """Drop the stat-cache rows that still match a file although it has been written to.

    A write through a memory mapping may move no timestamp, and a later walk would then believe the row.
    """
    old_stats: dict[str, dict[str, Stat]] = {}
    for path in written_paths:
        with contextlib.suppress(OSError):
            stat = filesystem.stat(path)
            if S_ISREG(stat.mode) and is_past_racy_window(stat, racy_cutoff_ns(filesystem, path)):
                directory, name = split(path)
                old_stats.setdefault(directory, {})[name] = stat
    for directory, stats in old_stats.items():
        cached = cached_entries(store.trees, store.stat_cache.get(directory))
        if any(name in cached and cached[name][0] == stat for name, stat in stats.items()):
            store.stat_cache.forget(directory, recursive=False)
