"""Filling an empty checkout.

Nobody has the directory yet, so this needs no journal: a fill that was cut off is begun again.
"""

import os
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from stat import S_IMODE

from treehold._disk.ignore_rules import Coverage, IgnoreStatus
from treehold._disk.progress import ProgressMeter
from treehold._disk.seals import Seals
from treehold._disk.stat_cache import cached_entries, is_past_racy_window, partial_row
from treehold._errors import errors_at
from treehold._fs.capabilities import working_in
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.blobs import in_batches
from treehold._objects.entry import Entry, Kind
from treehold._objects.tree import TreeBuilder, Trees
from treehold._paths.names import ROOT, join, pack_names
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

    def fill(self, trees: TreeBuilder, tree: Entry, meter: ProgressMeter) -> Entry:
        """Write the tree, and return what the directory now holds."""
        self._write_tree(tree, meter)
        self._set_directory_modes()
        meter.finish()
        return trees.graft(tree, dict.fromkeys(self._left_out))

    def _write_tree(self, tree: Entry, meter: ProgressMeter) -> None:
        workers = ThreadPoolExecutor(_THREADS, "treehold-fill")
        try:
            jobs = [
                (workers.submit(self._write_files, directory, files), len(files))
                for directory, files in self._make_directories(tree)
            ]
            for job, file_count in jobs:
                job.result()
                meter.advance(file_count)
        finally:
            workers.shutdown(cancel_futures=True)

    def _set_directory_modes(self) -> None:
        """Give directories their own modes, children first. They were made writable so as to be filled."""
        for path, entry in reversed(self._directories.items()):
            if path == ROOT or entry.mode & OWNER_ALL != OWNER_ALL:
                self._filesystem.chmod(path, entry.mode)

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

    def _write_files(self, directory: str, files: dict[str, Entry]) -> None:
        """Write the files and links of one directory."""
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


def stat_cache_rows(
    filesystem: FileSystem, coverage: Coverage, trees: Trees, tree: Entry, cutoff_ns: int
) -> dict[str, StatCacheRow]:
    """Return the rows that spare the first scan of a directory that has just been filled with `tree`.

    Nobody may have written there since. `cutoff_ns` is the racy cutoff, which was read after the last write.
    """
    rows = {}
    seals = Seals(filesystem, coverage.layout)
    stack = [(ROOT, tree)]
    while stack:
        path, directory = stack.pop()
        entries = trees.read(directory.id).entries
        subdirectories = {name: entry for name, entry in entries.items() if entry.kind is Kind.DIRECTORY}
        stack += [(join(path, name), entry) for name, entry in subdirectories.items()]
        try:
            listing = filesystem.scan(path)
        except PermissionError:
            continue
        cacheable = {name: stat for name, stat in listing.items() if is_past_racy_window(stat, cutoff_ns)}
        row = partial_row(directory, cacheable)
        if cacheable.keys() == entries.keys() == listing.keys() and all(
            entry.exclusion is None and entry.mode == S_IMODE(listing[name].mode)
            for name, entry in entries.items()
        ):
            _complete_row(row, coverage, path, listing, subdirectories)
            seals.seal(path, row, listing, cutoff_ns)
        rows[path] = row
    return rows


def _complete_row(
    row: StatCacheRow,
    coverage: Coverage,
    path: str,
    listing: dict[str, Stat],
    subdirectories: dict[str, Entry],
) -> None:
    """Make a partial row the one that a walk would store, provided that every entry is covered."""
    inherited = coverage.inherited_rules(path)
    rules = coverage.rules_in(path)
    statuses = {
        name: coverage.status_in(rules, join(path, name), name in subdirectories)
        for name in coverage.possibly_ignored(rules, path, listing)
    }
    if not inherited.status.is_covered or not all(status.is_covered for status in statuses.values()):
        return
    if rules.repository is not None and IgnoreStatus.FORCED in statuses.values():
        row.index = rules.repository.index_stamp
    row.rules = inherited.digest
    row.gitignore = coverage.read_gitignore(path, listing.get(".gitignore"))
    row.subdirectories = pack_names(subdirectories)
    row.statuses = [int(statuses.get(name, IgnoreStatus.COVERED)) for name in subdirectories]
    row.subtrees = list(subdirectories.values())
