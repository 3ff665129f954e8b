"""Locks between processes, which are released when their holders die."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator, MutableSet

from treehold._errors import UnavailableError, translate

if sys.platform != "win32":
    import fcntl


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

            _wait_for(self._fd, operation, _descriptors)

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


_HOLDER_CHECK_SECONDS = 1.5


def _wait_for(fd: int, operation: int, descriptors: MutableSet[int]) -> None:
    """`flock` has no time-out, so a thread waits. If we give up, the lock goes when that thread gets it."""
    twin, done, failures = os.dup(fd), threading.Event(), []
    descriptors.add(twin)

    def wait() -> None:
        try:
            fcntl.flock(twin, operation)
        except OSError as error:
            failures.append(error)
        finally:
            descriptors.discard(twin)
            os.close(twin)
            done.set()

    try:
        threading.Thread(target=wait, name="treehold-lock", daemon=True).start()
    except RuntimeError:  # the interpreter is ending
        wait()
    stopped: set[int] = set()
    while not done.wait(_HOLDER_CHECK_SECONDS):
        earlier, stopped = stopped, _stopped_holders(fd)
        if still := earlier & stopped:
            raise UnavailableError(
                f"process {min(still)} has been suspended while it holds a lock on the store.",
                hint=f"Resume it (fg, or kill -CONT {min(still)}) or end it, and try again.",
            )
    if failures:
        raise failures[0]


def _stopped_holders(fd: int) -> set[int]:
    """Only Linux tells."""
    stopped, found = set(), os.fstat(fd)
    file = f"{os.major(found.st_dev):02x}:{os.minor(found.st_dev):02x}:{found.st_ino}"
    with contextlib.suppress(OSError), open("/proc/locks") as locks:
        for fields in map(str.split, locks):
            if fields[1] == "FLOCK" and fields[5] == file:
                with open(f"/proc/{fields[4]}/stat", "rb") as status:
                    if status.read().rpartition(b") ")[2].startswith(b"T"):
                        stopped.add(int(fields[4]))
    return stopped
