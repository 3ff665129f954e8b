"""Starting the worker processes that search and indexing use."""

import os
import sys

_MAX_PROCESSES = 8


def usable_cores() -> int:
    """For child processes. A frozen application has no interpreter to run them with."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return 0 if getattr(sys, "frozen", False) or not sys.executable else min(cores, _MAX_PROCESSES)


def import_path() -> list[str]:
    """For a child. The current directory is left out: it may be somebody's project."""
    return [each for each in sys.path if os.path.isabs(each)]
