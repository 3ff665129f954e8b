"""The change feed for systems without inotify, built on the watchfiles library.

Each call of `watchfiles.watch` takes two threads, so the feeds of a process share a few calls. A call's roots are
fixed. To add one, a new call is started, and the old one ends only after that, so that no change falls between them.
"""

import logging
import os
import threading
from concurrent.futures import Future

import watchfiles

from treehold._fs.protocol import Notice, Notify
from treehold._paths.names import ROOT, beneath_host, collapse, parent

_DEBOUNCE_MS = 10
_STEP_MS = 10
_STEPS_TO_DELIVER = 3
"""Within this many steps, `watch` yields a change that it has received. Stopping it sooner would drop that."""
_NO_TIMEOUT = 0
_RETRY_SECONDS = 1
_MAX_GROUPS = 2
_THREAD_NAME = "treehold-hints"

# watchfiles logs every change. If the program's log is a file in the tree, each line would cause another.
logging.getLogger("watchfiles.main").addFilter(lambda _: threading.current_thread().name != _THREAD_NAME)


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
        self._group = min(_groups, key=lambda group: len(group.feeds))
        self._group.add(self)

    def watch(self, directory: str) -> None:
        """Start reporting changes to the entries of one directory."""
        self._watched.add(directory)

    def unwatch(self, directory: str) -> None:
        """Stop reporting changes to the entries of one directory."""
        self._watched.discard(directory)

    def flush(self) -> None:
        """Do nothing, because no amount of waiting would guarantee that every event has arrived."""

    def close(self) -> None:
        """Stop watching. The last feed of a group also waits for its thread to end."""
        self._group.remove(self)

    def _report(self, host_path: str) -> None:
        """Give notice of a change, if it is to an entry of a watched directory."""
        path = collapse(beneath_host(host_path, self._host_root) or "")
        if path is not None and path != ROOT and parent(path) in self._watched:
            self._notify(path, Notice.CHANGED)


class _Group:
    """Feeds that share a reader. The root of a feed that has closed stays watched until the next one is added.

    Attributes:
        feeds: It is replaced and never changed, so that readers need no lock.
    """

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self.feeds: tuple[WatchfilesFeed, ...] = ()
        self._lock = threading.Lock()
        self._reader: _Reader | None = None

    def add(self, feed: WatchfilesFeed) -> None:
        with self._lock:
            earlier_feeds = self.feeds
            self.feeds = (*earlier_feeds, feed)
            old_reader = self._reader
            try:
                self._reader = _Reader(self, feed._host_root)
            except BaseException:
                self.feeds = earlier_feeds
                raise
            if old_reader is not None:
                old_reader.stop(after_steps=_STEPS_TO_DELIVER)

    def remove(self, feed: WatchfilesFeed) -> None:
        with self._lock:
            self.feeds = tuple(other for other in self.feeds if other is not feed)
            if not self.feeds and self._reader is not None:
                self._reader.stop(after_steps=0)
                self._reader = None


class _Reader:
    """A thread that watches the roots of a group.

    It is also the `stop_event` of `watchfiles.watch`. That has no signal for its start, but it polls the event at
    each step, and by the first it is watching.
    """

    def __init__(self, group: _Group, new_root: str) -> None:
        """Return once changes are being received. The other roots may have gone, but the new one must exist."""
        self._group = group
        self._new_root = new_root
        self._started: Future[None] = Future()
        self._is_watching = False
        self._stopping = threading.Event()
        self._steps_left = 0
        self._thread = threading.Thread(target=self._read_until_stopped, name=_THREAD_NAME, daemon=True)
        self._thread.start()
        try:
            self._started.result()
        except BaseException:
            self._stopping.set()
            raise

    def stop(self, *, after_steps: int) -> None:
        self._steps_left = after_steps
        self._stopping.set()
        self._thread.join()

    def is_set(self) -> bool:
        """Return whether `watch` should end."""
        if not self._is_watching:
            self._is_watching = True
            self._on_start()
        if self._stopping.is_set():
            self._steps_left -= 1
        return self._steps_left < 0

    def _read_until_stopped(self) -> None:
        while True:
            try:
                self._read()
            except Exception as error:
                if not self._started.done():
                    self._started.set_exception(error if isinstance(error, OSError) else OSError(str(error)))
                    return
            if self._stopping.wait(_RETRY_SECONDS):
                return

    def _read(self) -> None:
        """Watch the roots until this reader is stopped or the library fails."""
        roots = {feed._host_root for feed in self._group.feeds if os.path.isdir(feed._host_root)}
        if not self._started.done():
            roots.add(self._new_root)
        self._is_watching = False
        batches = watchfiles.watch(
            *roots,
            watch_filter=None,
            debounce=_DEBOUNCE_MS,
            step=_STEP_MS,
            stop_event=self,
            rust_timeout=_NO_TIMEOUT,
            debug=False,
            force_polling=False,
            ignore_permission_denied=True,
        )
        for changes in batches:
            for feed in self._group.feeds:
                for _, host_path in changes:
                    if host_path.startswith(feed._host_root):
                        feed._report(host_path)

    def _on_start(self) -> None:
        if not self._started.done():
            self._started.set_result(None)
            return
        for feed in self._group.feeds:  # This is a fresh start after a failure.
            feed._notify(ROOT, Notice.LOST)


_groups = [_Group() for _ in range(_MAX_GROUPS)]
