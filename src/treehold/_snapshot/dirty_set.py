"""The notices that feeds have given, until somebody looks at what they name."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from treehold._fs.protocol import Notice
from treehold._paths.names import ROOT, is_temporary_name, split

_MAX_PATHS = 50_000


@dataclass(slots=True)
class DirtyPath:
    """What has been heard of one path. The times are `time.monotonic`'s."""

    first: float
    last: float
    notice: Notice
    was_held: bool = False


class DirtySet:
    def __init__(self) -> None:
        self.arrived = threading.Event()
        self._lock = threading.Lock()
        self._marks: dict[str, DirtyPath] = {}
        self._unheard: Counter[str] = Counter()
        self._lost: set[str] = set()

    def put(self, path: str, notice: Notice) -> None:
        if is_temporary_name(split(path)[1]):
            return
        now = time.monotonic()
        with self._lock:
            if max(len(self._marks), len(self._unheard)) > _MAX_PATHS:
                self._marks, self._unheard, path, notice = {}, Counter(), ROOT, Notice.LOST
            mark = self._marks.setdefault(path, DirtyPath(now, now, notice))
            mark.last, mark.notice = now, mark.notice if notice is Notice.CHANGED else notice
            self._unheard[path] += 1
            if notice is Notice.LOST:
                self._lost.add(path)
        self.arrived.set()

    def take(self) -> dict[str, DirtyPath]:
        with self._lock:
            marks, self._marks = self._marks, {}
        return marks

    def put_back(self, marks: Mapping[str, DirtyPath]) -> None:
        with self._lock:
            for path, mark in marks.items():
                newer = self._marks.setdefault(path, mark)
                newer.first, newer.was_held = mark.first, mark.was_held
                newer.notice = mark.notice if newer.notice is Notice.CHANGED else newer.notice

    def has(self, path: str) -> bool:
        return path in self._marks

    def take_notice_counts(self) -> Counter[str]:
        """For timing batches: how many notices each path has had since the last call."""
        with self._lock:
            heard, self._unheard = self._unheard, Counter()
        return heard

    def take_overflows(self) -> set[str]:
        """Where notices have been dropped since the last call."""
        with self._lock:
            lost, self._lost = self._lost, set()
        return lost
