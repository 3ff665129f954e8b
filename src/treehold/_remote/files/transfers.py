"""Running requests in parallel, with only a few results in memory at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from treehold._errors import TreeholdError
from treehold._tracing import in_context

T = TypeVar("T")
R = TypeVar("R")

SMALL_REQUEST_THREADS = 16


def in_parallel(
    function: Callable[[T], R], items: Iterable[T], threads: int = SMALL_REQUEST_THREADS, *, lead: int = 2
) -> Generator[R, None, None]:
    """Yield the result for each item, in order. Workers get no further ahead than `lead` items each."""
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="treehold-remote")
    try:
        try:
            for item in items:
                pending.append(pool.submit(in_context(function), item))
                if len(pending) >= lead * threads:
                    if pending[0].exception() is not None:
                        break  # No later result may be yielded in its place.
                    yield pending.popleft().result()
        except TreeholdError:
            # The items may come from requests too. What had arrived before one failed is not wasted.
            yield from _results(pending)
            raise
        yield from _results(pending)
    finally:
        pool.shutdown(cancel_futures=True)


def _results(pending: deque[Future[R]]) -> Iterator[R]:
    while pending:
        yield pending.popleft().result()
