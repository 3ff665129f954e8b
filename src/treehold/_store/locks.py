"""Locks that die with their holders."""

import contextlib
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Protocol

from treehold._errors import UnavailableError, about

if sys.platform != "win32":
    import fcntl


class Locks(Protocol):
    def hold(self, name: str, *, shared: bool = False) -> contextlib.AbstractContextManager[None]:
        """Wait for a lock. It is not re-entrant."""

    def claim(self, name: str) -> Callable[[], None]:
        """Mark a unique name as alive, until the result is called or this process ends."""

    def is_claimed(self, name: str) -> bool: ...


# A forked child shares its parent's locks, and would keep them after the parent had died.
_descriptors: set[int] = set()


def _close_in_child() -> None:
    while _descriptors:
        os.close(_descriptors.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_in_child)


class FileLocks:
    def __init__(self, directory: str) -> None:
        self._directory = directory

    @contextlib.contextmanager
    def hold(self, name: str, *, shared: bool = False) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            # flock alone starves waiters. Whoever holds the gate is next.
            with self._locked(name + ".gate", fcntl.LOCK_EX):
                held.enter_context(self._locked(name, fcntl.LOCK_SH if shared else fcntl.LOCK_EX))
            yield

    def claim(self, name: str) -> Callable[[], None]:
        held, owner = contextlib.ExitStack(), os.getpid()
        held.enter_context(self._locked(name, fcntl.LOCK_EX))

        def release() -> None:
            with held:
                if os.getpid() == owner:
                    self._forget(name)

        return release

    def is_claimed(self, name: str) -> bool:
        try:
            with self._locked(name, fcntl.LOCK_SH | fcntl.LOCK_NB):
                self._forget(name)
        except BlockingIOError:
            return True
        return False

    def _forget(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(self._directory, name))

    @contextlib.contextmanager
    def _locked(self, name: str, operation: int) -> Iterator[None]:
        # A descriptor for each use, so that threads exclude each other as processes do.
        path, owner = os.path.join(self._directory, name), os.getpid()
        try:
            fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        except FileNotFoundError:
            message = f"the store ({os.path.dirname(self._directory)}) has been deleted or moved."
            raise UnavailableError(
                message, hint="Keep it outside the tree, where no command will meet it."
            ) from None
        except OSError:
            with about(self._directory):
                raise
        try:
            _descriptors.add(fd)
            fcntl.flock(fd, operation)
            yield
        finally:
            if os.getpid() == owner:
                _descriptors.discard(fd)
                fcntl.flock(fd, fcntl.LOCK_UN)
                os.close(fd)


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

    def claim(self, name: str) -> Callable[[], None]:
        self._claims.add(name)
        return lambda: self._claims.discard(name)

    def is_claimed(self, name: str) -> bool:
        return name in self._claims
