"""Scanning a draft's checkout for as long as a stream of its events is open. No feed tells of changes there."""

import contextlib
import threading
import time
from collections.abc import Callable

from treehold._context.tracked_tree import TrackedTree
from treehold._errors import TransactionEndedError, TreeholdError
from treehold._threads.pool import Pool
from treehold._threads.task import Task
from treehold._watch.subscription import Subscription

_MIN_PAUSE_SECONDS = 0.2
_PAUSE_PER_SCAN = 5
"""It pauses this many times as long as the last scan took, so that a large checkout does not occupy a core."""

_pool = Pool("treehold-checkout-poller", 2)


class CheckoutPoller:
    """Brings a checkout's changes into its draft's history, from which the stream reads them."""

    def __init__(self, draft: TrackedTree) -> None:
        self._draft = draft
        self._lock = threading.Lock()

    def scan(self) -> bool:
        """Scan now, and return False if the draft has ended. After any other failure, the next scan tries again."""
        with self._lock, contextlib.suppress(TreeholdError):
            try:
                self._draft.catch_up()
            except TransactionEndedError:
                return False
        return True

    def start(self, subscription: Subscription, close_batch: Callable[[Subscription], None]) -> None:
        """Scan until the stream ends. If the draft ends first, end the stream after a last batch."""

        def run() -> None:
            if subscription.has_ended:
                return
            began = time.monotonic()
            if self.scan():
                task.wake_after(max(_MIN_PAUSE_SECONDS, (time.monotonic() - began) * _PAUSE_PER_SCAN))
            else:
                close_batch(subscription)
                subscription.end()

        task = Task(_pool, run)
        task.wake()
