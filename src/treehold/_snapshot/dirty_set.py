"""The paths that change feeds have named, and that have not been scanned since."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from treehold._fs.protocol import Notice
from treehold._paths.names import ROOT, is_temporary_name, split

_MAX_PATHS = 50_000
"""Past this many paths, they are all dropped and the whole tree counts as dirty."""


@dataclass(slots=True)
class DirtyPath:
    """What the feeds have said about one path. The times are from `time.monotonic`."""

    first_notice_at: float
    last_notice_at: float
    notice: Notice
    """The latest notice, except that a plain `CHANGED` never replaces one that says more."""
    was_deferred: bool = False
    """Whether an earlier scan caught the file in the middle of a save."""


class DirtySet:
    """A thread-safe set of dirty paths, which feeds add to and scans empty.

    It also keeps two tallies for the watcher. They are taken separately from the paths, because a snapshot
    in any other thread may take those first.

    Attributes:
        on_notice: Called after each notice, to wake the watcher. It must return at once.
    """

    def __init__(self) -> None:
        self.on_notice: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._paths: dict[str, DirtyPath] = {}
        self._notice_counts: Counter[str] = Counter()
        self._overflows: set[str] = set()

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def put(self, path: str, notice: Notice) -> None:
        """Add a notice, unless it is about one of treehold's temporary files."""
        _, name = split(path)
        if is_temporary_name(name):
            return
        now = time.monotonic()
        with self._lock:
            if max(len(self._paths), len(self._notice_counts)) > _MAX_PATHS:
                self._paths = {}
                self._notice_counts = Counter()
                path = ROOT
                notice = Notice.LOST
            dirty = self._paths.setdefault(path, DirtyPath(now, now, notice))
            dirty.last_notice_at = now
            if notice is not Notice.CHANGED:
                dirty.notice = notice
            self._notice_counts[path] += 1
            if notice is Notice.LOST:
                self._overflows.add(path)
        self.on_notice()

    def take(self) -> dict[str, DirtyPath]:
        """Remove and return all the dirty paths."""
        with self._lock:
            paths = self._paths
            self._paths = {}
        return paths

    def put_back(self, taken: Mapping[str, DirtyPath]) -> None:
        """Make paths dirty again, merging each with any notice that has come since it was taken."""
        with self._lock:
            for path, older in taken.items():
                merged = self._paths.setdefault(path, older)
                merged.first_notice_at = older.first_notice_at
                merged.was_deferred = older.was_deferred
                if merged.notice is Notice.CHANGED:
                    merged.notice = older.notice

    def take_notice_counts(self) -> Counter[str]:
        """Return how many notices each path has had since the last call. Batches of events are timed by these."""
        with self._lock:
            counts = self._notice_counts
            self._notice_counts = Counter()
        return counts

    def take_overflows(self) -> set[str]:
        """Return the directories about which notices have been dropped since the last call."""
        with self._lock:
            overflows = self._overflows
            self._overflows = set()
        return overflows
