"""Locks between processes, which the system releases when the process that has them dies."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

from treehold._errors import UnavailableError, translate
from treehold._tracing import measuring_lock_wait

if sys.platform != "win32":
    import fcntl

_SUSPENSION_CHECK_SECONDS = 1.5
"""How often a waiting process checks whether the process that has the lock has been suspended."""

_lock_descriptors: set[int] = set()
"""Every descriptor of this process that has a lock, or is waiting for one."""


def _close_descriptors_in_child() -> None:
    """Close a forked child's copies of the locks, or it would keep them after its parent had died."""
    while _lock_descriptors:
        os.close(_lock_descriptors.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_descriptors_in_child)


class FileLocks:
    """Named locks, each of which is a `flock` on a file in one directory.

    They exclude the other threads of this process just as they exclude other processes, and are not re-entrant.
    """

    def __init__(self, directory: str) -> None:
        self._directory = directory

    @contextlib.contextmanager
    def hold(self, name: str, *, shared: bool = False) -> Iterator[None]:
        """Wait for a lock, and hold it during a `with` block.

        Raises:
            UnavailableError: The process that has the lock has been suspended, or the store is gone.
        """
        lock = None
        try:
            # `flock` alone starves waiters. So they queue at a second lock, and whoever has that one is next.
            queue_lock = _Flock(self._path(_queue_name(name)), fcntl.LOCK_EX)
            try:
                lock = _Flock(self._path(name), fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            finally:
                queue_lock.release()
            yield
        finally:
            if lock is not None:
                lock.release()

    def try_hold(self, name: str) -> Callable[[], None] | None:
        """Take a lock and return the function that releases it, or return None if somebody has it."""
        try:
            lock = _Flock(self._path(name), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        return lock.release

    def is_held(self, name: str) -> bool:
        """Return whether anybody has a lock exclusively."""
        try:
            _Flock(self._path(name), fcntl.LOCK_SH | fcntl.LOCK_NB).release()
        except BlockingIOError:
            return True
        return False

    def claim(self, name: str) -> Callable[[], None]:
        """Mark a unique name as in use, until the returned function is called or this process ends."""
        lock = _Flock(self._path(name), fcntl.LOCK_EX)

        def release() -> None:
            if lock.is_ours:
                self._delete_file(name)
            lock.release()

        return release

    def is_claimed(self, name: str) -> bool:
        """Return whether a name is in use. If it is not, delete the file that a dead process may have left."""
        if self.is_held(name):
            return True
        self._delete_file(name)
        return False

    def forget(self, name: str) -> None:
        """Delete the files of a lock that guards nothing any more."""
        self._delete_file(name)
        self._delete_file(_queue_name(name))

    def _path(self, name: str) -> str:
        return f"{self._directory}/{name}"

    def _delete_file(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path(name))


def try_lock_file(fd: int) -> bool:
    """Lock an open file exclusively until it is closed. Return False, without waiting, if somebody has it."""
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _queue_name(name: str) -> str:
    return f"{name}.gate"


class _Flock:
    """One `flock` that has been taken. It has its own descriptor, so that it excludes other threads too."""

    def __init__(self, path: str, operation: int) -> None:
        """Take the lock. If `operation` has `LOCK_NB`, raise `BlockingIOError` instead of waiting."""
        self._fd = _open_lock_file(path)
        self._owner_pid = os.getpid()
        try:
            _lock_descriptors.add(self._fd)
            self._acquire(operation)
        except BaseException:
            self.release()
            raise

    @property
    def is_ours(self) -> bool:
        """Whether this process took the lock, and is not a forked child of the one that did."""
        return os.getpid() == self._owner_pid

    def release(self) -> None:
        """Release the lock. In a forked child, do nothing."""
        if self.is_ours:
            _lock_descriptors.discard(self._fd)
            fcntl.flock(self._fd, fcntl.LOCK_UN)
            os.close(self._fd)

    def _acquire(self, operation: int) -> None:
        try:
            fcntl.flock(self._fd, operation | fcntl.LOCK_NB)
        except BlockingIOError:
            if operation & fcntl.LOCK_NB:
                raise
            with measuring_lock_wait():
                _wait_for_lock(self._fd, operation)


def _open_lock_file(path: str) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except FileNotFoundError:
        store = os.path.dirname(os.path.dirname(path))
        raise UnavailableError(
            f"the store ({store}) has been deleted or moved.",
            hint="Keep it outside the tree, where no command will meet it.",
        ) from None
    except OSError as error:
        raise translate(error, path) from error


def _wait_for_lock(fd: int, operation: int) -> None:
    """Wait until a descriptor has a lock, but give up if the process that has it stays suspended.

    `flock` has no timeout, so a thread does the waiting, on a duplicate of the descriptor. If we give up and close
    ours, the lock is released as soon as that thread gets it.
    """
    duplicate_fd = os.dup(fd)
    _lock_descriptors.add(duplicate_fd)
    done = threading.Event()
    failures: list[OSError] = []

    def wait() -> None:
        try:
            fcntl.flock(duplicate_fd, operation)
        except OSError as error:
            failures.append(error)
        finally:
            _lock_descriptors.discard(duplicate_fd)
            os.close(duplicate_fd)
            done.set()

    try:
        threading.Thread(target=wait, name="treehold-lock", daemon=True).start()
    except RuntimeError:  # The interpreter is shutting down, and starts no more threads.
        wait()
    _wait_unless_owner_is_suspended(done, fd)
    if failures:
        raise failures[0]


def _wait_unless_owner_is_suspended(done: threading.Event, fd: int) -> None:
    """Wait for an event. Raise if a process with a lock on this file is suspended at two checks in a row."""
    suspended_before: set[int] = set()
    while not done.wait(_SUSPENSION_CHECK_SECONDS):
        suspended_now = _suspended_owners(fd)
        still_suspended = suspended_before & suspended_now
        if still_suspended:
            pid = min(still_suspended)
            raise UnavailableError(
                f"process {pid} has been suspended while it holds a lock on the store.",
                hint=f"Resume it (fg, or kill -CONT {pid}) or end it, and try again.",
            )
        suspended_before = suspended_now


def _suspended_owners(fd: int) -> set[int]:
    """Return the ids of the suspended processes that have a lock on a file. Only Linux tells."""
    found = os.fstat(fd)
    file_id = f"{os.major(found.st_dev):02x}:{os.minor(found.st_dev):02x}:{found.st_ino}"
    suspended = set()
    with contextlib.suppress(OSError), open("/proc/locks") as table:
        for line in table:
            # For example: "1: FLOCK  ADVISORY  WRITE 1234 08:01:5678 0 EOF". A waiter's line has "->" for a kind.
            _, kind, _, _, pid, locked_file, *_ = line.split()
            if kind == "FLOCK" and locked_file == file_id and _is_suspended(pid):
                suspended.add(int(pid))
    return suspended


def _is_suspended(pid: str) -> bool:
    with open(f"/proc/{pid}/stat", "rb") as status:
        # The state follows the name of the command, which is in parentheses and may itself contain any.
        _, _, after_name = status.read().rpartition(b") ")
    return after_name.startswith(b"T")
