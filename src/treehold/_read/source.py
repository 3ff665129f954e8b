"""What reads and searches need from a workspace or a draft."""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from treehold._context.context import Context
from treehold._disk.ignore_rules import Coverage
from treehold._fs.protocol import FileSystem
from treehold._objects.entry import Entry
from treehold._paths.layout import Layout
from treehold._results.history import Revision


class SearchInput(NamedTuple):
    """What a search walks through: a stored tree if there is one, and otherwise the filesystem."""

    tree: Entry | None
    filesystem: FileSystem | None
    is_on_disk: bool
    """Whether files are read from the filesystem even if the store has their content."""


class FileSource(Protocol):
    """The files of a workspace or of a draft, now or at a revision."""

    context: Context

    @property
    def layout(self) -> Layout:
        """The layout by which the caller's paths are normalized."""

    def tree_at(self, at: Revision) -> Entry:
        """Return the tree of a revision, or the present one for None."""

    def tree_for_path(self, at: Revision, path: str) -> Entry:
        """Return the tree in which to read a path at a revision, with protected data if the path needs that."""

    def open_filesystem(self, path: str) -> AbstractContextManager[FileSystem]:
        """Give the present files at and beneath `path`. No batch is applied until the block ends."""

    def open_for_search(
        self, at: Revision, root: str, *, with_ignored: bool, for_index: bool
    ) -> AbstractContextManager[SearchInput]:
        """Give what a search beneath `root` walks through.

        Args:
            at: The revision to search, or None for the present.
            root: The directory or file at which the search starts.
            with_ignored: Whether the search enters ignored paths, which no stored tree holds.
            for_index: Whether the index could help. It needs the content ids of a stored tree.
        """


def coverage_of(source: FileSource, filesystem: FileSystem) -> Coverage:
    """Return the ignore rules of a filesystem that `source` gave."""
    return Coverage(filesystem, source.layout, source.context.snapshotter.capture_options())
