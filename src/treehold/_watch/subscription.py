"""What the follower keeps for one stream of events."""

import contextlib
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from treehold._errors import TreeholdError
from treehold._results.skipped import Reason
from treehold._watch.debounce import BatchEnd, Debouncer
from treehold._watch.event_reader import EventReader, Filter, Position, Span
from treehold._watch.events import Event, IncompleteScan

_MAX_WAITING = 1000


class Subscription:
    """It queues places in history, not changes, and so stays small however slow its consumer is."""

    def __init__(self, wanted: Filter, debouncer: Debouncer, reader: EventReader) -> None:
        self.wanted = wanted
        self.debouncer = debouncer
        self.position = Position(0, 0)
        self.is_ending = self.has_ended = False
        self.was_held = False
        """The open batch has waited for a save, of which a checkpoint meanwhile may have recorded half."""
        self.listeners: list[Callable[[], object]] = []
        self._reader = reader
        self._changed = threading.Condition()
        self._waiting: deque[Span | IncompleteScan] = deque()
        self._reading: Iterator[Event] = iter(())
        self._next: Event | None = None
        self._consuming = threading.RLock()

    def close_batch(self, through: Position, closed: BatchEnd) -> None:
        self.debouncer.close()
        merges, self.was_held = self.was_held or self.debouncer.window > 0, False
        if through != self.position:
            self.push(Span(self.position, through, closed, merges))
            self.position = through

    def push(self, item: Span | IncompleteScan) -> None:
        with self._changed:
            last = self._waiting[-1] if len(self._waiting) >= _MAX_WAITING else None
            if isinstance(last, Span) and isinstance(item, Span):
                self._waiting[-1] = item._replace(after=last.after, merges=last.merges or item.merges)
            elif last is None or isinstance(item, Span) or not self._has_one_like(item):
                self._waiting.append(item)
            self._tell()

    def end(self) -> None:
        with self._changed:
            self.has_ended = True
            self._tell()

    def read_ahead(self) -> None:
        """The store is about to be closed."""
        with self._consuming:
            events: list[Event] = []
            is_whole = False
            with contextlib.suppress(TreeholdError):
                events.extend(itertools.islice(iter(self.poll, None), _MAX_WAITING))
                is_whole = self.poll() is None
            self._waiting.clear()
            self._reading = iter(
                events if is_whole else [*events, IncompleteScan(self.wanted.path, Reason.UNAVAILABLE)]
            )

    def peek(self) -> Event | None:
        with self._consuming:
            while self._next is None and (item := next(self._reading, None) or self._take()) is not None:
                if isinstance(item, Span):
                    self._reading = self._reader.read(item)
                else:
                    self._next = item
            return self._next

    def poll(self) -> Event | None:
        with self._consuming:
            event, self._next = self.peek(), None
            return event

    def drain(self) -> list[Event]:
        with self._consuming:
            events = [*filter(None, [self._next]), *self._reading]
            items, self._next = list(iter(self._take, None)), None
            events += [item for item in items if isinstance(item, IncompleteScan)]
            spans: list[Span] = []
            for span in (item for item in items if isinstance(item, Span)):
                is_next = spans and spans[-1].through == span.after
                spans.append(span._replace(after=spans.pop().after) if is_next else span)
            return events + [
                event for span in spans for event in self._reader.read(span._replace(merges=True))
            ]

    def _take(self) -> Span | IncompleteScan | None:
        with self._changed:
            return self._waiting.popleft() if self._waiting else None

    def get(self, timeout: float | None) -> Event | None:
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            had_ended = self.has_ended
            if (event := self.poll()) is not None or had_ended:
                return event
            with self._changed:
                left = None if deadline is None else min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
                if not self._changed.wait_for(lambda: self._waiting or self.has_ended, left):
                    return None

    def _has_one_like(self, scan: IncompleteScan) -> bool:
        return any(
            isinstance(each, IncompleteScan) and (each.path, each.reason) == (scan.path, scan.reason)
            for each in self._waiting
        )

    def _tell(self) -> None:
        self._changed.notify_all()
        for listener in list(self.listeners):
            listener()
