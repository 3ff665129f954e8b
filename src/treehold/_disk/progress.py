"""Reporting the progress of long operations to the caller."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from treehold._plain_data import PlainData

_REPORT_INTERVAL = 0.05
"""The least time between two reports, in seconds. The final report does not wait for it."""


@dataclass(frozen=True)
class Progress(PlainData):
    """How far a long operation has got. A workspace's `progress` callback is given these."""

    activity: str
    """What is being done: `scanning`, `writing`, `indexing`, `uploading`, `downloading`, `verifying` or `deleting`."""
    done: int
    """How many entries have been dealt with so far."""
    total: int | None
    """How many entries are expected in all. It is an estimate, or None, until the last report equals `done`."""


ProgressHandler = Callable[[Progress], object]


class ProgressMeter:
    """Counts the entries of one operation, and tells a handler now and then. With no handler it only counts."""

    def __init__(self, handler: ProgressHandler | None, activity: str, total: int | None = None) -> None:
        self._handler = handler
        self._activity = activity
        self._total = total
        self._done = 0
        self._next_report_at = 0.0

    def advance(self, count: int = 1) -> None:
        """Count entries as done, and report if a report is due."""
        self._done += count
        if self._handler is not None and time.monotonic() >= self._next_report_at:
            self._next_report_at = time.monotonic() + _REPORT_INTERVAL
            # An estimate that has been reached was too low, and would look like the last report.
            total = self._total if self._total is not None and self._total > self._done else None
            self._handler(Progress(self._activity, self._done, total))

    def finish(self) -> None:
        """Make the last report, in which the total equals the count."""
        if self._handler is not None:
            self._handler(Progress(self._activity, self._done, total=self._done))
