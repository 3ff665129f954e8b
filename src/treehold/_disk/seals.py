"""Proving that a directory is as its stat-cache row says, without listing it.

Making, removing or renaming an entry moves the ctime of its directory. So while a directory keeps its own `stat`, it
keeps its names, and it is enough to `stat` the names in the row. The row's *seal* is a hash of all these `stat`s,
which a worker process can check too. These rules keep a seal from hiding a change:

- A directory can be racily clean, as a file can. Such a directory is not sealed.
- Its own `stat` and its names are read through one descriptor, in that order, so they belong together.
- Not every filesystem keeps the times of directories. Where that is not known, the names are listed and compared.
- A seal only ever says "unchanged". After any difference or error, the walk lists the directory as usual.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping

from msgspec.structs import astuple

from treehold._disk.stat_cache import hard_linked_names, is_past_racy_window, packed_names_of
from treehold._fs.capabilities import backend_at
from treehold._fs.protocol import FileSystem, Stat
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT
from treehold._posix.filesystem import (
    LocalFileSystem,
    device_with_directory_times,
    directory_descriptor,
    open_directory,
)
from treehold._posix.seal_worker import compute_seal, is_seal_intact, stat_fields
from treehold._store.tables.stat_cache import StatCacheRow

_LISTING_BYTES_PER_WORKER = 500_000
"""A worker is worth starting for about 10,000 entries, which take this much of the rows' listings."""


class Seals:
    """Makes and checks the seals of the directories of one tree."""

    def __init__(self, filesystem: FileSystem, layout: Layout) -> None:
        self._filesystem = filesystem
        self._layout = layout
        self._trusted_devices: dict[LocalFileSystem, int | None] = {}
        self._worker_backend: LocalFileSystem | None = None
        self._found_intact: set[str] = set()
        """The paths in `_worker_backend` that the workers have answered for so far."""
        self._checked_here: set[str] = set()
        """Those that the walk reached first."""

    def seal(self, path: str, row: StatCacheRow, listing: Mapping[str, Stat], cutoff_ns: int) -> None:
        """Give a directory's row a new seal, if it can have one.

        Args:
            path: The directory.
            row: Its row, which is changed in place.
            listing: What the row holds. Every `stat` in it must be cacheable.
            cutoff_ns: A racy cutoff that was read before this call.
        """
        backend, inner_path = self._locate(path)
        if backend is not None:
            with contextlib.suppress(OSError), open_directory(backend, inner_path) as fd:
                own_fields = stat_fields(os.fstat(fd))
                if is_past_racy_window(Stat(*own_fields), cutoff_ns) and os.listdir(fd) == list(listing):
                    row.seal = compute_seal(own_fields, list(map(astuple, listing.values())))
                    row.may_have_hard_links = bool(hard_linked_names(listing))

    def is_intact(self, path: str, row: StatCacheRow) -> bool:
        """Return whether a directory's seal proves that a scan would give the listing in its row."""
        if not row.seal:
            return False
        backend, inner_path = self._locate(path)
        if backend is None:
            return False
        if backend is self._worker_backend:
            if inner_path in self._found_intact:
                return True
            self._checked_here.add(inner_path)
        try:
            fd = directory_descriptor(backend, inner_path)
            try:
                return is_seal_intact(fd, packed_names_of(row), row.seal, self._trusted_device(backend))
            finally:
                os.close(fd)
        except (OSError, ValueError):
            return False

    @contextlib.contextmanager
    def checking_ahead(self, top: str, rows: Mapping[str, StatCacheRow]) -> Iterator[None]:
        """Have other cores check the rows in the mount of `top` during a `with` block, if there are enough."""
        backend, _ = backend_at(self._filesystem, top)
        sealed_bytes = sum(len(row.listing) for row in rows.values() if row.seal)
        if type(backend) is not LocalFileSystem or sealed_bytes < _LISTING_BYTES_PER_WORKER:
            yield
            return
        from treehold._posix.seal_pool import checking_in_workers

        with contextlib.ExitStack() as workers:
            with contextlib.suppress(OSError):  # The walk reports a root that cannot be opened.
                root_fd = workers.enter_context(open_directory(backend, ROOT))
                device = self._trusted_device(backend)
                max_workers = sealed_bytes // _LISTING_BYTES_PER_WORKER
                directories = self._sealed_directories(backend, rows)
                self._checked_here = set()
                self._found_intact = workers.enter_context(
                    checking_in_workers(root_fd, device, directories, self._checked_here, max_workers)
                )
                self._worker_backend = backend
            try:
                yield
            finally:
                self._worker_backend = None

    def _sealed_directories(
        self, backend: LocalFileSystem, rows: Mapping[str, StatCacheRow]
    ) -> Iterator[tuple[str, bytes, bytes]]:
        """Yield the path, the packed names and the seal of each sealed directory of a backend, in the walk's order."""
        for path in sorted(rows, key=_walk_order):
            row = rows[path]
            its_backend, inner_path = self._locate(path)
            if row.seal and its_backend is backend:
                yield inner_path, packed_names_of(row), row.seal

    def _locate(self, path: str) -> tuple[LocalFileSystem | None, str]:
        """Return the backend of a directory, or None if it has to be scanned through that, and the path in it."""
        backend, inner_path = backend_at(self._filesystem, path)
        # A subclass may show something other than what is on the disk, and a mount adds a name to a listing.
        if type(backend) is not LocalFileSystem or self._layout.mount_ancestors.get(path):
            return None, inner_path
        return backend, inner_path

    def _trusted_device(self, backend: LocalFileSystem) -> int | None:
        if backend not in self._trusted_devices:
            self._trusted_devices[backend] = device_with_directory_times(backend)
        return self._trusted_devices[backend]


def _walk_order(path: str) -> str:
    """Return a key that sorts each directory just before all that is beneath it."""
    return "" if path == ROOT else path.replace("/", "\0")
