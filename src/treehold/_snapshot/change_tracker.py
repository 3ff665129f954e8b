"""Knowing which paths can differ from the last known tree, so that observation looks at no others.

They are those that a feed has named, those that any handle has moved in the last known tree since our last
look (it may have seen them before we did), and the few that can change without notice.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from stat import S_ISREG

from treehold._disk.ignore_rules import Coverage
from treehold._disk.stat_cache import cached_entries, is_past_racy_window, racy_cutoff_ns
from treehold._fs.protocol import FileSystem, Notice
from treehold._objects.entry import Delta, Entry, Kind
from treehold._objects.tree import Trees
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, split
from treehold._snapshot.dirty_set import DirtyPath, DirtySet
from treehold._snapshot.scan import Scan
from treehold._snapshot.watches import Watches
from treehold._store.store import Store

BLIND_HOLD = 0.1
"""How long an empty file is held where the feed does not say when its writer closes it."""
_ROUNDS = 3


class ChangeTracker:
    def __init__(
        self,
        filesystem: FileSystem,
        layout: Layout,
        backends: Mapping[str, FileSystem],
        store: Store,
        coverage: Callable[[], Coverage],
        patience: Callable[[str], float],
    ) -> None:
        """`patience` says how long a save of a file is waited for."""
        self.dirty_set = DirtySet()
        self.watches = Watches(filesystem, layout, backends, self.dirty_set)
        self.lock = threading.Lock()
        """Held from taking notices until what they named is in the last known tree. It comes before the turn."""
        self.deferred_paths: Collection[str] = ()
        self.first_record: int | None = None
        """The record of what had changed before the feeds began; 0 if nothing had."""
        self._filesystem = filesystem
        self._store = store
        self._coverage = coverage
        self._patience = patience
        self._process = os.getpid()
        self._mark: int | None = None
        self._digest = b""
        self._away: set[str] = set()
        self._taken: dict[str, DirtyPath] = {}

    @property
    def is_alive(self) -> bool:
        """A forked child has neither the feeds nor their threads."""
        return os.getpid() == self._process and not self.watches.is_stopping

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except BaseException:
                self.dirty_set.put_back(self._taken)
                self._mark = None
                raise
            finally:
                self._taken = {}

    def look(self, scan: Scan, unavailable: Collection[str], *, dirty_only: bool) -> None:
        """Unless `by_hints`, a mount whose feed is in doubt is walked."""
        coverage, wanted = self._coverage(), self._take(dirty_only)
        touched = None if self._mark is None else self._store.state.touched_since(self._mark)
        if touched is None or scan.is_thorough or coverage.digest != self._digest:
            wanted.add(ROOT)
        else:
            unannounced, scan.heads = self.watches.unannounced(
                scan.trees, self._store.state.get().latest, coverage
            )
            wanted |= touched | unannounced | (self._away - set(unavailable))
            wanted |= set() if dirty_only else self.watches.walk_reasons().keys() - set(unavailable)
        self._digest, self._away = coverage.digest, set(unavailable)
        scan.scan_paths(wanted)
        # The two ends of a rename belong in one record.
        for _ in range(_ROUNDS):
            if not (scan.has_missed and (more := self._take(dirty_only))):
                break
            scan.scan_paths(more)
        self.watches.end_scan()

    def caught_up(self, deltas: list[Delta], *, is_whole: bool) -> None:
        """The turn must be held. What was left out for lack of room has to be found again."""
        if self.first_record is None:
            self.first_record = (
                self._store.records.last_sequence() if any(each.is_change for each in deltas) else 0
            )
        self._mark = self._store.state.touch_position() if is_whole else None

    def unfinished(self, trees: Trees, latest: Entry, tree: Entry) -> dict[str, Entry | None]:
        """The files that were caught in the middle of a save, as they were before. They stay to be looked at."""
        now, held = time.monotonic(), {}
        for path, mark in self._taken.items():
            if (
                now < mark.first + self._patience(path)
                and (new := trees.lookup(tree, path))
                and new.kind is Kind.FILE
                and new.exclusion is None
            ):
                old = trees.lookup(latest, path)
                is_suspect = mark.was_held or old is None or new.size < max(old.size, 1)
                if is_suspect and self._is_being_saved(path, new, mark, now):
                    held[path], mark.was_held = old, True
        self.dirty_set.put_back({path: self._taken[path] for path in held})
        self.deferred_paths = held.keys()
        return held

    def _is_being_saved(self, path: str, read: Entry, mark: DirtyPath, now: float) -> bool:
        if mark.notice is Notice.WRITING:
            return True
        if read.size:
            return False
        if mark.notice is not Notice.WRITTEN and now < mark.last + BLIND_HOLD:
            return True
        # The next save may have begun, and its notice comes only when the truncation has ended.
        with contextlib.suppress(OSError):
            if self._filesystem.is_being_written(path):
                return True
        self.watches.flush()
        return self.dirty_set.has(path)

    def _take(self, dirty_only: bool) -> set[str]:
        self.watches.flush()
        suspect = self.watches.begin_scan(may_walk=not dirty_only)
        marks = self.dirty_set.take()
        self._taken |= marks
        self.watches.heard = {path: mark.notice for path, mark in marks.items()}
        self._distrust(
            [path for path, mark in marks.items() if mark.notice in (Notice.WRITING, Notice.WRITTEN)]
        )
        return marks.keys() | suspect

    def _distrust(self, written: Collection[str]) -> None:
        """A write through a mapping may move no timestamp, and then the stored fingerprint would lie to a walk."""
        old: dict[str, dict[str, object]] = {}
        for path in written:
            with contextlib.suppress(OSError):
                found = self._filesystem.stat(path)
                if S_ISREG(found.mode) and is_past_racy_window(found, racy_cutoff_ns(self._filesystem, path)):
                    old.setdefault(split(path)[0], {})[split(path)[1]] = found
        for directory, stats in old.items():
            known = cached_entries(self._store.trees, self._store.stat_cache.get(directory))
            if any(name in known and known[name][0] == found for name, found in stats.items()):
                self._store.stat_cache.forget(directory, recursive=False)
