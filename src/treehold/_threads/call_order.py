"""Keeping the awaited calls on one workspace in the order in which they began.

A call that waits for an earlier one has no thread yet, so a workspace that is stuck holds few.
"""

import enum
import os
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable


class Access(enum.Enum):
    """What a call does to a workspace, which decides what it waits for."""

    CHANGE = enum.auto()
    """It waits for the earlier changes and reads."""
    READ = enum.auto()
    """It waits for the earlier changes."""
    LONG = enum.auto()
    """It waits for the earlier changes. It can take long, so only closing waits for it."""
    CLOSE = enum.auto()
    """It waits for every earlier call."""


_WAITS_FOR = {
    Access.CHANGE: {Access.CHANGE, Access.CLOSE, Access.READ},
    Access.READ: {Access.CHANGE, Access.CLOSE},
    Access.LONG: {Access.CHANGE, Access.CLOSE},
    Access.CLOSE: set(Access),
}


class CallOrder:
    """The calls on one workspace that have begun and not ended. Several event loops can share it.

    A call is known by the function that starts it, which must return at once.
    """

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._owner_pid = os.getpid()
        self._lock = threading.Lock()
        self._running: dict[Callable[[], None], Access] = {}
        self._running_counts: Counter[Access] = Counter()
        self._waiting: OrderedDict[Callable[[], None], Access] = OrderedDict()
        self._set_aside: set[Callable[[], None]] = set()

    @property
    def has_calls_set_aside(self) -> bool:
        """Whether some call that has been set aside has not ended."""
        return bool(self._set_aside)

    def add(self, start: Callable[[], None], access: Access) -> None:
        """Call `start` as soon as the calls that it waits for have been removed."""
        if self._owner_pid != os.getpid():
            self._reset()  # A forked child has none of the threads that run its parent's calls.
        with self._lock:
            self._waiting[start] = access
            self._start_ready_calls()

    def set_aside(self, start: Callable[[], None]) -> None:
        """Let later calls go ahead of a call that is running."""
        with self._lock:
            if start in self._running:
                self._running_counts[self._running.pop(start)] -= 1
                self._set_aside.add(start)
                self._start_ready_calls()

    def remove(self, start: Callable[[], None]) -> None:
        """Forget a call. If it has not been started, it never will be."""
        with self._lock:
            self._set_aside.discard(start)
            if start in self._running:
                self._running_counts[self._running.pop(start)] -= 1
            self._waiting.pop(start, None)
            self._start_ready_calls()

    def _start_ready_calls(self) -> None:
        while self._waiting:
            start, access = next(iter(self._waiting.items()))
            if any(self._running_counts[earlier] for earlier in _WAITS_FOR[access]):
                return
            del self._waiting[start]
            self._running[start] = access
            self._running_counts[access] += 1
            start()
