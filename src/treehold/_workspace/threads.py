"""Running synchronous work for an event loop."""

import contextlib
import contextvars
from collections.abc import Callable
from typing import TypeVar

from treehold._change.approvals import Caller, caller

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
