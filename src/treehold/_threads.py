"""Running synchronous work for an event loop, and async handlers for synchronous work."""

import contextlib
import contextvars
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future


T = TypeVar("T")


class Caller:
    """The event loop that a worker thread is working for.

    An async approval handler runs on that loop, and is cancelled when the awaiting task is.
    """

    def __init__(self, loop: "asyncio.AbstractEventLoop") -> None:
        self.is_cancelled = False
        self._loop = loop
        self._pending: Future[Any] | None = None

    def run(self, awaitable: Awaitable[object]) -> object:
        """Wait in the worker thread for an awaitable that runs on the loop. If it is cancelled, return False."""
        import asyncio
        from concurrent.futures import CancelledError

        self._pending = asyncio.run_coroutine_threadsafe(_as_coroutine(awaitable), self._loop)
        if self.is_cancelled:
            self._pending.cancel()
        with contextlib.suppress(CancelledError):
            return self._pending.result()
        return False

    def cancel(self) -> None:
        """Cancel the awaitable that the worker is waiting for, and any that it starts later."""
        self.is_cancelled = True
        if self._pending is not None:
            self._pending.cancel()


caller: ContextVar[Caller | None] = ContextVar("treehold_caller", default=None)
"""In a worker thread of `in_thread`, who is awaiting it."""


async def in_thread(work: Callable[[], T]) -> T:
    """Run `work` in a worker thread, and return its result.

    A thread cannot be stopped, so a cancellation waits for it. By then it has finished or rolled back.
    """
    import asyncio

    loop = asyncio.get_running_loop()
    awaiting = Caller(loop)
    context = contextvars.copy_context()
    context.run(caller.set, awaiting)
    future = loop.run_in_executor(None, context.run, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        awaiting.cancel()
        while not future.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        future.exception()  # Otherwise asyncio would log that an error was never retrieved.
        raise


def run_awaitable(awaitable: Awaitable[object]) -> object:
    """Wait for an awaitable from synchronous code: on the caller's loop if there is one, or else on a new one."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    awaiting = caller.get()
    if awaiting is not None:
        return awaiting.run(awaitable)
    # This thread may be running a loop of its own, in which case it cannot start another.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, _as_coroutine(awaitable)).result()


async def _as_coroutine(awaitable: Awaitable[object]) -> object:
    return await awaitable
