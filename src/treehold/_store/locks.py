"""The interface of a store's named locks, and its implementation for a store in memory.

A store on disk uses `_posix.locks.FileLocks`.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Protocol

from treehold._tracing import measuring_lock_wait

_EXCLUSIVE = -1


class Locks(Protocol):
    """Named locks that exclude threads and processes alike, and are released when their process dies."""

    def hold(self, name: str, *, shared: bool = False) -> contextlib.AbstractContextManager[None]:
        """Wait for a lock, and hold it for a `with` block. It is not re-entrant."""

    def is_held(self, name: str) -> bool:
        """Return whether anybody holds a lock exclusively."""

    def claim(self, name: str) -> Callable[[], None]:
        """Mark a unique name as in use, until the returned function is called or this process ends."""

    def is_claimed(self, name: str) -> bool:
        """Return whether a claim on this name still stands."""

    def try_hold(self, name: str) -> Callable[[], None] | None:
        """Take a lock exclusively and return the function that releases it, or return None if it is held."""

    def forget(self, name: str) -> None:
        """Remove every trace of a lock that no longer guards anything."""


class ThreadLocks:
    """The `Locks` of a store in memory, which only this process can reach."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        # For each lock, the number of threads that share it, or _EXCLUSIVE. It is changed under `_changed`.
        self._counts: Counter[str] = Counter()
        # A thread holds a lock's turnstile while it waits, so that later readers cannot starve a writer.
        self._turnstiles: dict[str, threading.Lock] = {}
        self._claims: set[str] = set()

    @contextlib.contextmanager
    def hold(self, name: str, *, shared: bool = False) -> Iterator[None]:
        """Wait for a lock, and hold it for a `with` block. It is not re-entrant."""

        def is_available() -> bool:
            if shared:
                return self._counts[name] >= 0
            return self._counts[name] == 0

        increment = 1 if shared else _EXCLUSIVE
        turnstile = self._turnstiles.setdefault(name, threading.Lock())
        with measuring_lock_wait(), turnstile, self._changed:
            self._changed.wait_for(is_available)
            self._counts[name] += increment
        try:
            yield
        finally:
            with self._changed:
                self._counts[name] -= increment
                self._changed.notify_all()

    def is_held(self, name: str) -> bool:
        """Return whether any thread holds a lock exclusively."""
        return self._counts[name] < 0

    def claim(self, name: str) -> Callable[[], None]:
        """Mark a unique name as in use, until the returned function is called."""
        self._claims.add(name)
        return lambda: self._claims.discard(name)

    def is_claimed(self, name: str) -> bool:
        """Return whether a claim on this name still stands."""
        return name in self._claims

    def try_hold(self, name: str) -> Callable[[], None] | None:
        """Take a lock exclusively and return the function that releases it, or return None if it is held."""
        with self._changed:
            if self._counts[name]:
                return None
            self._counts[name] = _EXCLUSIVE

        def release() -> None:
            with self._changed:
                self._counts[name] = 0
                self._changed.notify_all()

        return release

    def forget(self, name: str) -> None:
        """Drop the turnstile of a lock that no longer guards anything."""
        self._turnstiles.pop(name, None)
