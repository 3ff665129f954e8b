"""A stream of events."""

import contextlib
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from types import TracebackType
from typing import Self

from treehold._context.context import Context
from treehold._errors import InvalidArgumentError
from treehold._history.result_builder import ResultBuilder
from treehold._threads import in_thread
from treehold._watch.debounce import Debouncer
from treehold._watch.event_reader import EventReader, Filter
from treehold._watch.events import Event
from treehold._watch.subscription import Subscription


class Events:
    """Iterate over it, with `for` or `async for`. That ends once it, or its workspace, has been closed."""

    def __init__(self, context: Context, wanted: Filter, debounce: float, *, keep_alive: object) -> None:
        """`keep_alive` is the workspace, whose watcher would end if it were garbage collected."""
        from treehold._watch.thread import ensure_watcher

        debouncer = Debouncer(debounce, time.monotonic)
        reader = EventReader(context.store, ResultBuilder(context), wanted)
        self._keep_alive = keep_alive
        self._subscription = Subscription(wanted, debouncer, reader)
        self._watcher = ensure_watcher(context.resources)
        self._watcher.subscribe(self._subscription)
        weakref.finalize(self, setattr, self._subscription, "has_ended", True)

    def get(self, timeout: float | None = None) -> Event | None:
        """The next event; None after `timeout` seconds, or at the end."""
        return self._subscription.get(_checked(timeout))

    def drain(self) -> list[Event]:
        """All that has happened and has not been read, as one batch. A save that is under way comes later."""
        self._watcher.interrupt(self._subscription)
        return self._subscription.drain()

    def close(self) -> None:
        """End the batch that is open at once. What has happened until now can still be read."""
        self._subscription.is_ending = True
        self._watcher.interrupt(self._subscription)
        self._subscription.end()

    def __iter__(self) -> Iterator[Event]:
        return self

    def __next__(self) -> Event:
        if (event := self.get()) is None:
            raise StopIteration
        return event

    async def __aiter__(self) -> AsyncIterator[Event]:
        while (event := await self._await(None)) is not None:
            yield event

    async def _await(self, timeout: float | None) -> Event | None:
        """No thread waits, and an event is taken only where no cancellation can come between."""
        import asyncio

        loop, arrived, subscription = asyncio.get_running_loop(), asyncio.Event(), self._subscription

        def tell() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(arrived.set)

        subscription.listeners.append(tell)
        deadline = None if timeout is None else loop.time() + timeout
        try:
            while True:
                arrived.clear()
                had_ended = subscription.has_ended
                if await in_thread(subscription.peek):
                    return subscription.poll()
                if had_ended:
                    return None
                async with asyncio.timeout_at(deadline):
                    await arrived.wait()
        except TimeoutError:
            return None
        finally:
            subscription.listeners.remove(tell)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._subscription.end() if kind is not None else self.close()


class AsyncEvents:
    """From `AsyncWorkspace.events`. It is armed by `async with`, or else by its first use."""

    def __init__(self, start: Callable[[], Events]) -> None:
        self._start = start
        self._events: Events | None = None

    async def get(self, timeout: float | None = None) -> Event | None:
        return await (await self._armed())._await(_checked(timeout))

    async def drain(self) -> list[Event]:
        return await in_thread((await self._armed()).drain)

    async def close(self) -> None:
        await in_thread((await self._armed()).close)

    async def __aiter__(self) -> AsyncIterator[Event]:
        async for event in await self._armed():
            yield event

    async def __aenter__(self) -> Self:
        await self._armed()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        events = await self._armed()
        await in_thread(lambda: events.__exit__(kind, error, traceback))

    async def _armed(self) -> Events:
        if self._events is None:
            started = await in_thread(self._start)
            self._events = self._events or started
        return self._events


def _checked(timeout: float | None) -> float | None:
    if timeout is not None and (type(timeout) not in (int, float) or not timeout >= 0):
        raise InvalidArgumentError(f"timeout must be a number of seconds, 0 or more, not {timeout!r}.")
    return timeout
