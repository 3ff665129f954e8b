"""Cloning into an empty directory, by writing each file as it is downloaded.

This is only a quicker way to stage a batch. The writer still journals it, renames it into place, and rolls it back.
"""

import itertools
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from treehold._context.context import Context
from treehold._disk.disk_cache import race_error
from treehold._disk.progress import ProgressMeter
from treehold._disk.stat_cache import is_past_racy_window, partial_row
from treehold._errors import errors_at
from treehold._fs.protocol import Stat
from treehold._objects.entry import Delta, Entry, Kind
from treehold._paths.names import ROOT, join
from treehold._plan.plan import Plan
from treehold._posix.bulk_write import sync_on_exit
from treehold._posix.filesystem import LocalFileSystem, create_in, open_directory
from treehold._remote.fetch import Fetcher
from treehold._store.tables.journal import Action, Batch, Op
from treehold._store.tables.stat_cache import StatCacheRow
from treehold._writer.order import OWNER_ALL, is_read_only
from treehold._writer.stage import check_spelling


def can_fill(context: Context, found: Entry) -> bool:
    """Return whether the workspace is an empty, writable directory in which no rule needs to see each path."""
    is_unrestricted = context.authorizer.policy.allows_everything and not context.actor.quota.limits
    is_empty = not is_read_only(found.mode) and not context.store.trees.read(found.id).entries
    return type(context.filesystem) is LocalFileSystem and is_unrestricted and is_empty


class _Directory(NamedTuple):
    """A directory that is being filled."""

    path: str
    temporary: str
    """Its path until the batch is applied."""
    entry: Entry
    stats: dict[str, Stat]
    """Those of the files that have been written, by name."""


class _File(NamedTuple):
    """A file or a link to write."""

    directory: _Directory
    name: str
    temporary_name: str
    entry: Entry


class FirstFill:
    """One attempt. The write lock must be held.

    Attributes:
        plan: Creates each entry at the top of the tree, whole.
    """

    def __init__(self, context: Context, fetcher: Fetcher, tree: Entry) -> None:
        """Plan to write a tree whose listings are in the store."""
        self._context = context
        assert isinstance(context.filesystem, LocalFileSystem)
        self._filesystem = context.filesystem
        self._fetcher = fetcher
        self.plan = Plan(context.snapshotter.new_disk_cache(), stage=self._stage)
        self._directories: list[_Directory] = []
        self._unwritten: dict[bytes, list[_File]] = {}

        trees = self.plan.source.trees
        omitted: dict[str, Entry | None] = {}
        kept_aside = {}
        pending = [(ROOT, tree)]
        while pending:
            directory, listed = pending.pop()
            for name, entry in trees.read(listed.id).entries.items():
                if not entry.id:
                    omitted[join(directory, name)] = None
                elif entry.kind is Kind.DIRECTORY:
                    pending.append((join(directory, name), entry))
                    if is_read_only(entry.mode):
                        self.plan.deltas.append(Delta(join(directory, name), None, entry.shallow()))
                elif entry.exclusion is not None:
                    kept_aside[join(directory, name)] = entry.with_exclusion(None)
        # An action's entry says only what is on the disk. History's says also what is ignored.
        known = self._tree = trees.graft(tree, omitted)
        for name, entry in trees.read(trees.graft(known, kept_aside).id).entries.items():
            if self.plan.source.entry(name) is not None:
                raise race_error(name)
            self.plan.actions.append(Action(Op.CREATE, name, after=entry))
            self.plan.deltas.append(Delta(name, None, trees.child(known, name)))

    def stat_cache_rows(self) -> dict[str, StatCacheRow]:
        """Return the rows that spare the next scan from reading the files again."""
        cutoff_ns = self._filesystem.settled_ns()
        rows = {}
        for path, _, entry, stats in self._directories:
            settled = {name: stat for name, stat in stats.items() if is_past_racy_window(stat, cutoff_ns)}
            rows[path] = partial_row(entry, settled)
        return rows

    def _stage(self, batch: Batch) -> None:
        # The rename that puts a file at the top in place changes its ctime, so the root gets no row.
        root = _Directory(ROOT, ROOT, self._tree, {})
        with sync_on_exit(self._filesystem.host_roots[0]):
            for action in batch.actions:
                assert action.after is not None
                self._make_directories(_File(root, action.path, action.temporary, action.after))
            meter = ProgressMeter(self._context.resources.progress, "downloading", len(self._unwritten))
            self._fetcher.fetch(list(self._unwritten), meter, self._write_contents)
            for id in list(self._unwritten):  # The store had these already.
                for file in self._unwritten[id]:
                    self._write_files([(file, self._context.store.objects.chunks(id))])
            meter.finish()

    def _make_directories(self, top: _File) -> None:
        """Make the directories of one action, and note its files."""
        pending = [top]
        while pending:
            item = pending.pop()
            above, name, temporary_name, entry = item
            if entry.kind is not Kind.DIRECTORY:
                self._unwritten.setdefault(entry.id, []).append(item)
                continue
            directory = _Directory(join(above.path, name), join(above.temporary, temporary_name), entry, {})
            with errors_at(directory.path):
                self._filesystem.mkdir(directory.temporary, entry.mode | OWNER_ALL)
                check_spelling(self._filesystem, directory.temporary)
            self._directories.append(directory)
            children = self.plan.source.trees.read(entry.id).entries
            pending += [_File(directory, inner, inner, child) for inner, child in children.items()]

    def _write_contents(self, contents: Mapping[bytes, Iterable[bytes]]) -> None:
        self._write_files(
            [(file, pieces) for id, pieces in contents.items() for file in self._unwritten.pop(id)]
        )

    def _write_files(self, files: list[tuple[_File, Iterable[bytes]]]) -> None:
        """Write files and links, given their contents. Neighbours mostly share a directory, which is opened once."""
        for temporary, group in itertools.groupby(files, lambda item: item[0].directory.temporary):
            with open_directory(self._filesystem, temporary) as directory_fd:
                for (directory, name, temporary_name, entry), pieces in group:
                    with errors_at(join(directory.path, name)):
                        if entry.kind is Kind.SYMLINK:
                            self._filesystem.symlink(
                                join(temporary, temporary_name), os.fsdecode(b"".join(pieces))
                            )
                        else:
                            directory.stats[name] = create_in(
                                directory_fd, temporary_name, pieces, entry.mode
                            )
                        if not temporary_name.isascii():
                            check_spelling(self._filesystem, join(temporary, temporary_name))
