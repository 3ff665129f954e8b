"""Rescanning the watched mounts a little at a time, to find the changes that a feed has missed."""

import time
import weakref
from collections.abc import Callable

from treehold._context.options import Watch
from treehold._context.resources import Resources
from treehold._fs.protocol import Notice
from treehold._history.writing.sync import scan_incrementally
from treehold._snapshot.dirty_set import DirtySet
from treehold._snapshot.incremental import changed_entries

_MAX_ENTRIES_PER_PASS = 1000
_IDLE_RATIO = 150
"""The rescan rests this many times as long as it has worked, and so uses under 1% of a core."""
_FULL_SPEED_COUNT = 5
"""If a process has more rescans than this, they all rest longer, and together use no more than this many would."""

_open_rescans: weakref.WeakSet["PeriodicRescan"] = weakref.WeakSet()


class PeriodicRescan:
    """Makes bounded passes, and marks what they find as dirty, just as a feed would have.

    It records nothing itself. Its cursors are its own, so it does not disturb those of `sync`.

    Attributes:
        due_at: When the next passes should be made, by `time.monotonic`.
    """

    def __init__(self, resources: Resources, dirty_set: DirtySet) -> None:
        self.due_at = time.monotonic() + resources.poll_interval
        self._resources = resources
        self._dirty_set = dirty_set
        self._cursors: dict[str, str | None] = {}
        _open_rescans.add(self)

    def close(self) -> None:
        """Leave this rescan's share of the processor to the others."""
        _open_rescans.discard(self)

    def run(self, take_snapshot: Callable[[], bool]) -> None:
        """Make one pass over each watched mount, and set the time of the next.

        `take_snapshot` first brings the last known tree up to date. If it returns False, no pass is made.
        """
        started_at = time.thread_time()
        try:
            if take_snapshot():
                for point in self._resources.mounts_watched(Watch.ALWAYS):
                    self._rescan_mount(point)
        finally:
            cpu_seconds = time.thread_time() - started_at
            rest = _IDLE_RATIO * cpu_seconds * max(1, len(_open_rescans) / _FULL_SPEED_COUNT)
            self.due_at = time.monotonic() + max(self._resources.poll_interval, rest)

    def _rescan_mount(self, point: str) -> None:
        limit = min(self._resources.walk_cap(point), _MAX_ENTRIES_PER_PASS)
        scan = scan_incrementally(self._resources, point, limit, self._cursors.get(point))
        self._cursors[point] = scan.taken[-1] if scan.hit_limit else None
        for path in changed_entries(scan, self._resources.store.state.get().latest):
            # A path that is dirty already is waiting for its batch to end, which another notice would put off.
            if path not in self._dirty_set:
                self._dirty_set.put(path, Notice.CHANGED)
