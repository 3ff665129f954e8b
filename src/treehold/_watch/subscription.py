"""The queue between the watcher and the consumer of one event stream."""

import contextlib
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from treehold._errors import TreeholdError
from treehold._results.skipped import Reason
from treehold._watch.debounce import BatchEnd, Debouncer
from treehold._watch.event_reader import EventFilter, EventReader, Position, Span
from treehold._watch.events import Event, IncompleteScan

_MAX_QUEUED = 1000
_SIGNAL_CHECK_SECONDS = 0.5
"""A signal that comes just before a wait begins does not end it, and Python runs the handler only afterwards."""


class Subscription:
    """One stream's filter, debouncer and queue.

    The queue holds spans of history rather than changes, and spans are merged once it is full. So it stays small
    however slow the consumer is, and loses nothing.

    There are two locks, so that the watcher never waits while a consumer reads from the store. `_queue_changed`
    guards the queue. `_consumer_lock` guards the span that is being read, and is taken first.

    Attributes:
        position: Where in history the open batch begins. Like `debouncer` and `waited_for_save`, it is guarded
            by the watcher's lock.
        waited_for_save: Whether the open batch has been held for a save. A checkpoint may have recorded half of
            that save meanwhile, so the batch's records are merged even with `debounce=0`.
        is_ending: Whether the last batch is being closed, so that no save is waited for.
        has_ended: Whether the stream has been closed. What is queued can still be read.
        listeners: Called, from any thread, when something is queued and when the stream ends.
    """

    def __init__(self, event_filter: EventFilter, debouncer: Debouncer, reader: EventReader) -> None:
        self.filter = event_filter
        self.debouncer = debouncer
        self.position = Position()
        self._began_at = Position()
        self._before_watching: Span | None = None
        self.waited_for_save = False
        self.is_ending = False
        self.has_ended = False
        self.listeners: list[Callable[[], object]] = []
        self._reader = reader
        self._queue_changed = threading.Condition()
        self._queue: deque[Span | IncompleteScan] = deque()
        self._consumer_lock = threading.RLock()
        self._span_events: Iterator[Event] = iter(())
        self._peeked: Event | None = None

    # The watcher's side

    def begin(self, position: Position, before_watching: Span | None) -> None:
        """Begin at a point in history. `before_watching` holds what changed while nobody watched, and comes first."""
        self.position = position
        self._began_at = position
        self._before_watching = before_watching
        if before_watching is not None:
            self.push(before_watching)

    def close_batch(self, through: Position, closed: BatchEnd) -> None:
        """Close the open batch at a point in history, and queue it unless it is empty."""
        self.debouncer.close()
        merge_records = self.waited_for_save or self.debouncer.window > 0
        self.waited_for_save = False
        if through != self.position:
            self.push(Span(self.position, through, closed, merge_records))
            self.position = through

    def push(self, item: Span | IncompleteScan) -> None:
        """Queue a span or a warning, and wake the consumer."""
        with self._queue_changed:
            if len(self._queue) < _MAX_QUEUED:
                self._queue.append(item)
            else:
                self._push_to_full_queue(item)
            self._notify()

    def end(self) -> None:
        """Mark the stream as closed, and wake the consumer."""
        with self._queue_changed:
            self.has_ended = True
            self._notify()

    def read_ahead(self) -> None:
        """Load the queued events into memory, because the store is about to be closed.

        If there are too many, or reading fails, an `IncompleteScan` stands for the rest.
        """
        with self._consumer_lock:
            events: list[Event] = []
            is_complete = False
            with contextlib.suppress(TreeholdError):
                for event in itertools.islice(iter(self.poll, None), _MAX_QUEUED):
                    events.append(event)
                is_complete = self.poll() is None
            if not is_complete:
                events.append(IncompleteScan(self.filter.path, Reason.UNAVAILABLE))
            self._queue.clear()
            self._span_events = iter(events)

    def _push_to_full_queue(self, item: Span | IncompleteScan) -> None:
        """Merge a span into the last one if possible, and drop a warning that is queued already."""
        last = self._queue[-1]
        if isinstance(item, IncompleteScan):
            if not self._has_warning_like(item):
                self._queue.append(item)
        elif isinstance(last, Span):
            merge_records = last.merge_records or item.merge_records
            self._queue[-1] = item._replace(after=last.after, merge_records=merge_records)
        else:
            self._queue.append(item)

    def _has_warning_like(self, warning: IncompleteScan) -> bool:
        return any(
            isinstance(item, IncompleteScan) and item.path == warning.path and item.reason == warning.reason
            for item in self._queue
        )

    def _notify(self) -> None:
        self._queue_changed.notify_all()
        for listener in list(self.listeners):
            listener()

    # The consumer's side

    def backdate(self, position: Position) -> None:
        """Queue the history from an earlier point up to where the stream began. Nothing may have been read yet."""
        if position == self._began_at:
            return
        closed = BatchEnd.QUIET if self.debouncer.window else BatchEnd.DISABLED
        missed = Span(position, self._began_at, closed, merge_records=self.debouncer.window > 0)
        with self._queue_changed:
            earlier = self._before_watching
            if earlier is not None:
                self._queue.remove(earlier)
            self._queue.appendleft(missed)
            if earlier is not None and earlier.through.sequence <= position.sequence:
                self._queue.appendleft(earlier)

    def peek(self) -> Event | None:
        """Return the next event without consuming it, or None if none is ready. This may read from the store."""
        with self._consumer_lock:
            while self._peeked is None:
                item = next(self._span_events, None) or self._pop()
                if item is None:
                    break
                if isinstance(item, Span):
                    self._span_events = self._reader.read(item)
                else:
                    self._peeked = item
            return self._peeked

    def poll(self) -> Event | None:
        """Consume and return the next event, or return None if none is ready."""
        with self._consumer_lock:
            event = self.peek()
            self._peeked = None
            return event

    def get(self, timeout: float | None) -> Event | None:
        """Wait for the next event, and return it. Return None after `timeout` seconds, or at the end."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            had_ended = self.has_ended  # read first, or a last event could slip in between
            event = self.poll()
            if event is not None or had_ended:
                return event
            with self._queue_changed:
                remaining = math.inf if deadline is None else deadline - time.monotonic()
                wait = min(remaining, _SIGNAL_CHECK_SECONDS)
                has_news = self._queue_changed.wait_for(lambda: self._queue or self.has_ended, wait)
                if not has_news and wait == remaining:
                    return None

    def drain(self) -> list[Event]:
        """Consume and return every event.

        The rest of the span that is being read comes first, then the warnings, and then the queued spans, joined
        into one batch.
        """
        with self._consumer_lock:
            events: list[Event] = [] if self._peeked is None else [self._peeked]
            events.extend(self._span_events)
            self._peeked = None

            spans: list[Span] = []
            for item in iter(self._pop, None):
                if isinstance(item, IncompleteScan):
                    events.append(item)
                elif spans and spans[-1].through == item.after:
                    spans[-1] = item._replace(after=spans[-1].after)
                else:
                    spans.append(item)
            for span in spans:
                events.extend(self._reader.read(span._replace(merge_records=True)))
            return events

    def _pop(self) -> Span | IncompleteScan | None:
        with self._queue_changed:
            return self._queue.popleft() if self._queue else None
