"""Keeping the index up to date from a long-lived process.

The work is done by a child of low priority, which takes neither our interpreter lock nor our memory.
"""

import contextlib
import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator

from treehold._index.index import Index
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry
from treehold._posix.workers import Worker, import_path, start_worker, stop_worker

QUIET_SECONDS = 3.0
"""How long the tree must stay unchanged before it is indexed."""

_MAX_DELAY_SECONDS = 60.0
"""This long after the last build started, the next one no longer waits for the tree to be quiet."""
_MIN_CHANGED_FILES = 32
"""If fewer files have changed, scanning them in each search is quicker than indexing them."""
_MAX_BUILDERS = 2
"""How many builders may run at once, for all the workspaces of a process."""
# The builder is named in a string, because importing it here would load numpy into the long-lived process.
# Tools that rename modules or functions will not see it.
_BUILDER_PROGRAM = (
    "import sys; sys.path = sys.argv[4:]; from treehold._index.build import main; main(*sys.argv[1:4])"
)


def start_builder(store_directory: str, shard: int = 0, shard_count: int = 1) -> Worker | None:
    """Start a process that runs `build.main` with these arguments, or return None if none can be started."""
    arguments = ["-c", _BUILDER_PROGRAM, store_directory, str(shard), str(shard_count), *import_path()]
    return start_worker(arguments, own_process_group=True)


class _BuilderSlots:
    """The builders that this process has started, so that many workspaces do not all start one together."""

    def __init__(self) -> None:
        self._reset()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._builders: list[Worker] = []

    @contextlib.contextmanager
    def reserve(self) -> Iterator[list[Worker] | None]:
        """Give a `with` block the list to add a new builder to, or None if too many are running."""
        with self._lock:
            self._builders = [builder for builder in self._builders if builder.poll() is None]
            yield self._builders if len(self._builders) < _MAX_BUILDERS else None


_slots = _BuilderSlots()


class Indexer:
    """Starts a builder whenever enough has changed since the last one. At most one runs at a time."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._builder: Worker | None = None
        self._indexed_tree: Entry | None = None
        """The tree for which the last builder was started."""
        self._latest_tree: Entry | None = None
        now = time.monotonic()
        self._changed_at = now
        self._started_at = now

    def tick(self) -> None:
        """Start a builder if one is due. Call this regularly: it never waits for a build."""
        store = self._index.store
        now = time.monotonic()
        if self._builder is not None and self._builder.poll() is None:
            return
        self.close()
        latest = store.state.get().latest
        if latest != self._latest_tree:
            self._latest_tree = latest
            self._changed_at = now
        if store.directory is None or not latest.size:
            return
        is_overdue = now > self._started_at + _MAX_DELAY_SECONDS
        is_quiet = now >= self._changed_at + QUIET_SECONDS
        if not (is_overdue or is_quiet):
            return
        # The comparison raises if a compaction has dropped the indexed tree. The next tick then builds anyway.
        indexed = self._indexed_tree
        self._indexed_tree = None
        if indexed is not None:
            is_index_missing = is_overdue and not self._index.segments.names()
            if not is_index_missing and not self._differs_enough(indexed, latest):
                self._indexed_tree = indexed
                return
        with _slots.reserve() as running:
            if running is None:
                return
            self._indexed_tree = latest
            self._started_at = now
            self._builder = start_builder(store.directory)
            if self._builder is not None:
                running.append(self._builder)

    def close(self) -> None:
        """Stop the builder, if there is one. The segments that it has finished stay."""
        builder = self._builder
        if builder is not None:
            self._builder = None
            stop_worker(builder)

    def _differs_enough(self, indexed: Entry, latest: Entry) -> bool:
        changes = diff_trees(self._index.store.trees, indexed, latest)
        return len(list(itertools.islice(changes, _MIN_CHANGED_FILES))) == _MIN_CHANGED_FILES
