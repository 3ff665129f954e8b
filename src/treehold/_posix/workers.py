"""Starting and stopping the worker processes that walks, searches and indexing use."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence

_MAX_WORKERS = 8

Worker = subprocess.Popen[bytes]
_BACKGROUND_NICENESS = 15


def usable_cores() -> int:
    """Return how many workers are worth running at once.

    It is 0 in a frozen application, which has no interpreter to run them with.
    """
    if getattr(sys, "frozen", False) or not sys.executable:
        return 0
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
    return min(os.cpu_count() or 1, _MAX_WORKERS)


def import_path() -> list[str]:
    """Return the `sys.path` for a worker. The current directory is left out: it may be somebody's project."""
    return [directory for directory in sys.path if os.path.isabs(directory)]


def start_worker(
    arguments: Sequence[str],
    *,
    with_output: bool = False,
    pass_fds: Sequence[int] = (),
    own_process_group: bool = False,
) -> Worker | None:
    """Start this Python interpreter as a child, or return None if that is not possible.

    The child ignores the `PYTHON*` variables and skips `site`, so it starts quickly and imports nothing from the
    current directory. To import a package, it must be given `import_path()`. Its stdin is a pipe, and it should
    exit when that closes, so that it never outlives this process. Its stderr is discarded.

    Args:
        arguments: A script's path, or `-c` and a program, followed by that program's arguments.
        with_output: Make its stdout a pipe. Otherwise that is discarded too.
        pass_fds: Descriptors that it inherits, under the same numbers.
        own_process_group: Keep the terminal's signals, such as Ctrl-C, from reaching it.
    """
    if not usable_cores():
        return None
    # The same UTF-8 mode makes the child encode file names as this process does.
    command = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", *arguments]
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if with_output else subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=pass_fds,
            process_group=0 if own_process_group else None,
        )
    except (OSError, ValueError):
        return None


def stop_worker(worker: Worker) -> None:
    """Kill a worker, close its pipes and wait for it."""
    worker.kill()
    release_worker(worker)


def release_worker(worker: Worker) -> None:
    """Close a worker's pipes and wait for it. In a forked child there is no wait, and the parent can still use it."""
    # Leaving the block closes the pipes and waits. Flushing stdin can fail, because nothing reads it any more.
    with contextlib.suppress(OSError), worker:
        pass


def stop_workers(workers: Sequence[Worker]) -> None:
    """Stop several workers."""
    for worker in workers:
        stop_worker(worker)


def lower_priority() -> None:
    """Have this process yield the processor to other programs, as background work should."""
    os.nice(_BACKGROUND_NICENESS)
