"""Running synchronous work for an event loop, and async handlers for synchronous work.

The work runs in a pool of treehold's own, so it never takes a thread from `asyncio.to_thread`.
"""

import contextlib
import contextvars
import os
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from treehold._threads.call_order import Access, CallOrder
from treehold._threads.pool import Pool
from treehold._threads.timer import timer

if TYPE_CHECKING:
    import asyncio


T = TypeVar("T")

PROMPT_ANSWER_SECONDS = 0.25
"""How long a call that waits for an approval keeps its place. A handler that answers at once reorders nothing."""

_pool = Pool("treehold-async", min((os.cpu_count() or 1) + 4, 8), is_background=False)


class AwaitedCall(Generic[T]):
    """Work that a worker thread does for a task on an event loop.

    An async approval handler runs on that loop, and is cancelled when the awaiting task is.

    Attributes:
        outcome: The result of the work. Cancelling it succeeds only until the work begins.
    """

    def __init__(
        self, work: Callable[[], T], loop: "asyncio.AbstractEventLoop", order: CallOrder | None
    ) -> None:
        from concurrent.futures import Future

        self.is_cancelled = False
        self.outcome: Future[T] = Future()
        self._work = work
        self._loop = loop
        self._order = order
        self._variables = contextvars.copy_context()
        self._pending: Future[Any] | None = None

    def begin(self, access: Access) -> None:
        """Have the work done, after the calls that it must wait for."""
        if self._order is None:
            self._submit()
        else:
            self._order.add(self._submit, access)

    def is_in(self, order: CallOrder | None) -> bool:
        """Return whether the call has a place in an order, and has not ended."""
        return order is self._order and not self.outcome.done()

    @contextlib.contextmanager
    def waiting_for_answer(self) -> Iterator[None]:
        """Keep the worker thread from holding up other calls, during a block that may wait for a person."""
        # Once one answer has been slow, the next ones are not waited for, or the delays would add up.
        is_prompt = self._order is None or not self._order.has_calls_set_aside
        delayed = timer.call_later(PROMPT_ANSWER_SECONDS if is_prompt else 0, self._note_slow_answer)
        try:
            with _pool.setting_aside():
                yield
        finally:
            timer.cancel(delayed)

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

    def cancel(self, *, may_drop: bool) -> None:
        """Cancel the awaitables that the work waits for, now or later. With `may_drop`, keep it from beginning."""
        self.is_cancelled = True
        if may_drop and self.outcome.cancel():
            self._leave_order()
        if self._pending is not None:
            self._pending.cancel()

    def _leave_order(self) -> None:
        if self._order is not None:
            self._order.remove(self._submit)

    def _note_slow_answer(self) -> None:
        if self._order is not None:
            self._order.set_aside(self._submit)

    def _submit(self) -> None:
        try:
            _pool.submit(self._do_work)
        except RuntimeError as error:
            if self.outcome.set_running_or_notify_cancel():
                self.outcome.set_exception(error)
            self._loop.call_soon_threadsafe(self._leave_order)  # The order's lock is held now.

    def _do_work(self) -> None:
        if not self.outcome.set_running_or_notify_cancel():
            return
        self._variables.run(current_call.set, self)
        try:
            result = self._variables.run(self._work)
        except BaseException as error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(result)
        finally:
            self._leave_order()
            del self._variables, self._work  # The variables refer back to this object.


current_call: ContextVar[AwaitedCall[Any] | None] = ContextVar("treehold_current_call", default=None)
"""The call that this code runs for: in a worker thread of `in_thread`, and in the handlers that it awaits."""


async def in_thread(
    work: Callable[[], T],
    order: CallOrder | None = None,
    access: Access = Access.CHANGE,
    *,
    is_cleanup: bool = False,
) -> T:
    """Run `work` in a worker thread, in its place in an `order` if one is given, and return its result.

    A thread cannot be stopped, so a cancellation waits for work that has begun. By then it has finished or rolled
    back. Work that has not begun is dropped, unless it `is_cleanup`.
    """
    import asyncio

    outer_call = current_call.get()
    if outer_call is not None and outer_call.is_in(order):
        order = None  # A callback has made this call, so the calls in the order are waiting for it.
    call = AwaitedCall(work, asyncio.get_running_loop(), order)
    future = asyncio.wrap_future(call.outcome)
    call.begin(access)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        call.cancel(may_drop=not is_cleanup)
        while not future.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        if not future.cancelled():
            future.exception()  # Otherwise asyncio would log that an error was never retrieved.
        raise


def run_awaitable(awaitable: Awaitable[object]) -> object:
    """Wait for an awaitable from synchronous code: on the caller's loop if there is one, or else on a new one."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    call = current_call.get()
    if call is not None:
        return call.run(awaitable)
    # This thread may be running a loop of its own, in which case it cannot start another.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, _as_coroutine(awaitable)).result()


async def _as_coroutine(awaitable: Awaitable[object]) -> object:
    return await awaitable
