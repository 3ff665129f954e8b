"""Making written files and directories durable."""

from collections.abc import Collection

from treehold._fs.errors import GONE_ERRNOS
from treehold._fs.protocol import FileSystem
from treehold._paths.names import ROOT

_SYNC_THREADS = 8


def sync_all(filesystem: FileSystem, paths: Collection[str]) -> None:
    """Sync what is there of `paths`. A disk commits many waiting syncs at once, so they wait together."""

    def sync(path: str) -> None:
        try:
            filesystem.sync(path)
        except OSError as error:
            if error.errno not in GONE_ERRNOS or path == ROOT:
                raise

    if len(paths) < 2 * _SYNC_THREADS:
        for path in sorted(paths):
            sync(path)
        return
    from concurrent.futures import ThreadPoolExecutor

    ordered = sorted(paths)
    with ThreadPoolExecutor(_SYNC_THREADS, "treehold-sync") as pool:
        shares = [ordered[start::_SYNC_THREADS] for start in range(_SYNC_THREADS)]
        list(pool.map(lambda share: list(map(sync, share)), shares))
