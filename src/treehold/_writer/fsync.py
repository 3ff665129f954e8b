"""Making written files and directories durable."""

import contextvars
from collections.abc import Collection

from treehold._fs.errors import GONE_ERRNOS
from treehold._fs.protocol import FileSystem
from treehold._paths.names import ROOT
from treehold._posix import drive_cache

_MIN_THREADS = 8
_MAX_THREADS = 32
_MIN_PATHS_FOR_THREADS = 2 * _MIN_THREADS
_PATHS_PER_THREAD = 16


def sync_all(filesystem: FileSystem, paths: Collection[str]) -> None:
    """Sync files and directories. A path that no longer exists is skipped, unless it is the root.

    On macOS the drive's own cache is flushed once, after all of them.
    """
    with drive_cache.flush_once():
        _sync_each(filesystem, paths)


def _sync_each(filesystem: FileSystem, paths: Collection[str]) -> None:
    """Sync each path. Many are synced from several threads, because a disk commits all waiting syncs at once."""

    def sync_in_order(share: list[str]) -> None:
        for path in share:
            try:
                filesystem.sync(path)
            except OSError as error:
                if error.errno not in GONE_ERRNOS or path == ROOT:
                    raise

    ordered = sorted(paths)
    if len(ordered) < _MIN_PATHS_FOR_THREADS:
        sync_in_order(ordered)
        return

    from concurrent.futures import ThreadPoolExecutor

    thread_count = min(max(len(ordered) // _PATHS_PER_THREAD, _MIN_THREADS), _MAX_THREADS)
    shares = [ordered[start::thread_count] for start in range(thread_count)]
    with ThreadPoolExecutor(thread_count, thread_name_prefix="treehold-sync") as pool:
        futures = [pool.submit(contextvars.copy_context().run, sync_in_order, share) for share in shares]
        for future in futures:
            future.result()  # This raises the share's error.
