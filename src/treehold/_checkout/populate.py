"""Filling an empty checkout.

Nobody has the directory yet, so this needs no journal: a fill that was cut off is begun again.
"""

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
    """Writes one tree into one empty directory, cloning the parent's files where the disk can.

    The calling thread makes the directories, and worker threads write the files of each.
    """

    def __init__(
        self,
        store: Store,
        parent_filesystem: FileSystem,
        filesystem: LocalFileSystem,
        withheld: Collection[str],
    ) -> None:
        """Prepare to fill `filesystem`, leaving out the paths of `withheld`."""
        self._store = store
        self._filesystem = filesystem
        self._withheld = withheld
        self._cloner = Cloner(parent_filesystem, filesystem)
        self._directories: dict[str, Entry] = {}
        """The directories made so far, each after its parent."""
        self._left_out: list[str] = []

    def fill(
        self, trees: TreeBuilder, tree: Entry, meter: ProgressMeter
    ) -> tuple[Entry, dict[str, StatCacheRow]]:
        """Write the tree.

        Returns:
            What the directory now holds, and the stat-cache rows that spare the first scan from reading it all.
        """
        stats_by_directory = self._write_tree(tree, meter)
        self._set_directory_modes()
        meter.finish()
        rows = self._stat_cache_rows(stats_by_directory)
        return trees.graft(tree, dict.fromkeys(self._left_out)), rows

    def _write_tree(self, tree: Entry, meter: ProgressMeter) -> dict[str, dict[str, Stat]]:
        """Write every entry, and return the stats of the files and links, by directory and name."""
        stats_by_directory = {}
        workers = ThreadPoolExecutor(_THREADS, "treehold-fill")
        try:
            jobs = {
                directory: workers.submit(self._write_files, directory, files)
                for directory, files in self._make_directories(tree)
            }
            for directory, job in jobs.items():
                stats = job.result()
                stats_by_directory[directory] = stats
                meter.advance(len(stats))
        finally:
            workers.shutdown(cancel_futures=True)
        return stats_by_directory

    def _set_directory_modes(self) -> None:
        """Give directories their own modes, children first. They were made writable so as to be filled."""
        for path, entry in reversed(self._directories.items()):
            if path == ROOT or entry.mode & OWNER_ALL != OWNER_ALL:
                self._filesystem.chmod(path, entry.mode)

    def _stat_cache_rows(self, stats_by_directory: dict[str, dict[str, Stat]]) -> dict[str, StatCacheRow]:
        """Return a row for each directory, without the files that are racily clean."""
        cutoff_ns = self._filesystem.settled_ns()
        rows = {}
        for directory, stats in stats_by_directory.items():
            cacheable = {name: stat for name, stat in stats.items() if is_past_racy_window(stat, cutoff_ns)}
            rows[directory] = partial_row(self._directories[directory], cacheable)
        return rows

    def _make_directories(self, tree: Entry) -> Iterator[tuple[str, dict[str, Entry]]]:
        """Make each directory, and then yield its path and its files and links."""
        pending = [(ROOT, tree)]
        while pending:
            directory, entry = pending.pop()
            self._directories[directory] = entry
            if directory != ROOT:
                with errors_at(directory):
                    self._filesystem.mkdir(directory, entry.mode | OWNER_ALL)
            files = {}
            for name, child in self._store.trees.read(entry.id).entries.items():
                # An entry with no id was never saved. A path is built only if needed, as this runs per entry.
                if not child.id or (self._withheld and join(directory, name) in self._withheld):
                    self._left_out.append(join(directory, name))
                elif child.is_directory:
                    pending.append((join(directory, name), child))
                else:
                    files[name] = child
            yield directory, files

    def _write_files(self, directory: str, files: dict[str, Entry]) -> dict[str, Stat]:
        """Write the files and links of one directory, and return their stats by name."""
        filesystem = self._filesystem
        objects = self._store.objects
        with working_in(filesystem, directory):
            uncloned = self._clone_or_yield(directory, files)
            for batch in in_batches(uncloned, lambda path_and_entry: path_and_entry[1].size):
                contents = objects.read_small({entry.id for _, entry in batch})
                for path, entry in batch:
                    with errors_at(path):
                        chunks = [contents[entry.id]] if entry.id in contents else objects.chunks(entry.id)
                        if entry.kind is Kind.SYMLINK:
                            filesystem.symlink(path, os.fsdecode(b"".join(chunks)))
                        else:
                            filesystem.create(path, chunks, entry.mode)
            return {name: filesystem.stat(join(directory, name)) for name in files}

    def _clone_or_yield(self, directory: str, files: dict[str, Entry]) -> Iterator[tuple[str, Entry]]:
        """Clone what can be cloned, and yield the rest, which has to be written from the store."""
        cached = {}
        if self._cloner.may_work(directory):
            cached = cached_entries(self._store.trees, self._store.stat_cache.get(directory))
        for name, entry in files.items():
            path = join(directory, name)
            is_cloned = entry.kind is Kind.FILE and entry.size and self._clone(path, entry, cached.get(name))
            if not is_cloned:
                yield path, entry

    def _clone(self, path: str, entry: Entry, cached: tuple[Stat, Entry] | None) -> bool:
        """Clone the parent's file, and return whether that gave the content of `entry`.

        The parent's file may have changed since the draft began. Unless its stat-cache entry (`cached`)
        shows that it has not, the clone is read to make sure.
        """
        source_stat = self._cloner.clone(path)
        if source_stat is None:
            return False
        is_unchanged = False
        if cached is not None:
            cached_stat, cached_entry = cached
            is_unchanged = cached_stat == source_stat and cached_entry.id == entry.id
        if not is_unchanged and not Inspector(self._filesystem, self._store.trees).matches(path, entry):
            self._filesystem.remove(path)
            return False
        self._filesystem.chmod(path, entry.mode)
        return True
