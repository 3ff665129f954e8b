"""`Transaction`: a draft of the tree, which reads and edits as a workspace does."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from treehold._arguments import check_count, choose
from treehold._context.resources import Claim, Core
from treehold._edit.edit import Bytes, Edit
from treehold._errors import InvalidArgumentError, TransactionEndedError, TreeholdError
from treehold._fs.protocol import FileSystem
from treehold._history.applied import Applied
from treehold._history.mutation import retry_on_race, run_mutation
from treehold._history.result_builder import ResultBuilder
from treehold._objects.entry import Entry
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, PathArgument, Paths
from treehold._plan.plan import Plan
from treehold._policy.requests import Request
from treehold._results.changeset import ChangeSet
from treehold._results.file_change import MAX_TEXT_BYTES
from treehold._results.history import Revision
from treehold._results.page import Page
from treehold._search.query import Searching
from treehold._snapshot.ignored_sizes import SizedTree
from treehold._store.tables.transactions import TransactionRow
from treehold._transaction import checkout, rebase
from treehold._transaction.commit import commit
from treehold._transaction.deferred_requests import deferred
from treehold._transaction.merge import Strategy
from treehold._transaction.rebase import Side
from treehold._transaction.state import TransactionState
from treehold._transaction.status import PathStatus, draft_status
from treehold._transaction.update import after_plan
from treehold._workspace.editing import Editing
from treehold._workspace.handle import Subject, Target
from treehold._workspace.read import Reading

if TYPE_CHECKING:
    from treehold._workspace.workspace import Workspace

_OF_MANY_PATHS = ("copy", "move", "hardlink", "patch", "replace_across")


class Transaction(Reading, Searching, Editing):
    """From `Workspace.begin` or `resume`. Its edits are no steps: the commit is one."""

    def __init__(
        self,
        core: Core,
        present: ResultBuilder,
        row: TransactionRow,
        *,
        ending: Claim | None = None,
        is_new: bool = False,
    ) -> None:
        self.name = row.name
        self.label = row.label
        self.author = row.author
        self.time = datetime.fromtimestamp(row.time, UTC)
        self.result: Applied | None = None
        """Of this handle's last commit."""
        self._core = core
        self._present = present
        self._number = row.number
        self._ending = ending
        self._is_new = is_new
        self._refusal: TreeholdError | None = None

    @property
    def parent(self) -> "Workspace":
        """A handle on its workspace, with the same author and rules. Closing that does nothing."""
        from treehold._workspace.workspace import Workspace

        workspace = Workspace.__new__(Workspace)
        workspace._core, workspace._present = self._core.derived(None, None, None, None), self._present
        return workspace

    def __repr__(self) -> str:
        return f"<Transaction {self.name!r}>" if self.name else "<Transaction>"

    def diff(self, *, paths: Paths = None, max_text_bytes: int = MAX_TEXT_BYTES) -> ChangeSet:
        """From the base to the draft."""
        check_count("max_text_bytes", -1 if max_text_bytes is None else max_text_bytes)
        named, row = self._layout.normalize_all(paths), self._draft().refreshed().row
        return self._present.difference(row.base, row.tree, named, max_text_bytes, row.moves)

    def status(self) -> Page[PathStatus]:
        """Each path that the draft has changed. `skipped` is what its checkout holds, or held, besides."""
        return draft_status(self._draft().refreshed())

    def commit(
        self, *, strategy: Strategy | str = Strategy.MERGE, keep_open: bool = False, paths: Paths = None
    ) -> Applied:
        """Merge the draft into the parent, as one step. On a conflict nothing is written, and the draft is kept."""
        chosen, named = choose("strategy", Strategy, strategy), self._layout.normalize_all(paths)
        if named is not None and not keep_open:
            raise InvalidArgumentError(
                "committing some paths would drop the rest.", hint="Pass keep_open=True."
            )
        draft = self._draft()

        def attempt() -> Applied:
            with draft.committing():
                draft.left_out |= checkout.misdirected(draft)
                return commit(draft, self._present, chosen, named, keep_open=keep_open)

        try:
            self.result = run_mutation(self._core, attempt)
        except TreeholdError as error:
            self._refusal, error.transaction = error, draft.row.name
            raise
        if not keep_open:
            self._ended(draft)
        return self.result

    def rebase(self) -> Page[PathStatus]:
        """Bring the parent's changes into the draft, and return its status. No edit of the draft is dropped."""

        def attempt() -> TransactionState:
            with (draft := self._draft()).locked():
                rebase.rebase(draft)
            return draft

        return draft_status(retry_on_race(attempt))

    def resolve(
        self, path: PathArgument, take: Side | str | None = None, *, content: str | Bytes | None = None
    ) -> None:
        """End a conflict: `take` the whole of `"draft"` or of `"parent"`, or give the file's `content`."""
        if (take is None) == (content is None) or not isinstance(content, str | Bytes | None):
            raise InvalidArgumentError(
                'give either a side ("draft" or "parent"), or content as text or bytes.'
            )
        named = self._layout.normalize(path)
        choice = (
            choose("take", Side, take)
            if content is None
            else content
            if isinstance(content, str)
            else bytes(content)
        )

        def attempt() -> None:
            with (draft := self._draft()).locked():
                rebase.resolve(draft, named, choice)

        retry_on_race(attempt)

    def discard(self) -> None:
        """End it, and drop the draft. The parent is not touched."""
        draft = self._draft()
        # What the checkout holds and cannot be taken in now is left for the pool to save.
        with contextlib.suppress(TreeholdError):
            draft.refreshed()
        with draft.locked(()), self._core.store.transaction(durable=self.name is not None):
            self._core.store.transactions.drop(self._number)
        self._ended(draft)

    @contextlib.contextmanager
    def checkout(self, *, share: Sequence[PathArgument] | None = None) -> Iterator[Path]:
        """The draft as a real directory. What changes there is part of the draft, for as long as that lasts.

        The directories in `share` are links to the parent's. Left out, they stay as they were.
        """
        names = self._core.layout.normalize_all(share)
        with contextlib.ExitStack() as using:
            directory = retry_on_race(lambda: checkout.enter(self._draft(), names, using))
            try:
                yield Path(directory)
            finally:
                with contextlib.suppress(TransactionEndedError):
                    self._draft().refreshed()

    @property
    def directory(self) -> Path | None:
        """That of its checkout, if it has one."""
        checkout = self._draft().checkout
        return None if checkout is None else Path(checkout.directory)

    def environment(
        self, given: Mapping[str, str] | None = None, /, *, command: str | None = None
    ) -> dict[str, str]:
        """The variables, by default this process's, with which a `command` in the checkout runs the draft's code."""
        return checkout.environment(self._draft(), os.environ if given is None else given, command)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """Commits; or after an exception discards, unless the draft was resumed or the exception is its commit's."""
        if self._core.store.transactions.get(self._number) is None:
            return
        if self._refusal is not None and error is self._refusal:
            self._keep(self._refusal)
        elif error is not None and self._is_new:
            self.discard()
        elif error is None:
            try:
                self.commit()
            except TreeholdError as failure:
                self._keep(failure)
                raise

    def _keep(self, error: TreeholdError) -> None:
        with (
            contextlib.suppress(TreeholdError),
            (draft := self._draft()).locked(()),
            self._core.store.transaction(durable=True),
        ):
            draft.note(name=draft.row.name or self._core.store.transactions.free_name("draft", self._number))
            self.name = error.transaction = draft.row.name
            error.hint = f"{error.hint or ''} It is kept as the draft {self.name!r}.".lstrip()

    def _ended(self, draft: TransactionState) -> None:
        if self._ending is not None:
            self._ending.release()
        self._core.store.forget_locks_of(self._number)
        checkout.give_back(draft)

    def _draft(self) -> TransactionState:
        return TransactionState(self._core, self._number)

    @property
    def _layout(self) -> Layout:
        return self._draft().layout

    def _tree_at(self, at: Revision) -> Entry:
        return self._draft().refreshed().row.tree if at is None else super()._tree_at(at)

    @contextlib.contextmanager
    def _files(self, path: str) -> Iterator[FileSystem]:
        draft = self._draft().refreshed([path])
        with self._core.snapshotter.read_lock():
            yield draft.files()

    @contextlib.contextmanager
    def _subject(self, at: Revision, root: str, *, with_ignored: bool, for_index: bool) -> Iterator[Subject]:
        if at is not None:
            yield Subject(self._tree_at(at), None, False)
            return
        draft = self._draft().refreshed([root])
        # The tree says what is ignored, unless the draft has changed the rules or moved something under others.
        is_judged = not with_ignored and not draft.row.moves and not draft.has_changed_rules()
        with self._core.snapshotter.read_lock():
            yield Subject(draft.row.tree if is_judged else None, draft.files(), not is_judged)

    @contextlib.contextmanager
    def _planning(self, edits: Sequence[Edit], *, dry_run: bool) -> Iterator[Target]:
        draft, snapshotter = self._draft(), self._core.snapshotter

        def predict(plan: Plan) -> None:
            known = SizedTree(draft.row.tree, self._core.store.state.get().ignored_sizes)
            self._core.quota.check(plan, known, None)

        def write(plan: Plan, requests: Sequence[Request], label: str | None, author: str | None) -> None:
            predict(plan)
            asked = deferred(self._core.authorizer, draft.row.deferred_requests, plan, requests)
            row = replace(after_plan(draft.row, plan, snapshotter.disk_cache()), deferred_requests=asked)
            draft.save(row, plan.source.trees)

        scope = {ROOT} if draft.checkout is None else _scope(draft.layout, edits)
        with (
            contextlib.nullcontext(draft.refreshed(scope)) if dry_run else draft.locked(scope),
            snapshotter.read_lock() if dry_run else snapshotter.write_lock(),
        ):
            yield Target(draft.disk_cache, write, predict, False)


def _scope(layout: Layout, edits: Sequence[Edit]) -> set[str]:
    """The paths of a checkout that have to be looked at before these edits are planned."""
    with contextlib.suppress(TreeholdError):
        if all(edit.path and edit.op not in _OF_MANY_PATHS for edit in edits):
            return {layout.normalize(edit._arguments["path"]) for edit in edits}
    return {ROOT}
