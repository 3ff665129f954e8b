"""How the shared methods of `Files` reach a workspace's disk, or a transaction's draft."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from treehold._context.context import Context
from treehold._errors import TreeholdError
from treehold._fs.protocol import FileSystem
from treehold._history.protected_data import tree_for_path
from treehold._history.revisions import resolve_revision
from treehold._objects.entry import Entry
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT
from treehold._read.source import FileSource, SearchInput
from treehold._results.history import Revision

if TYPE_CHECKING:
    from treehold._edit.edit import Edit
    from treehold._transaction.state import TransactionState


class FileAccess(FileSource, Protocol):
    """Files that can be edited as well as read."""

    def open_for_edits(
        self, edits: Sequence["Edit"], *, dry_run: bool
    ) -> contextlib.AbstractContextManager[Context]:
        """Take the locks that these edits need, and give the context whose tree they are made in."""


class _RevisionAccess:
    """What a workspace and a draft do alike, which is to find the files of a revision."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def tree_for_path(self, at: Revision, path: str) -> Entry:
        """Return the tree in which to read a path at a revision."""
        assert at is not None
        return tree_for_path(self.context.store, resolve_revision(self.context.store, at), path)


class WorkspaceAccess(_RevisionAccess):
    """The `FileAccess` of a workspace, whose files are those on the disk."""

    @property
    def layout(self) -> Layout:
        """The workspace's own layout."""
        return self.context.layout

    def tree_at(self, at: Revision) -> Entry:
        """Return the tree of a revision, or a snapshot of the disk for None."""
        if at is None:
            return self.context.snapshotter.snapshot().tree
        return resolve_revision(self.context.store, at).tree

    @contextlib.contextmanager
    def open_filesystem(self, path: str) -> Iterator[FileSystem]:
        """Give the workspace's filesystem, under the read lock."""
        with self.context.snapshotter.read_lock():
            yield self.context.filesystem

    @contextlib.contextmanager
    def open_for_search(
        self, at: Revision, root: str, *, with_ignored: bool, for_index: bool
    ) -> Iterator[SearchInput]:
        """Give the disk, with a snapshot of it if that is cheap or if the index needs one."""
        if at is not None:
            yield SearchInput(self.tree_at(at), filesystem=None, is_on_disk=False)
            return
        snapshotter = self.context.snapshotter
        tree = None
        # Without a feed a snapshot costs a whole walk, which pays only if the index then spares reading.
        # The feed is asked about last, because it may be in another process.
        if not with_ignored and ((for_index and root == ROOT) or snapshotter.has_trusted_feed()):
            tree = snapshotter.snapshot().tree
        with self.open_filesystem(root) as filesystem:
            yield SearchInput(tree, filesystem, is_on_disk=True)

    @contextlib.contextmanager
    def open_for_edits(self, edits: Sequence["Edit"], *, dry_run: bool) -> Iterator[Context]:
        """Give the disk, under the write lock."""
        with self.context.snapshotter.write_lock():
            yield self.context


class DraftAccess(_RevisionAccess):
    """The `FileAccess` of a transaction, whose files are those of its draft."""

    def __init__(self, context: Context, number: int) -> None:
        super().__init__(context)
        self._number = number

    @property
    def layout(self) -> Layout:
        """A layout in which a host path inside the checkout names a path of the draft too."""
        return self._load().layout

    def tree_at(self, at: Revision) -> Entry:
        """Return the tree of a revision, or that of the draft for None."""
        if at is None:
            return self._load().refresh().row.tree
        return resolve_revision(self.context.store, at).tree

    @contextlib.contextmanager
    def open_filesystem(self, path: str) -> Iterator[FileSystem]:
        """Give the draft as a filesystem, with whatever has changed at `path` in its checkout."""
        state = self._load().refresh([path])
        with self.context.snapshotter.read_lock():
            yield state.files()

    @contextlib.contextmanager
    def open_for_search(
        self, at: Revision, root: str, *, with_ignored: bool, for_index: bool
    ) -> Iterator[SearchInput]:
        """Give the draft's stored tree if that still says what is ignored, and otherwise its filesystem."""
        if at is not None:
            yield SearchInput(self.tree_at(at), filesystem=None, is_on_disk=False)
            return
        state = self._load().refresh([root])
        # A move can bring a file under other ignore rules.
        can_use_tree = not (with_ignored or state.row.moves or state.has_changed_rules())
        tree = state.row.tree if can_use_tree else None
        with self.context.snapshotter.read_lock():
            yield SearchInput(tree, state.files(), is_on_disk=not can_use_tree)

    @contextlib.contextmanager
    def open_for_edits(self, edits: Sequence["Edit"], *, dry_run: bool) -> Iterator[Context]:
        """Give the draft, locked unless this is a dry run."""
        from treehold._transaction.draft_tree import draft_context

        context = self.context
        state = self._load()
        scope = {ROOT} if state.checkout is None else _paths_to_refresh(state.layout, edits)
        if dry_run:
            state.refresh(scope)
            with context.snapshotter.read_lock():
                yield draft_context(state)
        else:
            with state.locked(scope), context.snapshotter.write_lock():
                yield draft_context(state)

    def _load(self) -> "TransactionState":
        from treehold._transaction.state import TransactionState

        return TransactionState(self.context, self._number)


def _paths_to_refresh(layout: Layout, edits: Sequence["Edit"]) -> set[str]:
    """Return the paths of a checkout that must be scanned before these edits are planned."""
    from treehold._edit.edit import only_path

    paths = set()
    for edit in edits:
        path = only_path(edit)
        if path is None:
            return {ROOT}
        try:
            paths.add(layout.normalize(path))
        except TreeholdError:
            return {ROOT}  # Making the edit will report what is wrong with its path.
    return paths
