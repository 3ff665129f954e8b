"""Telling the caller how long work is going."""

import time
from collections.abc import Callable
from dataclasses import dataclass

_INTERVAL = 0.05


@dataclass(frozen=True)
class Progress:
    activity: str
    """`scanning`, `writing` or `indexing`."""
    done: int
    total: int | None
    """In entries. It is an estimate, or None, until the last report, in which it equals `done`."""


ProgressHandler = Callable[[Progress], object]


class ProgressMeter:
    def __init__(self, handler: ProgressHandler | None, activity: str, total: int | None = None) -> None:
        self._handler = handler
        self._activity = activity
        self._total = total
        self._done = 0
        self._due = 0.0

    def advance(self, count: int = 1) -> None:
        self._done += count
        if self._handler is not None and time.monotonic() >= self._due:
            self._due = time.monotonic() + _INTERVAL
            total = self._total if self._total is not None and self._total > self._done else None
            self._handler(Progress(self._activity, self._done, total))

    def finish(self) -> None:
        if self._handler is not None:
            self._handler(Progress(self._activity, self._done, self._done))
