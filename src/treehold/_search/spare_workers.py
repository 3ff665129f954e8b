"""The prefilter workers that a search has finished with, kept for a short while for the next search.

Starting them takes about as long as reading a thousand files. All the workspaces of a process share them, and
they hold no file or directory open in the meantime. Closing a workspace that has searched stops them.
"""

import os
import sys
import threading

from treehold._posix.workers import Worker, release_worker, stop_workers
from treehold._threads.timer import DelayedCall, timer

IDLE_SECONDS = 30.0


class SpareWorkers:
    """The workers of at most one search."""

    def __init__(self) -> None:
        self._reset()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._leave_to_parent)

    def _leave_to_parent(self) -> None:
        for worker in self._workers:
            release_worker(worker)
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._workers: list[Worker] = []
        self._user_id: int | None = None
        self._expiry: DelayedCall | None = None

    def __bool__(self) -> bool:
        return bool(self._workers)

    def keep(self, workers: list[Worker]) -> None:
        """Keep workers that have no batch pending, in place of any others."""
        stop_workers(self._swap(workers))

    def take(self) -> list[Worker]:
        """Hand over the workers. There are none if one has died, or this process has become another user."""
        user_id = self._user_id
        workers = self._swap([])
        if user_id == os.geteuid() and all(worker.poll() is None for worker in workers):
            return workers
        stop_workers(workers)
        return []

    def stop(self) -> None:
        """Stop the workers now."""
        self.keep([])

    def _swap(self, workers: list[Worker]) -> list[Worker]:
        with self._lock:
            timer.cancel(self._expiry)
            self._expiry = None
            if workers:
                self._user_id = os.geteuid()
                self._expiry = timer.call_later(IDLE_SECONDS, self.stop)
            previous = self._workers
            self._workers = workers
            return previous


spare_workers = SpareWorkers()
