"""Keeping the index up to date from a long-lived process.

The work is done by a child of low priority, which takes neither our interpreter lock nor our memory.
"""

import contextlib
import itertools
import subprocess
import sys
import time

from treehold._index.index import Index
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry
from treehold._posix.workers import import_path, usable_cores

QUIET_SECONDS = 3.0
_PATIENCE = 60.0
_WORTH_INDEXING = 32
"""Fewer changed files than this are quicker scanned."""
_PROGRAM = "import sys; sys.path = sys.argv[4:]; from treehold._index.build import main; main(*sys.argv[1:4])"


def start_builder(directory: str, share: int = 0, shares: int = 1) -> "subprocess.Popen[bytes] | None":
    command = [sys.executable, "-I", "-S", "-c", _PROGRAM, directory, str(share), str(shares), *import_path()]
    with contextlib.suppress(OSError, ValueError):
        if usable_cores():
            quiet = subprocess.DEVNULL
            return subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
            )
    return None


class Indexer:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._child: subprocess.Popen[bytes] | None = None
        self._indexed: Entry | None = None
        self._seen: Entry | None = None
        self._changed_at = self._started_at = time.monotonic()

    def tick(self) -> None:
        store, now = self._index.store, time.monotonic()
        if self._child is not None and self._child.poll() is None:
            return
        if (latest := store.state.get().latest) != self._seen:
            self._seen, self._changed_at = latest, now
        is_overdue = now > self._started_at + _PATIENCE
        if (
            store.directory is None
            or not latest.size
            or not (is_overdue or now >= self._changed_at + QUIET_SECONDS)
        ):
            return
        previous, self._indexed = (
            self._indexed,
            None,
        )  # if a compaction has taken that tree, all is looked at next
        if previous is not None and not (is_overdue and not self._index.segments.names()):
            changed = itertools.islice(diff_trees(store.trees, previous, latest), _WORTH_INDEXING)
            if len(list(changed)) < _WORTH_INDEXING:
                self._indexed = previous
                return
        self.close()
        self._indexed, self._started_at = latest, now
        self._child = start_builder(store.directory)

    def close(self) -> None:
        if (child := self._child) is not None:
            self._child = None
            with child:
                child.kill()
