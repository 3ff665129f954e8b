"""`Transaction`: a draft of the tree, which is read and edited as a workspace is.

Its methods import their implementations when they are first used, because most commands need no transaction.
"""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Literal, Self

from treehold._arguments import check_count, choose
from treehold._bisect.result import Bisection
from treehold._context.context import Context
from treehold._context.resources import Claim
from treehold._edit.arguments import Bytes
from treehold._errors import InvalidArgumentError, TransactionEndedError, TreeholdError
from treehold._history.applied import Applied
from treehold._history.log import LATEST, diff_revisions
from treehold._history.result_builder import ResultBuilder
from treehold._history.writing.run_mutation import retry_on_race, run_mutation
from treehold._paths.names import PathArgument, Paths
from treehold._results.changeset import ChangeSet
from treehold._results.file_change import MAX_TEXT_BYTES
from treehold._results.find_hunks import parse_hunks
from treehold._results.history import Revision, Step
from treehold._results.hunk import Hunk
from treehold._results.page import Page
from treehold._results.skipped import Note
from treehold._results.transactions import PathStatus, Resolution, Side, Strategy
from treehold._store.tables.transactions import TransactionRow
from treehold._tracing import Attributes, traced
from treehold._workspace.access import DraftAccess, FileAccess
from treehold._workspace.history import History

if TYPE_CHECKING:
    from treehold._transaction.state import TransactionState
    from treehold._workspace.workspace import Workspace


class Transaction(History):
    """A private draft of the tree, which reaches the workspace only when it is committed.

    Get one from `Workspace.begin` or `Workspace.resume`. It has steps and undo of its own, and its commit is one step
    of the workspace. In a `with` block it is committed at the end, and a new one is discarded after an exception.

    Attributes:
        name: The name that it can be resumed by. One without a name ends with its process.
        label: The label of its commit's step and checkpoint.
        author: Who began it.
        time: When it was begun.
        result: The result of this handle's last commit.
        kept_git: Once this handle has ended it, a note for each repository of its checkout whose work was kept.
    """

    def __init__(
        self, workspace: "Workspace", row: TransactionRow, *, claim: Claim | None = None, is_new: bool = False
    ) -> None:
        self.name: str | None = row.name
        self.label: str | None = row.label
        self.author: str | None = row.author
        self.time: datetime = datetime.fromtimestamp(row.time, UTC)
        self.result: Applied | None = None
        self.kept_git: tuple[Note, ...] = ()
        self._workspace = workspace
        self._context = workspace._context
        self._number = row.number
        self._claim = claim
        self._is_new = is_new
        self._commit_error: TreeholdError | None = None

    def __repr__(self) -> str:
        return f"<Transaction {self.name!r}>" if self.name else "<Transaction>"

    @property
    def parent(self) -> "Workspace":
        """A handle on its workspace, with the same author and rules. Closing that handle does nothing."""
        return self._workspace._with_context(self._context)

    @property
    def directory(self) -> Path | None:
        """The directory of its checkout, if it has one."""
        checkout = self._load().checkout
        return None if checkout is None else Path(checkout.directory)

    def is_in_use(self) -> bool:
        """Return whether a `checkout()` block is open, or, on Linux, a process is working in the checkout."""
        from treehold._transaction import checkout as checkouts

        return checkouts.is_in_use(self._load())

    @traced
    def fork(self, name: str | None = None, /, *, label: str | None = None) -> "Transaction":
        """Start another transaction with this one's base, changes and steps. Nothing is copied.

        Args:
            name: With a name it is a draft that outlives this process.
            label: The label of its commit. By default, this transaction's.

        Raises:
            ExistsError: There is a draft with this name already.
        """
        from treehold._transaction.begin import fork_transaction

        state = self._load()
        with state.locked():
            row, claim = fork_transaction(self._context, state.row, name, label)
        return Transaction(self._workspace, row, claim=claim, is_new=True)

    @traced
    def diff(
        self,
        old: Revision = LATEST,
        new: Revision = None,
        /,
        *,
        paths: Paths = None,
        max_text_bytes: int = MAX_TEXT_BYTES,
        against: "Transaction | str | None" = None,
        step: str | Step | None = None,
        by: str | None = None,
    ) -> ChangeSet:
        """Return the changes from the draft's base to the draft, or between two revisions.

        Args:
            old: The revision to start from. By default, the base.
            new: The revision to end at. By default, the draft as it is now.
            paths: Compare only these files and directories.
            max_text_bytes: A file that is larger than this gets no text diff.
            against: Another transaction of the workspace, or a draft's name, to compare with instead of the base.
            step: Return what this step changed instead.
            by: Return the net change of this author's steps in the draft instead.
        """
        if old != LATEST or step is not None or by is not None:
            if against is not None:
                raise InvalidArgumentError("give no revision, step or author with against.")
            context = self._history_context()
            return diff_revisions(
                context, old, new, step=step, by=by, paths=paths, max_text_bytes=max_text_bytes
            )
        check_count("max_text_bytes", max_text_bytes, required=True)
        state = self._load()
        named = state.layout.normalize_all(paths)
        row = state.refresh().row
        results = ResultBuilder(self._context)
        if against is None:
            return results.difference(row.base, row.tree, named, max_text_bytes, row.moves)
        if not isinstance(against, Transaction):
            against = self._workspace.resume(against)
        if against._context.store is not self._context.store:
            raise InvalidArgumentError(
                "that transaction belongs to another workspace object.", hint="Pass its name instead."
            )
        return results.difference(against._load().refresh().row.tree, row.tree, named, max_text_bytes)

    def status(self) -> Page[PathStatus]:
        """Return each path that the draft has changed, with any conflict that is known there.

        The page's `skipped` names what the checkout holds, or held, that is no part of the draft.
        """
        from treehold._transaction.status import draft_status

        return draft_status(self._load().refresh())

    @traced
    def commit(
        self,
        *,
        strategy: Strategy | Literal["merge", "files", "strict"] = Strategy.MERGE,
        keep_open: bool = False,
        paths: Paths = None,
        hunks: str | Hunk | Iterable[str | Hunk] | None = None,
        dry_run: bool = False,
    ) -> Applied:
        """Merge the draft into the workspace, as one step.

        Args:
            strategy: `"merge"` merges text files line by line. With `"files"`, a file that both sides changed
                differently is a conflict. With `"strict"`, any change in the workspace is one.
            keep_open: Leave the transaction open afterwards.
            paths: Commit only the changes under these paths. This needs `keep_open`.
            hunks: Commit only these hunks of `diff()`, or those with these ids. The transaction stays open.
            dry_run: Return what would change, or raise what the commit would, and write nothing.

        Raises:
            ConflictError: The draft conflicts with the workspace. Nothing was written, and the draft is kept.
            TransactionEndedError: It has been committed or discarded already.
        """
        from treehold._transaction import checkout as checkouts
        from treehold._transaction.committing.commit import commit as commit_draft

        chosen = choose("strategy", Strategy, strategy)
        state = self._load()
        named = state.layout.normalize_all(paths)
        chosen_hunks = None if hunks is None else parse_hunks(hunks)
        if named is not None and hunks is not None:
            raise InvalidArgumentError("give either paths or hunks, not both.")
        keep_open = keep_open or hunks is not None
        if named is not None and not keep_open:
            raise InvalidArgumentError(
                "committing some paths would drop the rest.", hint="Pass keep_open=True."
            )

        def attempt() -> Applied:
            # A dry run must not make the draft's other users fail, as a commit does.
            with state.locked() if dry_run else state.committing():
                state.left_out |= checkouts.paths_tied_to_location(state)
                return commit_draft(
                    state, chosen, paths=named, hunks=chosen_hunks, keep_open=keep_open, dry_run=dry_run
                )

        if dry_run:
            return run_mutation(self._context, attempt)
        try:
            self.result = run_mutation(self._context, attempt)
        except TreeholdError as error:
            self._commit_error = error
            error.transaction = state.row.name
            raise
        if not keep_open:
            self._release(state)
            if self.kept_git:
                self.result = dataclasses.replace(self.result, notes=self.result.notes + self.kept_git)
        return self.result

    @traced
    def rebase(self, *, markers: bool = False) -> Page[PathStatus]:
        """Bring the workspace's changes into the draft, and return the draft's status.

        No edit of the draft is dropped: where there is a conflict, the draft keeps its own side.

        Args:
            markers: Write both sides of each conflict between texts into the draft's file, with git's markers
                around them. Removing the markers ends the conflict, and a file that has them blocks a commit.
        """
        from treehold._transaction.merging.rebase import rebase as rebase_draft
        from treehold._transaction.status import draft_status

        def attempt() -> "TransactionState":
            state = self._load()
            with state.locked():
                rebase_draft(state, markers=markers)
            return state

        return draft_status(retry_on_race(attempt))

    @traced
    def resolve(
        self,
        path: PathArgument,
        take: Side | Literal["draft", "parent"] | None = None,
        *,
        content: str | Bytes | None = None,
        prefer: Side | Literal["draft", "parent"] | None = None,
    ) -> Resolution:
        """End the conflict at a path, in one of three ways.

        Args:
            path: The path that is in conflict.
            take: The side to take whole.
            content: The file's whole content. Text takes the file's encoding and line endings.
            prefer: The side that wins where the two conflict. The other changes of both sides are kept.

        Returns:
            A result that lists each change that was in no conflict, and that the file now lacks.
        """
        from treehold._transaction.merging.resolve import Choice, Preference
        from treehold._transaction.merging.resolve import resolve as resolve_conflict

        given = [value for value in (take, content, prefer) if value is not None]
        if len(given) != 1 or not isinstance(content, str | Bytes | None):
            raise InvalidArgumentError(
                'give one of these: a side ("draft" or "parent") to prefer, a side to take, '
                "or content as text or bytes."
            )
        named = self._load().layout.normalize(path)
        choice: Choice
        if prefer is not None:
            choice = Preference(choose("prefer", Side, prefer))
        elif content is None:
            choice = choose("take", Side, take)
        else:
            choice = content if isinstance(content, str) else bytes(content)

        def attempt() -> Resolution:
            state = self._load()
            with state.locked():
                return resolve_conflict(state, named, choice)

        return retry_on_race(attempt)

    @traced
    def bisect(self, check: Callable[["Transaction"], bool | None], /, *, good: Revision = None) -> Bisection:
        """Find the first of the draft's steps at which a check fails, as `Workspace.bisect` does."""
        from treehold._bisect.bisect import bisect

        probe = self.fork()
        try:
            return bisect(self._history_context(), probe._load(), lambda: check(probe), good)
        finally:
            probe.discard()

    @traced
    def discard(self) -> None:
        """End the transaction and drop its draft. If it has a name, `Workspace.undiscard` can bring it back."""
        store = self._context.store
        state = self._load()
        # If the checkout cannot be scanned now, the pool saves what it holds before it is reused.
        with contextlib.suppress(TreeholdError):
            state.refresh()
        with state.locked(()), store.transaction(durable=self.name is not None):
            store.transactions.discard(state.row)
        self._release(state)

    @contextlib.contextmanager
    def checkout(self, *, share: Sequence[PathArgument] | None = None) -> Iterator[Path]:
        """Give the draft as a real directory, in which programs can run.

        Whatever changes in the directory is part of the draft, for as long as the draft lasts.

        Args:
            share: Directories, such as `node_modules`, that are links to the workspace's own. By default,
                those that were shared last time.
        """
        from treehold._transaction import checkout as checkouts

        names = self._context.layout.normalize_all(share)
        with contextlib.ExitStack() as in_use:
            directory = retry_on_race(lambda: checkouts.open_checkout(self._load(), names, in_use))
            try:
                yield Path(directory)
            finally:
                with contextlib.suppress(TransactionEndedError):
                    self._load().refresh()

    def environment(
        self, given: Mapping[str, str] | None = None, /, *, command: str | None = None
    ) -> dict[str, str]:
        """Return environment variables with which a program in the checkout runs the draft's code.

        Without them, an editable Python install would import the workspace's source instead.

        Args:
            given: The variables to start from. By default, this process's.
            command: The program that will be run, so that its virtual environment is considered too.
        """
        from treehold._transaction import checkout as checkouts

        return checkouts.environment(self._load(), os.environ if given is None else given, command)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """Commit, or after an exception discard. A resumed draft, or one whose commit failed, is kept."""
        if self._context.store.transactions.get(self._number) is None:
            return
        if self._commit_error is not None and error is self._commit_error:
            self._keep_after(self._commit_error)
        elif error is not None and self._is_new:
            self.discard()
        elif error is None:
            try:
                self.commit()
            except TreeholdError as failure:
                self._keep_after(failure)
                raise

    def _keep_after(self, error: TreeholdError) -> None:
        """Give the draft a name if it has none, so that it outlives a failed commit, and say so in the error."""
        store = self._context.store
        with contextlib.suppress(TreeholdError):
            state = self._load()
            with state.locked(()), store.transaction(durable=True):
                state.update_row(name=state.row.name or store.transactions.unused_name("draft", self._number))
                self.name = state.row.name
                error.transaction = self.name
                error.hint = f"{error.hint or ''} It is kept as the draft {self.name!r}.".lstrip()

    def _release(self, state: "TransactionState") -> None:
        """Release the claim, the locks and the checkout of a transaction that has ended."""
        from treehold._transaction import checkout as checkouts

        if self._claim is not None:
            self._claim.release()
        self._context.store.forget_transaction_locks(self._number)
        self.kept_git = checkouts.release_checkout(state)

    def _load(self) -> "TransactionState":
        from treehold._transaction.state import TransactionState

        return TransactionState(self._context, self._number)

    def _history_context(self) -> Context:
        from treehold._transaction.draft_tree import draft_context

        return draft_context(self._load())

    def _trace_attributes(self) -> Attributes:
        return {**super()._trace_attributes(), "draft": self.name or ""}

    def _access(self) -> FileAccess:
        return DraftAccess(self._context, self._number)
