"""Waiting for writes to go quiet, but not for ever. A pure state machine: it reads only the clock that it is given."""

import math
from collections.abc import Callable
from enum import StrEnum

from treehold._errors import InvalidArgumentError

MAX_WINDOW = 60.0
MAX_MESSAGES = 10_000


class BatchEnd(StrEnum):
    """Why a batch of changes was closed."""

    DISABLED = "disabled"
    QUIET = "quiet"
    CAP = "cap"
    MESSAGE_LIMIT = "message_limit"
    INTERRUPTED = "interrupted"
    DISCONNECTED = "disconnected"


class Debouncer:
    def __init__(self, window: float, clock: Callable[[], float]) -> None:
        if isinstance(window, bool) or not isinstance(window, int | float) or not window >= 0:
            raise InvalidArgumentError(f"debounce must be a number of seconds, 0 or more, not {window!r}.")
        self.window = float(min(window, MAX_WINDOW))
        self.cap = max(10 * self.window, 1.0)
        self._clock = clock
        self._first = self._last = self._held_until = 0.0
        self._messages = 0

    @property
    def is_open(self) -> bool:
        return self._messages > 0

    def change(self, messages: int = 1) -> None:
        """Relevant changes: they open a batch, or extend it."""
        self._last, self._held_until = self._clock(), 0.0
        if not self.is_open:
            self._first = self._last
        self._messages += messages

    def hold(self, seconds: float) -> None:
        """A save is under way. The batch is not quiet until the next change, or for so long."""
        self._held_until = self._clock() + seconds

    def end(self, cause: BatchEnd) -> BatchEnd:
        """An interrupt or a disconnection closes the batch at once. Returns why it closed: it may have been due."""
        closed = self.due() or cause
        self.close()
        return closed

    def remaining(self) -> float:
        """Seconds until the batch is due, if nothing more happens."""
        if not self.is_open:
            return math.inf
        if self._messages >= MAX_MESSAGES:
            return 0.0
        return max(min(self._quiet_at(), self._first + self.cap) - self._clock(), 0.0)

    def due(self) -> BatchEnd | None:
        if self.remaining() > 0:
            return None
        if self.window and self._messages >= MAX_MESSAGES:
            return BatchEnd.MESSAGE_LIMIT
        if self._quiet_at() > self._first + self.cap:
            return BatchEnd.CAP
        return BatchEnd.QUIET if self.window else BatchEnd.DISABLED

    def close(self) -> None:
        self._messages = 0

    def _quiet_at(self) -> float:
        return max(self._last + self.window, self._held_until)
