"""The public streams of events, for synchronous and for asynchronous code."""

import contextlib
import threading
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from types import TracebackType
from typing import Self

from treehold._context.context import Context
from treehold._errors import InvalidArgumentError
from treehold._history.result_builder import ResultBuilder
from treehold._results.file_change import Effect
from treehold._threads.awaiting import in_thread
from treehold._threads.call_order import Access
from treehold._watch.checkout_poller import CheckoutPoller
from treehold._watch.debounce import Debouncer
from treehold._watch.event_reader import EventFilter, EventReader, Position
from treehold._watch.events import Event
from treehold._watch.subscription import Subscription


class Events:
    """A stream of the changes and checkpoints that any process on the store makes. `Workspace.events` returns one.

    Iterate over it with `for` or `async for`, which ends once the stream or its workspace has been closed and
    every event has been read. Leaving its `with` block closes it. Events are read from history when they are
    asked for, so a slow consumer costs no memory.
    """

    def __init__(
        self, context: Context, event_filter: EventFilter, debounce: float, *, keep_alive: object
    ) -> None:
        # Imported here, so that start-up does not pay for it.
        from treehold._watch.watcher import ensure_watcher

        debouncer = Debouncer(debounce, time.monotonic)
        reader = EventReader(context.store, ResultBuilder(context), event_filter)
        # This is the workspace, whose watcher would end if it were garbage collected.
        self._keep_alive = keep_alive
        self._subscription = Subscription(event_filter, debouncer, reader)
        self._watcher = ensure_watcher(context.resources)
        self._poller = CheckoutPoller(context.tree) if context.store.scope.parts else None
        self._scan_checkout()
        self._watcher.subscribe(self._subscription)
        if self._poller is not None:
            self._poller.start(self._subscription, self._watcher.interrupt)
        # Not `end`, which takes a lock: the garbage collector may run this at any point in any thread.
        weakref.finalize(self, setattr, self._subscription, "has_ended", True)

    def __repr__(self) -> str:
        return f"<Events {_describe(self._subscription)}>"

    def get(self, timeout: float | None = None) -> Event | None:
        """Wait for the next event, and return it.

        Args:
            timeout: How many seconds to wait at most. By default, there is no limit.

        Returns:
            The event. None if the time ran out, or if the stream has been closed and has no events left.
        """
        _check_timeout(timeout)
        return self._subscription.get(timeout)

    def drain(self) -> list[Event]:
        """Return all that has happened and has not been read, as one batch, without waiting for quiet.

        A file that is in the middle of being saved is reported later.
        """
        self._scan_checkout()
        self._watcher.interrupt(self._subscription)
        return self._subscription.drain()

    def close(self) -> None:
        """End the stream, and close its open batch at once. What has happened until now can still be read."""
        self._scan_checkout()
        self._subscription.is_ending = True
        self._watcher.interrupt(self._subscription)
        self._subscription.end()

    def __iter__(self) -> Iterator[Event]:
        return self

    def __next__(self) -> Event:
        event = self.get()
        if event is None:
            raise StopIteration
        return event

    async def __aiter__(self) -> AsyncIterator[Event]:
        while (event := await self._get_async(timeout=None)) is not None:
            yield event

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is None:
            self.close()
        else:
            self._subscription.end()  # without a last scan, which would hold up the exception

    def _scan_checkout(self) -> None:
        if self._poller is not None and not self._subscription.has_ended:
            self._poller.scan()

    async def _get_async(self, timeout: float | None) -> Event | None:
        """Do what `get` does, without tying up a thread while it waits.

        A worker thread only loads the event. It is taken from the queue on the event loop, with no `await` between
        that and returning it, so a cancellation cannot lose it.
        """
        import asyncio

        subscription = self._subscription
        loop = asyncio.get_running_loop()
        arrived = asyncio.Event()

        def wake_loop() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(arrived.set)

        subscription.listeners.append(wake_loop)
        deadline = None if timeout is None else loop.time() + timeout
        try:
            while True:
                arrived.clear()
                had_ended = subscription.has_ended  # read first, or a last event could slip in between
                if await in_thread(subscription.peek):
                    return subscription.poll()
                if had_ended:
                    return None
                async with asyncio.timeout_at(deadline):
                    await arrived.wait()
        except TimeoutError:
            return None
        finally:
            subscription.listeners.remove(wake_loop)


class AsyncEvents:
    """The form of `Events` for asyncio. `AsyncWorkspace.events` returns one.

    It tells of what enters the history after it was made. Entering its `async with` block also waits until the
    watches are in place, so that no later change by another program is missed. Iterate over it with `async for`.
    Cancelling `get` or the iteration loses no event.
    """

    def __init__(self, context: Context, start: Callable[[], Events]) -> None:
        # Starting may walk the tree, which an event loop cannot wait for. So it is left to the first use.
        self._resources = context.resources
        self._start = start
        self._start_lock = threading.Lock()
        self._events: Events | None = None
        self._made_at: Position | None = Position.now(context.store)
        self._resources.unstarted_streams.add(self)

    def __repr__(self) -> str:
        if self._events is None:
            return "<AsyncEvents (not started)>"
        return f"<AsyncEvents {_describe(self._events._subscription)}>"

    async def get(self, timeout: float | None = None) -> Event | None:
        """Wait for the next event, and return it.

        Args:
            timeout: How many seconds to wait at most. By default, there is no limit.

        Returns:
            The event. None if the time ran out, or if the stream has been closed and has no events left.
        """
        events = await self._started()
        _check_timeout(timeout)
        return await events._get_async(timeout)

    async def drain(self) -> list[Event]:
        """Return all that has happened and has not been read, as `Events.drain` does."""
        events = await self._started()
        return await in_thread(events.drain, self._resources.call_order, Access.READ)

    async def close(self) -> None:
        """End the stream, and close its open batch at once. What has happened until now can still be read."""
        events = await self._started()
        await in_thread(events.close, self._resources.call_order, Access.READ, is_cleanup=True)

    async def __aiter__(self) -> AsyncIterator[Event]:
        async for event in await self._started():
            yield event

    async def __aenter__(self) -> Self:
        if self._events is None and self._made_at == Position.now(self._resources.store):
            # Nothing has been missed, and what starting finds happened before the block.
            self._made_at = None
        await self._started()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        events = await self._started()
        await in_thread(lambda: events.__exit__(kind, error, traceback), is_cleanup=True)

    async def _started(self) -> Events:
        """Return the underlying stream, starting it if need be."""
        return self._events or await in_thread(self._start_now)

    def _start_now(self) -> Events:
        with self._start_lock:
            if self._events is None:
                events = self._start()
                if self._made_at is not None:
                    events._subscription.backdate(self._made_at)
                self._events = events
                self._resources.unstarted_streams.discard(self)
            return self._events


def _describe(subscription: Subscription) -> str:
    """Return a stream's settings and state, for its `repr`. This takes no lock, and reads nothing from the store."""
    event_filter = subscription.filter
    words = [repr(event_filter.path), f"debounce={subscription.debouncer.window:g}"]
    if event_filter.patterns is not None:
        words.append(f"glob={list(event_filter.patterns)!r}")
    if event_filter.effects != set(Effect):
        words.append(f"effects={sorted(effect.value for effect in event_filter.effects)!r}")
    if subscription.has_ended:
        words.append("(closed)")
    return " ".join(words)


def _check_timeout(timeout: float | None) -> None:
    if timeout is None:
        return
    if not (type(timeout) in (int, float) and timeout >= 0):  # which also refuses a bool and NaN
        raise InvalidArgumentError(f"timeout must be a number of seconds, 0 or more, not {timeout!r}.")
