"""Scanning a draft's checkout for as long as a stream of its events is open. No feed tells of changes there."""

import contextlib
import threading
import time
from collections.abc import Callable

from treehold._context.tracked_tree import TrackedTree
from treehold._errors import TransactionEndedError, TreeholdError
from treehold._watch.subscription import Subscription

_MIN_PAUSE_SECONDS = 0.2
_PAUSE_PER_SCAN = 5
"""It pauses this many times as long as the last scan took, so that a large checkout does not occupy a core."""


class CheckoutPoller:
    """A thread that brings a checkout's changes into its draft's history, from which the stream reads them."""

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
            while not subscription.has_ended:
                began = time.monotonic()
                if not self.scan():
                    close_batch(subscription)
                    subscription.end()
                time.sleep(max(_MIN_PAUSE_SECONDS, (time.monotonic() - began) * _PAUSE_PER_SCAN))

        threading.Thread(target=run, name="treehold-checkout-poller", daemon=True).start()
