"""The change feed for systems without inotify, built on the watchfiles library."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future

import watchfiles

from treehold._fs.protocol import Notice, Notify
from treehold._paths.names import ROOT, beneath_host, collapse, parent

_DEBOUNCE_MS = 10
_STEP_MS = 10
_NO_TIMEOUT = 0
_RETRY_SECONDS = 1
_THREAD_NAME = "treehold-hints"

# watchfiles logs every change. If the program's log is a file in the tree, each line would cause another.
logging.getLogger("watchfiles.main").addFilter(lambda _: threading.current_thread().name != _THREAD_NAME)


class _StopEvent:
    """The event that ends `watchfiles.watch`, which also tells when that has begun.

    `watch` has no signal for its start. But it polls this event as it waits for changes, so by then it is watching.
    """

    def __init__(self, closed: threading.Event, on_start: Callable[[], None]) -> None:
        self._closed = closed
        self._on_start = on_start
        self._has_started = False

    def is_set(self) -> bool:
        """Return whether the feed has been closed. The first call also calls `on_start`."""
        if not self._has_started:
            self._has_started = True
            self._on_start()
        return self._closed.is_set()


class WatchfilesFeed:
    """A feed that can be late and can drop events, so that its notices are only hints.

    It receives events for the whole tree, and passes on those for the entries of watched directories.
    """

    doubt: str | None = "only Linux's inotify promises to tell of every change"

    def __init__(self, host_root: str, notify: Notify) -> None:
        """Start watching, and return once changes are being received. Raise `OSError` if that cannot be done."""
        self._host_root = host_root
        self._notify = notify
        self._watched: set[str] = set()
        self._closed = threading.Event()
        self._started: Future[None] = Future()
        self._reader = threading.Thread(target=self._read_until_closed, name=_THREAD_NAME, daemon=True)
        self._reader.start()
        try:
            self._started.result()
        except BaseException:
            self._closed.set()
            raise

    def watch(self, directory: str) -> None:
        """Start reporting changes to the entries of one directory."""
        self._watched.add(directory)

    def unwatch(self, directory: str) -> None:
        """Stop reporting changes to the entries of one directory."""
        self._watched.discard(directory)

    def flush(self) -> None:
        """Do nothing, because no amount of waiting would guarantee that every event has arrived."""

    def close(self) -> None:
        """Stop watching, and wait for the reading thread to end."""
        self._closed.set()
        self._reader.join()

    def _read_until_closed(self) -> None:
        while not self._closed.is_set():
            try:
                self._read()
            except Exception as error:
                if not self._started.done():
                    self._started.set_exception(error if isinstance(error, OSError) else OSError(str(error)))
                    return
                self._closed.wait(_RETRY_SECONDS)

    def _read(self) -> None:
        """Watch the tree until the feed is closed or the library fails."""
        batches = watchfiles.watch(
            self._host_root,
            watch_filter=None,
            debounce=_DEBOUNCE_MS,
            step=_STEP_MS,
            stop_event=_StopEvent(self._closed, self._on_start),
            rust_timeout=_NO_TIMEOUT,
            debug=False,
            force_polling=False,
            ignore_permission_denied=True,
        )
        for changes in batches:
            for _, host_path in changes:
                self._report(host_path)

    def _on_start(self) -> None:
        if self._started.done():
            self._notify(ROOT, Notice.LOST)  # This is a fresh start after a failure.
        else:
            self._started.set_result(None)

    def _report(self, host_path: str) -> None:
        """Give notice of a change, if it is to an entry of a watched directory."""
        path = collapse(beneath_host(host_path, self._host_root) or "")
        if path is not None and path != ROOT and parent(path) in self._watched:
            self._notify(path, Notice.CHANGED)
