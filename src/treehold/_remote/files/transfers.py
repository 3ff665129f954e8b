"""Running requests in parallel, with only a few results in memory at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from treehold._tracing import in_context

T = TypeVar("T")
R = TypeVar("R")

SMALL_REQUEST_THREADS = 16


def in_parallel(
    function: Callable[[T], R], items: Iterable[T], threads: int = SMALL_REQUEST_THREADS
) -> Generator[R, None, None]:
    """Yield the result for each item, in order. Workers get no further ahead than twice their number."""
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="treehold-remote")
    try:
        for item in items:
            pending.append(pool.submit(in_context(function), item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
