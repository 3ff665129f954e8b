"""Locks that die with their holders."""

import contextlib
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Protocol

if sys.platform != "win32":
    pass


class Locks(Protocol):
    def hold(self, name: str, *, shared: bool = False) -> contextlib.AbstractContextManager[None]:
        """Wait for a lock. It is not re-entrant."""

    def is_held(self, name: str) -> bool:
        """Whether anybody has it exclusively."""

    def claim(self, name: str) -> Callable[[], None]:
        """Mark a unique name as alive, until the result is called or this process ends."""

    def is_claimed(self, name: str) -> bool: ...

    def try_hold(self, name: str) -> Callable[[], None] | None:
        """Take a lock until the result is called, unless somebody has it."""

    def forget(self, name: str) -> None:
        """Leave no trace of a lock that guards nothing any more."""


class ThreadLocks:
    """For a store in memory, which only this process can reach."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holders: Counter[str] = Counter()  # -1: exclusive
        self._authorizers: dict[str, threading.Lock] = {}
        self._claims: set[str] = set()

    @contextlib.contextmanager
    def hold(self, name: str, *, shared: bool = False) -> Iterator[None]:
        weight = 1 if shared else -1
        with self._authorizers.setdefault(name, threading.Lock()), self._changed:
            self._changed.wait_for(lambda: self._holders[name] >= 0 if shared else not self._holders[name])
            self._holders[name] += weight
        try:
            yield
        finally:
            with self._changed:
                self._holders[name] -= weight
                self._changed.notify_all()

    def is_held(self, name: str) -> bool:
        return self._holders[name] < 0

    def claim(self, name: str) -> Callable[[], None]:
        self._claims.add(name)
        return lambda: self._claims.discard(name)

    def is_claimed(self, name: str) -> bool:
        return name in self._claims

    def try_hold(self, name: str) -> Callable[[], None] | None:
        with self._changed:
            if self._holders[name]:
                return None
            self._holders[name] = -1

        def release() -> None:
            with self._changed:
                self._holders[name] = 0
                self._changed.notify_all()

        return release

    def forget(self, name: str) -> None:
        self._authorizers.pop(name, None)
