"""A draft as a `TrackedTree`, through which it gets steps, undo and blame from the code that serves a workspace."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec.structs import replace

from treehold._context.context import Context
from treehold._context.tracked_tree import PreparedWrite
from treehold._disk.disk_cache import DiskCache
from treehold._fs.protocol import FileSystem
from treehold._git.repository import Heads, Repository
from treehold._objects.entry import Entry, ExclusionReason
from treehold._paths.names import ROOT
from treehold._plan.plan import Plan
from treehold._policy.requests import Request
from treehold._posix.system import file_clock_ns
from treehold._results.skipped import Reason
from treehold._snapshot.ignored_sizes import SizedTree
from treehold._snapshot.outside_changes import interval_record
from treehold._snapshot.snapshotter import MAX_LISTED_OMISSIONS, Snapshot
from treehold._store.tables.records import RecordBody, RecordKind
from treehold._store.tables.steps import Interval
from treehold._transaction.committing.deferred_requests import deferred_requests_after
from treehold._transaction.state import TransactionState
from treehold._transaction.unsaved_data import list_unsaved_data, losses
from treehold._transaction.update import after_plan


def draft_context(state: TransactionState) -> Context:
    """Return a context in which history is that of a transaction. Only one thread at a time may use it."""
    return state.context.for_draft(DraftTree(state), state.row.scope, state.layout)


class DraftTree:
    """The `TrackedTree` of a draft. Outside changes are those that other programs make in its checkout."""

    asks_about_writes = False

    def __init__(self, state: TransactionState) -> None:
        self._state = state
        self._parent = state.context

    @property
    def draft_name(self) -> str | None:
        """The draft's name, if it has one."""
        return self._state.row.name

    def filesystem(self) -> FileSystem:
        """Return the draft as it was last loaded."""
        return self._state.files()

    def catch_up(self) -> None:
        """Take in the checkout's changes, unless a commit is under way, for which a reader must not wait."""
        state = self._state
        state.load()
        if not state.is_committing and (state.checkout is not None or state.history.steps.intervals()):
            with state.locked_after_commit():
                self._close_abandoned_intervals()

    def snapshot(self) -> Snapshot:
        """Return the draft, with the heads of its base."""
        self.catch_up()
        return self._now()

    @contextlib.contextmanager
    def write_lock(self) -> Iterator[None]:
        """Hold the draft's lock and the store's write lock. Raise if it is being committed."""
        with self._state.locked(), self._parent.snapshotter.write_lock():
            yield

    @contextlib.contextmanager
    def locked_snapshot(self, *, complete: bool = False) -> Iterator[Snapshot]:
        """Take in the checkout's changes, and hold both locks. A commit that is under way is waited for."""
        with self._state.locked_after_commit():
            # This takes the write lock itself, and that lock is not reentrant.
            self._close_abandoned_intervals()
            with self._parent.snapshotter.write_lock():
                yield self._now()

    def disk(self) -> FileSystem | None:
        """Return the checkout, if there is one."""
        checkout = self._state.checkout
        return None if checkout is None else checkout.filesystem

    def unlisted_data(self) -> Collection[str]:
        """Return the ignored data that has been made in the checkout, unless it is rebuildable."""
        return list_unsaved_data(self._state).keys() & self._state.left_out.keys()

    def new_disk_cache(self) -> DiskCache:
        """Return the draft as a source to plan on."""
        return self._state.disk_cache()

    def check_quota(self, plan: Plan) -> None:
        """Check a plan against the size of the draft."""
        before = SizedTree(self._state.row.tree, self._parent.store.state.get().ignored_sizes)
        self._parent.actor.quota.check(plan, before, None)

    def prepare_write(
        self, plan: Plan, kind: RecordKind, requests: Sequence[Request] | None
    ) -> PreparedWrite:
        """Prepare to change the draft and its checkout. What a person must approve is kept for the commit."""
        state = self._state
        authorizer = self._parent.authorizer
        if kind is not RecordKind.UNDO:
            self.check_quota(plan)
        if requests is None:
            requests = [] if authorizer.policy.allows_everything else list(authorizer.requests_of(plan))
        deferred = deferred_requests_after(authorizer, state.row.deferred_requests, plan, requests)
        row = after_plan(state.row, plan, self._parent.snapshotter.new_disk_cache())
        row = replace(row, deferred_requests=deferred)

        def apply(add_to_history: Callable[[], None]) -> None:
            state.save(row, plan.source.trees, add_to_history)

        return PreparedWrite(self._now(), row.tree, apply)

    def protect_data(self, now: Snapshot) -> None:
        """Save nothing. The parent's data is not in the checkout, and what is made there is no part of the draft."""

    def record_data(self) -> None:
        """Record nothing, because no data is protected."""

    def open_interval(self, interval: Interval, tree: Entry, save: Collection[str]) -> Interval:
        """Start an interval, noting the checkout's own heads and, if it is to be protected, its ignored data."""
        interval.heads = self._checkout_heads()
        if interval.is_protected:
            interval.unsaved = list_unsaved_data(self._state)
        interval.began_ns = file_clock_ns()
        return self._state.history.steps.open_interval(interval)

    def close_interval(self, interval: Interval, now: Snapshot, *, uncertain: bool) -> None:
        """End an interval, and record which of the checkout's ignored data it has lost."""
        history = self._state.history
        if all(other.claim != interval.claim for other in history.steps.intervals()):
            return
        with history.transaction(durable=True):
            self._record_losses(interval, uncertain=uncertain)
            heads = self._checkout_heads()
            history.steps.close_interval(interval, now.tree, heads, self._omitted(), uncertain=uncertain)
            # As a revision, the step stands on the draft's base. The parent may lack the checkout's commits.
            history.steps.set_end_state(interval.step, now.tree, now.heads)

    def _now(self) -> Snapshot:
        return Snapshot(self._state.row.tree, self._state.row.heads)

    def _close_abandoned_intervals(self) -> None:
        history = self._state.history
        for interval in history.steps.intervals():
            if not history.locks.is_claimed(interval.claim):
                with history.write_lock():
                    self.close_interval(interval, self._now(), uncertain=True)

    def _checkout_heads(self) -> Heads:
        """Return the HEAD of each repository in the checkout."""
        filesystem = self.disk()
        if filesystem is None:
            return {}
        heads = {directory: Repository(filesystem, directory).head() for directory in self._state.row.heads}
        return {directory: head for directory, head in heads.items() if head is not None}

    def _omitted(self) -> dict[str, ExclusionReason]:
        """Return the paths of the checkout at which a step sees no change."""
        state = self._state
        paths = [path for path, reason in state.left_out.items() if reason is Reason.IGNORED and path != ROOT]
        if state.checkout is not None:
            paths += state.checkout.row.shared
        return dict.fromkeys(sorted(paths)[:MAX_LISTED_OMISSIONS], ExclusionReason.IGNORED)

    def _record_losses(self, interval: Interval, *, uncertain: bool) -> None:
        state = self._state
        history = state.history
        step = history.steps.get(interval.step)
        if state.checkout is None or step is None:
            return
        deltas = losses(state.checkout.filesystem, interval.unsaved)
        if interval.evidence is not None and interval.evidence.changes_only_named:
            deltas = [delta for delta in deltas if delta.path in interval.evidence.named]
        if deltas:
            record = interval_record(step, interval, uncertain=uncertain or interval.is_uncertain)
            history.records.add(record, RecordBody(deltas, moves=[]))
