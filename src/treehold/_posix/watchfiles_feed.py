"""The change feed for systems without inotify, built on the watchfiles library."""

import threading

from treehold._fs.protocol import Notice, Notify
from treehold._paths.names import ROOT, beneath_host, collapse, parent

_DEBOUNCE_MS = 10
_STEP_MS = 10
_NO_TIMEOUT = 0
_RETRY_SECONDS = 1


class WatchfilesFeed:
    """A feed that can be late and can drop events, so that its notices are only hints.

    It receives events for the whole tree, and passes on those for the entries of watched directories.
    """

    doubt: str | None = "only Linux's inotify promises to tell of every change"

    def __init__(self, host_root: str, notify: Notify) -> None:
        # `watchfiles.watch` would start watching only at its first iteration, and we must know when it has.
        from watchfiles._rust_notify import RustNotify

        self._host_root = host_root
        self._notify = notify
        self._watched: set[str] = set()
        self._closed = threading.Event()
        self._source = RustNotify(
            [host_root],
            debug=False,
            force_polling=False,
            poll_delay_ms=0,
            recursive=True,
            ignore_permission_denied=True,
        )
        self._reader = threading.Thread(target=self._read_until_closed, name="treehold-hints", daemon=True)
        self._reader.start()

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
        with self._source:
            while not self._closed.is_set():
                try:
                    changes = self._source.watch(_DEBOUNCE_MS, _STEP_MS, _NO_TIMEOUT, self._closed)
                except (OSError, RuntimeError):
                    self._notify(ROOT, Notice.LOST)
                    self._closed.wait(_RETRY_SECONDS)
                    continue
                if isinstance(changes, str):  # It says why the wait ended without changes.
                    continue
                for _, host_path in changes:
                    self._report(host_path)

    def _report(self, host_path: str) -> None:
        """Give notice of a change, if it is to an entry of a watched directory."""
        path = collapse(beneath_host(host_path, self._host_root) or "")
        if path is not None and path != ROOT and parent(path) in self._watched:
            self._notify(path, Notice.CHANGED)
