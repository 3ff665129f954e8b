"""The files that a history is about. They are the workspace's disk, or a draft.

Recording, undo, blame and the rest reach the files only through `TrackedTree`, and so serve both.
`_transaction/draft_tree.py` has the implementation for a draft.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from treehold._context.resources import Resources
from treehold._disk.disk_cache import DiskCache
from treehold._fs.protocol import FileSystem
from treehold._objects.diff import diff_trees
from treehold._objects.entry import Entry
from treehold._plan.plan import Plan
from treehold._policy.quota import Quota
from treehold._policy.requests import Request
from treehold._posix.system import file_clock_ns
from treehold._snapshot.ignored_sizes import SizedTree, update_ignored_sizes
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.records import RecordKind
from treehold._store.tables.steps import Interval


class PreparedWrite(NamedTuple):
    """A plan that is ready to be applied."""

    before: Snapshot
    after: Entry
    apply: Callable[[Callable[[], None]], None]
    """Applies it. The function that this takes is called in the database transaction that makes the write final."""


class TrackedTree(Protocol):
    """Files that have a history. The methods after `locked_snapshot` need one of the two locks."""

    @property
    def draft_name(self) -> str | None:
        """The name of the draft, if it is one that has a name."""

    @property
    def asks_about_writes(self) -> bool:
        """If False, a person is asked about its writes only when it is committed."""

    def filesystem(self) -> FileSystem:
        """Return the files, for reading."""

    def catch_up(self) -> None:
        """Make history ready to be read."""

    def snapshot(self) -> Snapshot:
        """Record the outside changes, and return the present state."""

    def write_lock(self) -> AbstractContextManager[None]:
        """Return the lock under which plans are made and written."""

    def locked_snapshot(self, *, complete: bool = False) -> AbstractContextManager[Snapshot]:
        """Take a snapshot and hold the write lock. With `complete`, raise rather than omit files for lack of room."""

    def disk(self) -> FileSystem | None:
        """Return where other programs find the files and their repositories. A draft has only its checkout."""

    def unlisted_data(self) -> Collection[str]:
        """Return the paths of the ignored data that `disk` holds, and that a plan does not see."""

    def new_disk_cache(self) -> DiskCache:
        """Return a fresh view of the files, for one plan."""

    def check_quota(self, plan: Plan) -> None:
        """Raise the `QuotaError` that writing a plan would raise, if any, and store nothing."""

    def prepare_write(
        self, plan: Plan, kind: RecordKind, requests: Sequence[Request] | None
    ) -> PreparedWrite:
        """Check a plan against the quotas, unless it is an undo, and work out the tree that it leads to."""

    def protect_data(self, now: Snapshot) -> Entry | None:
        """Save the ignored data for an interval that is about to open. Return the tree with it, if any is saved."""

    def record_data(self) -> Entry | None:
        """Record what has become of protected data. Return the tree with it, or None if none is protected."""

    def open_interval(self, interval: Interval, tree: Entry, save: Collection[str]) -> Interval:
        """Start an interval now, at this tree. The files in `save` are covered even if they are ignored."""

    def close_interval(self, interval: Interval, now: Snapshot, *, uncertain: bool) -> None:
        """End an interval at a snapshot, unless it has been ended already."""


class WorkspaceTree:
    """The `TrackedTree` of a workspace, for an actor with some quota."""

    draft_name = None
    asks_about_writes = True

    def __init__(self, resources: Resources, quota: Quota) -> None:
        self._resources = resources
        self._store = resources.store
        self._quota = quota
        self._snapshotter = snapshotter = resources.snapshotter
        self.catch_up = snapshotter.catch_up
        self.snapshot = snapshotter.snapshot
        self.write_lock = snapshotter.write_lock
        self.locked_snapshot = snapshotter.locked_snapshot
        self.new_disk_cache = snapshotter.new_disk_cache
        self.close_interval = snapshotter.close_interval
        self.record_data = resources.record_data

    def filesystem(self) -> FileSystem:
        """Return the disk."""
        return self._resources.filesystem

    def disk(self) -> FileSystem:
        """Return the disk."""
        return self._resources.filesystem

    def unlisted_data(self) -> Collection[str]:
        """Return nothing, because a plan is made on the disk itself."""
        return ()

    def check_quota(self, plan: Plan) -> None:
        """Check a plan against the last known tree, with the outside changes that planning came upon."""
        if not self._quota.limits:
            return
        self._quota.scan_moved_in(plan)
        trees = plan.source.trees
        state = self._store.state.get()
        known = SizedTree(state.latest, state.ignored_sizes)
        tree = trees.graft(known.tree, plan.source.seen)
        deltas = diff_trees(trees, known.tree, tree)
        before = SizedTree(tree, update_ignored_sizes(trees, known, tree, deltas, plan.source.seen))
        self._quota.check(plan, before, _after_plan(plan, before))

    def prepare_write(
        self, plan: Plan, kind: RecordKind, requests: Sequence[Request] | None
    ) -> PreparedWrite:
        """Prepare to write a plan to the disk. Outside changes that planning came upon get a record first."""
        store = self._store
        self._quota.scan_moved_in(plan)
        before = self._snapshotter.record_outside_changes(plan.source)
        is_protected = self.record_data() is not None
        sized_before = SizedTree(before.tree, store.state.get().ignored_sizes)
        after = _after_plan(plan, sized_before)
        if kind is not RecordKind.UNDO:
            self._quota.check(plan, sized_before, after)
        note_written = self._resources.protector.after_plan(plan) if is_protected else None

        def apply(add_to_history: Callable[[], None]) -> None:
            def commit() -> None:
                store.state.update(latest=after.tree, ignored_sizes=after.ignored_sizes)
                add_to_history()
                if note_written is not None:
                    note_written()

            if plan.actions:
                self._resources.writer.write(plan, "edit" if kind is RecordKind.APPLY else kind, commit)
            else:
                plan.source.trees.buffer.flush()
                with store.transaction(durable=True):
                    commit()

        return PreparedWrite(before, after.tree, apply)

    def protect_data(self, now: Snapshot) -> Entry:
        """Save the ignored data, up to the budget."""
        return self._resources.protector.begin(now.heads)

    def open_interval(self, interval: Interval, tree: Entry, save: Collection[str]) -> Interval:
        """Save those of some files that the tree omits, and start the interval."""
        if save:
            interval.saved = self._snapshotter.recorder.save_ignored_files(tree, save)
        interval.began_ns = file_clock_ns()
        return self._store.steps.open_interval(interval)


def _after_plan(plan: Plan, before: SizedTree) -> SizedTree:
    """Return what the last known tree will be once a plan has been applied."""
    trees = plan.source.trees
    written = {delta.path: delta.after for delta in plan.deltas} | plan.ignored_directory_modes
    tree = trees.graft(before.tree, written)
    return SizedTree(tree, update_ignored_sizes(trees, before, tree, plan.deltas, written, plan.moves))
