"""One thread that waits for input on the descriptors of every workspace. It exists while there are any."""

import os
import selectors
import socket
import sys
import threading
import time
from collections.abc import Callable

_GATHER_SECONDS = 0.002
"""The pause after each round of input, so that a burst is read in batches."""


class _Poller:
    """A selector, and the thread that calls back for its descriptors."""

    def __init__(self) -> None:
        self.callback_count = 0
        self._calling_back = threading.Lock()
        self._stop_sender, self._stop_receiver = socket.socketpair()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._stop_receiver, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._run, name="treehold-poller", daemon=True)
        self._thread.start()

    def add(self, fd: int, callback: Callable[[], None]) -> None:
        with self._calling_back:
            self._selector.register(fd, selectors.EVENT_READ, callback)
            self.callback_count += 1

    def remove(self, fd: int) -> None:
        with self._calling_back:
            self._selector.unregister(fd)
            self.callback_count -= 1

    def stop(self) -> None:
        self._stop_sender.send(b".")
        self._thread.join()
        self.close_descriptors()

    def close_descriptors(self) -> None:
        self._stop_sender.close()
        self._stop_receiver.close()
        self._selector.close()

    def _run(self) -> None:
        while True:
            ready = self._selector.select()
            with self._calling_back:
                for key, _ in ready:
                    if key.fileobj is self._stop_receiver:
                        return
                    if self._selector.get_map().get(key.fd) is key:  # It may have been removed meanwhile.
                        _call_back(key.data)
            time.sleep(_GATHER_SECONDS)


def _call_back(callback: Callable[[], None]) -> None:
    try:
        callback()
    except Exception:
        sys.excepthook(*sys.exc_info())  # The other descriptors must still be served.


_lock = threading.Lock()
_poller: _Poller | None = None


def start_polling(fd: int, callback: Callable[[], None]) -> None:
    """Call a function in the poller's thread whenever a descriptor has input. It must read that, and never wait."""
    global _poller
    with _lock:
        if _poller is None:
            _poller = _Poller()
        _poller.add(fd, callback)


def stop_polling(fd: int) -> None:
    """Make no more calls for a descriptor, and wait for the one that is under way. It may then be closed."""
    global _poller
    with _lock:
        assert _poller is not None
        _poller.remove(fd)
        if not _poller.callback_count:
            _poller.stop()
            _poller = None


def _forget_in_child() -> None:
    """Drop the poller in a forked child. Its selector is still the parent's, and must only be closed."""
    global _lock, _poller
    _lock = threading.Lock()
    if _poller is not None:
        _poller.close_descriptors()
        _poller = None


os.register_at_fork(after_in_child=_forget_in_child)
