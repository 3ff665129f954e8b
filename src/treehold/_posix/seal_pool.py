"""Checking the seals of directories in worker processes, while a walk goes on in this one.

Threads would not help, because they contend for the interpreter lock at each system call. The workers start from the
directories that the walk reaches last. The walk never waits for them: it checks for itself each directory that they
have not found intact by then. So a worker that is slow, stuck or dead costs only time.
"""

import contextlib
import marshal
from collections.abc import Container, Iterable, Iterator
from threading import Thread

from treehold._posix import seal_worker
from treehold._posix.workers import Worker, start_worker, stop_worker, usable_cores

SealedDirectory = tuple[str, bytes, bytes]
"""The path of a directory in its backend, its packed names, and its seal."""


@contextlib.contextmanager
def checking_in_workers(
    root_fd: int,
    trusted_device: int | None,
    directories: Iterable[SealedDirectory],
    passed: Container[str],
    max_workers: int,
) -> Iterator[set[str]]:
    """Check directories during a `with` block, and give it a set that fills with the paths of the intact ones.

    The directories must be in the order of the walk. The walk keeps in `passed` those that it has checked itself,
    and a worker is stopped when it gets to one of them. `directories` is read while the workers start up.
    """
    intact: set[str] = set()
    worker_count = min(max_workers, usable_cores() - 1)
    with contextlib.ExitStack() as stopping:
        workers = []
        for _ in range(worker_count):
            worker = start_worker([seal_worker.__file__], with_output=True, pass_fds=[root_fd])
            if worker is None:
                break
            stopping.callback(stop_worker, worker)
            workers.append(worker)
        last_first = list(directories)[::-1] if workers else []
        for number, worker in enumerate(workers):
            share = last_first[number :: len(workers)]
            job = marshal.dumps((root_fd, trusted_device, share))
            thread = Thread(
                target=_run_job, args=(worker, job, share, passed, intact), name="treehold-seals", daemon=True
            )
            try:
                thread.start()
            except RuntimeError:  # The system allows no more threads.
                break
            # These run in reverse. Killing the worker ends the thread, and only then are the pipes closed.
            stopping.callback(thread.join)
            stopping.callback(worker.kill)
        yield intact


def _run_job(
    worker: Worker, job: bytes, share: list[SealedDirectory], passed: Container[str], intact: set[str]
) -> None:
    """Send a worker its job, and add each directory that it finds intact to the set, until it meets the walk."""
    assert worker.stdin is not None and worker.stdout is not None
    with contextlib.suppress(OSError, ValueError):
        with worker.stdin:
            worker.stdin.write(job)
        for path, _, _ in share:
            if path in passed:
                worker.kill()
                return
            if worker.stdout.read(1) == b"\1":
                intact.add(path)
