"""Locks that die with their holders."""

import contextlib
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Protocol

from treehold._errors import UnavailableError, translate

if sys.platform != "win32":
    import fcntl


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


# A forked child shares its parent's locks, and would keep them after the parent had died.
_descriptors: set[int] = set()


def _close_in_child() -> None:
    while _descriptors:
        os.close(_descriptors.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_in_child)


class _Held:
    """One `flock`, on a descriptor of its own, so that threads exclude each other as processes do."""

    def __init__(self, path: str, operation: int) -> None:
        try:
            self._fd, self._owner = os.open(path, os.O_RDWR | os.O_CREAT, 0o600), os.getpid()
        except FileNotFoundError:
            message = f"the store ({os.path.dirname(os.path.dirname(path))}) has been deleted or moved."
            raise UnavailableError(
                message, hint="Keep it outside the tree, where no command will meet it."
            ) from None
        except OSError as error:
            raise translate(error, path) from error
        try:
            _descriptors.add(self._fd)
            self._take(operation)
        except BaseException:
            self.release()
            raise

    def _take(self, operation: int) -> None:
        try:
            fcntl.flock(self._fd, operation | fcntl.LOCK_NB)
        except BlockingIOError:
            if operation & fcntl.LOCK_NB:
                raise
            from treehold._store.waiting import wait_for

            wait_for(self._fd, operation, _descriptors)

    @property
    def is_ours(self) -> bool:
        return os.getpid() == self._owner

    def release(self) -> None:
        if self.is_ours:
            _descriptors.discard(self._fd)
            fcntl.flock(self._fd, fcntl.LOCK_UN)
            os.close(self._fd)


class FileLocks:
    def __init__(self, directory: str) -> None:
        self._directory = directory

    @contextlib.contextmanager
    def hold(self, name: str, *, shared: bool = False) -> Iterator[None]:
        held = None
        try:
            # flock alone starves waiters. Whoever holds the gate is next.
            gate = _Held(f"{self._directory}/{name}.gate", fcntl.LOCK_EX)
            try:
                held = _Held(f"{self._directory}/{name}", fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            finally:
                gate.release()
            yield
        finally:
            if held is not None:
                held.release()

    def is_held(self, name: str) -> bool:
        try:
            _Held(f"{self._directory}/{name}", fcntl.LOCK_SH | fcntl.LOCK_NB).release()
        except BlockingIOError:
            return True
        return False

    def claim(self, name: str) -> Callable[[], None]:
        held = _Held(f"{self._directory}/{name}", fcntl.LOCK_EX)

        def release() -> None:
            if held.is_ours:
                self._forget(name)
            held.release()

        return release

    def try_hold(self, name: str) -> Callable[[], None] | None:
        try:
            return _Held(f"{self._directory}/{name}", fcntl.LOCK_EX | fcntl.LOCK_NB).release
        except BlockingIOError:
            return None

    def is_claimed(self, name: str) -> bool:
        if self.is_held(name):
            return True
        self._forget(name)
        return False

    def forget(self, name: str) -> None:
        self._forget(name)
        self._forget(f"{name}.gate")

    def _forget(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(f"{self._directory}/{name}")


class ThreadLocks:
    """For a store in memory, which only this process can reach."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holders: Counter[str] = Counter()  # -1: exclusive
        self._gates: dict[str, threading.Lock] = {}
        self._claims: set[str] = set()

    @contextlib.contextmanager
    def hold(self, name: str, *, shared: bool = False) -> Iterator[None]:
        weight = 1 if shared else -1
        with self._gates.setdefault(name, threading.Lock()), self._changed:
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
        self._gates.pop(name, None)
