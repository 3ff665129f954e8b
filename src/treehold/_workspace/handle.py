"""What the methods that read and edit need of their subject. For a workspace that is the disk."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from treehold._context.options import check_options
from treehold._context.resources import Core
from treehold._disk.disk_cache import DiskCache
from treehold._disk.ignore_rules import Coverage
from treehold._edit.edit import Edit
from treehold._fs.protocol import FileSystem
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import resolve_revision
from treehold._objects.entry import Entry
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT
from treehold._plan.plan import Plan
from treehold._policy.approvals import Approvals
from treehold._policy.policy import Rules
from treehold._policy.quota import Limits
from treehold._policy.requests import Request
from treehold._results.history import Revision
from treehold._store.tables.records import RecordKind
from treehold._store.tables.steps import StepRow

if TYPE_CHECKING:
    from treehold._instructions.conversation import Conversation


class Target(NamedTuple):
    disk: Callable[[], DiskCache]
    write: Callable[[Plan, Sequence[Request], str | None, str | None], StepRow | None]
    """Takes a plan, what its edits needed, its label and its author."""
    predict: Callable[[Plan], None]
    """Raises if a quota would be exceeded."""
    asks: bool
    """Otherwise a person is asked about its writes only at its commit."""


class Subject(NamedTuple):
    """What a search goes through: a stored tree if it has one, else the filesystem."""

    tree: Entry | None
    filesystem: FileSystem | None
    is_on_disk: bool
    """Whether files are read from the filesystem even if the store has them."""


class Handle:
    _core: Core
    _present: ResultBuilder
    _original: object = None
    """What it was made from, which must not be collected before it."""

    def acting(
        self,
        *,
        author: str | None = None,
        authorizer: Rules | Approvals | None = None,
        limits: Limits | Sequence[Limits] | None = None,
        conversation: "Conversation | None" = None,
    ) -> Self:
        """A handle on the same thing for another author, or bound by further rules. Closing it does nothing."""
        check_options({"author": author, "authorizer": authorizer, "limits": limits})
        twin = copy.copy(self)
        twin._core = self._core.derived(
            author, authorizer, limits, None if conversation is None else conversation._note_step
        )
        twin._present, twin._original = ResultBuilder(twin._core), self
        return twin

    @property
    def _layout(self) -> Layout:
        return self._core.layout

    def _coverage(self, filesystem: FileSystem) -> Coverage:
        return Coverage(filesystem, self._layout, self._core.snapshotter.options())

    def _tree_at(self, at: Revision) -> Entry:
        return (
            self._core.snapshotter.snapshot().tree
            if at is None
            else resolve_revision(self._core.store, at).tree
        )

    @contextlib.contextmanager
    def _files(self, path: str) -> Iterator[FileSystem]:
        """For reading at and beneath `path`."""
        with self._core.snapshotter.read_lock():
            yield self._core.filesystem

    @contextlib.contextmanager
    def _subject(self, at: Revision, root: str, *, with_ignored: bool, for_index: bool) -> Iterator[Subject]:
        """Only a tree has the ids that the index needs. Without a feed it costs a walk, which is made only for that."""
        if at is not None:
            yield Subject(self._tree_at(at), None, False)
            return
        snapshotter, tree = self._core.snapshotter, None
        if not with_ignored and (snapshotter.has_trusted_feed() or (for_index and root == ROOT)):
            tree = snapshotter.snapshot().tree
        with self._files(root) as filesystem:
            yield Subject(tree, filesystem, True)

    @contextlib.contextmanager
    def _planning(self, edits: Sequence[Edit], *, dry_run: bool) -> Iterator[Target]:
        core = self._core

        def write(plan: Plan, requests: Sequence[Request], label: str | None, author: str | None) -> StepRow:
            return core.ledger.write(plan, core.attribution(RecordKind.APPLY, label, author))

        with core.snapshotter.write_lock():
            yield Target(core.snapshotter.disk_cache, write, core.ledger.check_quota, True)
