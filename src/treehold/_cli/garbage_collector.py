"""Tuning Python's garbage collector for a process that runs commands."""

import gc

_THRESHOLD = 100_000


def collect_rarely() -> None:
    """Raise the threshold. Imports and walks make many objects and few cycles, so collections find next to nothing."""
    gc.set_threshold(_THRESHOLD)
