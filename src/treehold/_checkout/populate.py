"""Filling a new checkout. Nobody has the directory yet, so it needs no journal: one that was cut off is begun again."""

import os
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

from treehold._disk.progress import ProgressMeter
from treehold._disk.stat_cache import cached_entries, is_past_racy_window, partial_row
from treehold._errors import errors_at
from treehold._fs.capabilities import working_in
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.blobs import in_batches
from treehold._objects.entry import Entry, Kind
from treehold._objects.tree import TreeBuilder
from treehold._paths.names import ROOT, join
from treehold._posix.bulk_write import Cloner
from treehold._posix.filesystem import LocalFileSystem
from treehold._store.store import Store
from treehold._store.tables.stat_cache import StatCacheRow
from treehold._writer.inspector import Inspector
from treehold._writer.order import OWNER_ALL

_THREADS = 2


class Populator:
    def __init__(
        self, store: Store, parent: FileSystem, filesystem: LocalFileSystem, shared: Collection[str]
    ) -> None:
        self._store = store
        self._filesystem = filesystem
        self._shared = shared
        self._cloner = Cloner(parent, filesystem)
        self._directories: dict[str, Entry] = {}
        self._left_out: list[str] = []

    def fill(
        self, trees: TreeBuilder, tree: Entry, meter: ProgressMeter
    ) -> tuple[Entry, dict[str, StatCacheRow]]:
        """Returns what the directory holds, and the fingerprints that spare the first look from reading it all."""
        pool, written = ThreadPoolExecutor(_THREADS, "treehold-fill"), {}
        try:
            jobs = {
                path: pool.submit(self._write, path, files) for path, files in self._make_directories(tree)
            }
            for path, job in jobs.items():
                written[path] = job.result()
                meter.advance(len(written[path]))
        finally:
            pool.shutdown(cancel_futures=True)
        for path, entry in reversed(self._directories.items()):
            if path == ROOT or entry.mode & OWNER_ALL != OWNER_ALL:
                self._filesystem.chmod(path, entry.mode)
        meter.finish()
        settled = self._filesystem.settled_ns()
        rows = {
            path: partial_row(
                self._directories[path], {n: s for n, s in files.items() if is_past_racy_window(s, settled)}
            )
            for path, files in written.items()
        }
        return trees.graft(tree, dict.fromkeys(self._left_out)), rows

    def _make_directories(self, tree: Entry) -> Iterator[tuple[str, dict[str, Entry]]]:
        """Each, once it is there, with its files and links."""
        waiting = [(ROOT, tree)]
        while waiting:
            directory, entry = waiting.pop()
            self._directories[directory] = entry
            if directory != ROOT:
                with errors_at(directory):
                    self._filesystem.mkdir(directory, entry.mode | OWNER_ALL)
            files = {}
            for name, child in self._store.trees.read(entry.id).entries.items():
                if not child.id or (self._shared and join(directory, name) in self._shared):
                    self._left_out.append(join(directory, name))
                elif child.is_directory:
                    waiting.append((join(directory, name), child))
                else:
                    files[name] = child
            yield directory, files

    def _write(self, directory: str, files: dict[str, Entry]) -> dict[str, Stat]:
        filesystem, objects = self._filesystem, self._store.objects
        with working_in(filesystem, directory):
            for batch in in_batches(self._not_cloned(directory, files), lambda file: file[1].size):
                contents = objects.read_small({entry.id for _, entry in batch})
                for path, entry in batch:
                    with errors_at(path):
                        chunks = [contents[entry.id]] if entry.id in contents else objects.chunks(entry.id)
                        if entry.kind is Kind.SYMLINK:
                            filesystem.symlink(path, os.fsdecode(b"".join(chunks)))
                        else:
                            filesystem.create(path, chunks, entry.mode)
            return {name: filesystem.stat(join(directory, name)) for name in files}

    def _not_cloned(self, directory: str, files: dict[str, Entry]) -> Iterator[tuple[str, Entry]]:
        store, known = self._store, {}
        if self._cloner.may_work(directory):
            known = cached_entries(store.trees, store.stat_cache.get(directory))
        for name, entry in files.items():
            path = join(directory, name)
            if not (entry.kind is Kind.FILE and entry.size and self._clone(path, entry, known.get(name))):
                yield path, entry

    def _clone(self, path: str, entry: Entry, known: tuple[Stat, Entry] | None) -> bool:
        """The parent's file may have changed. Unless its fingerprint vouches for it, the clone is read."""
        if (found := self._cloner.clone(path)) is None:
            return False
        is_vouched = known is not None and known[0] == found and known[1].id == entry.id
        if not (is_vouched or Inspector(self._filesystem, self._store.trees).holds(path, entry)):
            self._filesystem.remove(path)
            return False
        self._filesystem.chmod(path, entry.mode)
        return True
