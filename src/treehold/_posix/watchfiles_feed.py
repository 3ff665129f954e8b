"""The change feed where there is no inotify. It can be late and can drop events, so it gives only hints."""

import threading

from treehold._fs.protocol import Notice, Notify
from treehold._paths.names import ROOT, beneath_host, collapse, parent

_STEP_MS = 10


class WatchfilesFeed:
    doubt: str | None = "only Linux's inotify promises to tell of every change"

    def __init__(self, host_root: str, notify: Notify) -> None:
        # `watchfiles.watch` would start watching only at its first iteration, and we must know when it has.
        from watchfiles._rust_notify import RustNotify

        self._root = host_root
        self._notify = notify
        self._watched: set[str] = set()
        self._closed = threading.Event()
        self._source = RustNotify([host_root], False, False, 0, True, True)
        self._reader = threading.Thread(target=self._read, name="treehold-hints", daemon=True)
        self._reader.start()

    def watch(self, directory: str) -> None:
        self._watched.add(directory)

    def unwatch(self, directory: str) -> None:
        self._watched.discard(directory)

    def flush(self) -> None:
        """There is nothing to wait for that would make a promise."""

    def close(self) -> None:
        self._closed.set()
        self._reader.join()

    def _read(self) -> None:
        with self._source:
            while not self._closed.is_set():
                try:
                    changes = self._source.watch(_STEP_MS, _STEP_MS, 0, self._closed)
                except (OSError, RuntimeError):
                    self._notify(ROOT, Notice.LOST)
                    self._closed.wait(1)
                    continue
                for _, host_path in () if isinstance(changes, str) else changes:
                    path = collapse(beneath_host(host_path, self._root) or "")
                    if path not in (None, ROOT) and path and parent(path) in self._watched:
                        self._notify(path, Notice.CHANGED)
