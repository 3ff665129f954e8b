"""Idle passes over the watched mounts, for what a feed may have missed."""

import time
from collections.abc import Callable

from treehold._context.options import Watch
from treehold._context.resources import Resources
from treehold._fs.protocol import Notice
from treehold._history.sync import scan_incrementally
from treehold._snapshot.dirty_set import DirtySet
from treehold._snapshot.incremental import changed_entries

_MAX_TAKEN = 1000
_REST = 150
"""It rests this many times as long as it has worked, and so uses under 1% of a core."""


class PeriodicRescan:
    """It records nothing and keeps its places to itself: it only gives notice, as a feed would have."""

    def __init__(self, resources: Resources, dirty_set: DirtySet) -> None:
        self.due = time.monotonic() + resources.poll_interval
        self._resources = resources
        self._dirty_set = dirty_set
        self._places: dict[str, str | None] = {}

    def sweep(self, look: Callable[[], bool]) -> None:
        """`look` brings the last known tree up to date, and says whether it could."""
        resources, started = self._resources, time.thread_time()
        try:
            for point in resources.mounts_watched(Watch.ALWAYS) if look() else ():
                done = scan_incrementally(
                    resources, point, min(resources.walk_cap(point), _MAX_TAKEN), self._places.get(point)
                )
                self._places[point] = done.taken[-1] if done.is_cut else None
                for path in changed_entries(done, resources.store.state.get().latest):
                    # One that is waiting for its batch to end must not have that batch extended.
                    if not self._dirty_set.has(path):
                        self._dirty_set.put(path, Notice.CHANGED)
        finally:
            self.due = time.monotonic() + max(resources.poll_interval, _REST * (time.thread_time() - started))
