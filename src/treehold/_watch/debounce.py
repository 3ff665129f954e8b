"""Deciding when a batch of changes ends: once writes have gone quiet, or have gone on for too long."""

import math
from collections.abc import Callable
from enum import StrEnum

from treehold._errors import InvalidArgumentError

MAX_WINDOW = 60.0
"""A longer window counts as this many seconds."""
MAX_MESSAGES = 10_000
"""How many notices end a batch at once."""

_CAP_IN_WINDOWS = 10
_MIN_CAP = 1.0


class BatchEnd(StrEnum):
    """Why a batch of changes was closed."""

    DISABLED = "disabled"
    """The stream has `debounce=0`, so it does not wait for more changes."""
    QUIET = "quiet"
    """A whole debounce window passed with no relevant change."""
    CAP = "cap"
    """Changes kept coming for ten windows, or for one second if that is longer."""
    MESSAGE_LIMIT = "message_limit"
    """The batch reached 10,000 notices."""
    INTERRUPTED = "interrupted"
    """The stream was drained or closed."""
    DISCONNECTED = "disconnected"
    """The workspace was closed, or a mount could no longer be scanned."""


class Debouncer:
    """Times one batch after another. It never waits, and reads only the clock that it is given.

    Attributes:
        window: How many seconds of quiet end a batch.
        cap: How many seconds after its first change a batch ends in any case.
    """

    def __init__(self, window: float, clock: Callable[[], float]) -> None:
        is_number = isinstance(window, int | float) and not isinstance(window, bool)
        if not (is_number and window >= 0):  # which also refuses NaN
            raise InvalidArgumentError(f"debounce must be a number of seconds, 0 or more, not {window!r}.")
        self.window = float(min(window, MAX_WINDOW))
        self.cap = max(_CAP_IN_WINDOWS * self.window, _MIN_CAP)
        self._clock = clock
        self._first_change_at = 0.0
        self._last_change_at = 0.0
        self._held_until = 0.0
        self._messages = 0

    @property
    def is_open(self) -> bool:
        """Whether there has been a change since the last batch was closed."""
        return self._messages > 0

    def note_change(self, messages: int = 1) -> None:
        """Open a batch or extend the open one, for a change that gave this many notices."""
        self._last_change_at = self._clock()
        self._held_until = 0.0
        if not self.is_open:
            self._first_change_at = self._last_change_at
        self._messages += messages

    def hold(self, seconds: float) -> None:
        """Keep the batch from counting as quiet, because a save is under way. The next change ends the hold."""
        self._held_until = self._clock() + seconds

    def remaining(self) -> float:
        """Return the seconds until the batch is due if nothing more happens, or infinity if none is open."""
        if not self.is_open:
            return math.inf
        if self._messages >= MAX_MESSAGES:
            return 0.0
        due_at = min(self._quiet_at(), self._capped_at())
        return max(due_at - self._clock(), 0.0)

    def due(self) -> BatchEnd | None:
        """Return why the batch should be closed now, or None if it should not."""
        if self.remaining() > 0:
            return None
        if self.window and self._messages >= MAX_MESSAGES:
            return BatchEnd.MESSAGE_LIMIT
        if self._quiet_at() > self._capped_at():
            return BatchEnd.CAP
        return BatchEnd.QUIET if self.window else BatchEnd.DISABLED

    def close(self) -> None:
        """Close the batch. The next change opens another."""
        self._messages = 0

    def end(self, cause: BatchEnd) -> BatchEnd:
        """Close the batch early, and return why it closed: for `cause`, unless it was due anyway."""
        reason = self.due() or cause
        self.close()
        return reason

    def _quiet_at(self) -> float:
        return max(self._last_change_at + self.window, self._held_until)

    def _capped_at(self) -> float:
        return self._first_change_at + self.cap
