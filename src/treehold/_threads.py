"""Running synchronous work for an event loop, and async handlers for synchronous work."""

import contextlib
import contextvars
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future


class Caller:
    """The event loop that a worker thread works for. An async handler runs on it, and is cancelled with the call."""

    def __init__(self, loop: "asyncio.AbstractEventLoop") -> None:
        self._loop = loop
        self._waiting: Future[Any] | None = None
        self.is_cancelled = False

    def run(self, awaitable: Awaitable[object]) -> object:
        import asyncio
        from concurrent.futures import CancelledError

        self._waiting = asyncio.run_coroutine_threadsafe(_awaited(awaitable), self._loop)
        if self.is_cancelled:
            self._waiting.cancel()
        with contextlib.suppress(CancelledError):
            return self._waiting.result()
        return False

    def cancel(self) -> None:
        self.is_cancelled = True
        if self._waiting is not None:
            self._waiting.cancel()


caller: ContextVar[Caller | None] = ContextVar("treehold_caller", default=None)


def run_awaitable(awaitable: Awaitable[object]) -> object:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if (waiting := caller.get()) is not None:
        return waiting.run(awaitable)
    with ThreadPoolExecutor(1) as pool:  # this thread may be running a loop of its own
        return pool.submit(asyncio.run, _awaited(awaitable)).result()


async def _awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable


T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """A thread cannot be stopped, so a cancellation waits for it: by then it has finished or rolled back."""
    import asyncio

    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    context.run(caller.set, waiting := Caller(loop))
    future = loop.run_in_executor(None, context.run, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        waiting.cancel()
        while not future.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        future.exception()
        raise
