"""Sparing Python the work on memory that a process which runs commands has no use for."""

import atexit
import gc
import os
import sys

_THRESHOLD = 100_000


def collect_rarely() -> None:
    """Raise the threshold. Imports and walks make many objects and few cycles, so collections find next to nothing."""
    gc.set_threshold(_THRESHOLD)


def exit_without_teardown(status: int) -> None:
    """Exit as `sys.exit` would, but without freeing every module and object first.

    The exit handlers are run. No thread is waited for, and no file is flushed but stdout and stderr.
    """
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (OSError, ValueError):
            sys.exit(status)  # Python passes over a closed stream, and reports any other failure.
    os._exit(status)
