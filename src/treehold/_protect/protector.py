"""Saving ignored data before a step, and recording what the step did to it.

While a protected interval is open, snapshots record outside changes as they always do, knowing nothing of data. The
protector catches up at each *boundary*: when any interval opens or closes, and before a checkpoint or a write. It
compares the whole tree with that of the last boundary. If that tells more than the records since then do, it adds one
record for each interval, which *supersedes* them. So undo sees a move from `uploads/` to `src/` as one change.

Events are made from the superseded records, and never from the protector's.
"""

import contextlib
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import msgspec

from treehold._errors import CorruptStoreError, DiskFullError
from treehold._fs.protocol import FileSystem
from treehold._git.state import GitState
from treehold._objects.blobs import object_id
from treehold._objects.diff import compose_deltas, diff_trees
from treehold._objects.entry import Entry, ExclusionReason
from treehold._objects.renames import Relocation
from treehold._objects.tree import TreeBuilder
from treehold._paths.layout import Layout
from treehold._plan.plan import Plan
from treehold._protect.inventory import InventoryScan, data_tops, empty_inventory, is_same_file
from treehold._protect.repositories import add_git_changes, read_git_states
from treehold._protect.saving import DataSaver
from treehold._protect.summary import summarize_protection
from treehold._results.protection import Protection
from treehold._snapshot.snapshotter import Snapshotter
from treehold._store.codec import pack
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, RecordRow
from treehold._store.tables.state import ProtectedState

if TYPE_CHECKING:
    from treehold._protect.data_watches import DataWatches


class Protector:
    """Keeps a workspace's `ProtectedState`. The write lock must be held for each method but `close`."""

    def __init__(
        self,
        filesystem: FileSystem,
        layout: Layout,
        store: Store,
        snapshotter: Snapshotter,
        watched_backends: Callable[[], Mapping[str, FileSystem]],
    ) -> None:
        """`watched_backends` returns the mounts whose data is worth watching, by their points."""
        self._filesystem = filesystem
        self._layout = layout
        self._store = store
        self._snapshotter = snapshotter
        self._watched_backends = watched_backends
        self._watches: DataWatches | None = None

    def begin(self, repositories: Collection[str]) -> Entry:
        """Save the data and note the repositories for an interval that is about to open. Return the whole tree."""
        if self._store.is_protecting():
            return self.record_changes()
        try:
            state = self._scan(self._store.state.get().protected, is_during_step=False)
        except CorruptStoreError:
            state = self._scan(None, is_during_step=False)
        git = read_git_states(self._filesystem, self._store, repositories, state.git)
        with self._store.transaction():
            self._keep(msgspec.structs.replace(state, git=git))
        return state.tree

    def after_plan(self, plan: Plan) -> Callable[[], None]:
        """Return what to call when a plan is committed, so that its changes are not taken for outside ones."""
        state = self._store.state.get().protected
        assert state is not None
        trees = plan.source.trees
        moved_back = Relocation(plan.moves).reversed()
        written: dict[str, Entry | None] = {}
        for path, _, after in plan.deltas:
            if after is not None and not after.is_saved:
                # A plan knows nothing of the data inside what it moves.
                after = trees.lookup(state.tree, moved_back.forward(path) or path) or after
            elif after is not None and after.exclusion is ExclusionReason.IGNORED:
                after = after.with_exclusion(ExclusionReason.KEPT_ASIDE)
            written[path] = after
        new_state = msgspec.structs.replace(state, tree=trees.graft(state.tree, written))
        return lambda: self._keep(new_state)

    def summary(self) -> Protection:
        """Return what a step that began now would protect. No data is read or saved."""
        trees = self._store.builder()
        state = self._store.state.get()
        old = self._usable(state.protected, trees)
        scan = self._new_scan(trees, data_tops(trees, state.latest), old)
        inventory = scan.run(old.inventory, self._snapshotter.roots.unavailable, None)
        return summarize_protection(trees, inventory, state, self._snapshotter.new_coverage())

    def close(self) -> None:
        """Stop watching the data."""
        if self._watches is not None and self._watches.is_alive:
            self._watches.close()
        self._watches = None

    def record_changes(self) -> Entry:
        """Give the open intervals their changes since the last boundary, and return the whole tree.

        Raises:
            CorruptStoreError: The state of the last boundary is damaged. It is dropped, so that the interval can end.
        """
        try:
            return self._record_changes()
        except CorruptStoreError:
            self._store.state.update(protected=None)
            raise

    def _record_changes(self) -> Entry:
        store = self._store
        old = store.state.get().protected
        assert old is not None
        new = self._scan(old, is_during_step=True)
        git = read_git_states(self._filesystem, store, old.git, old.git)
        recorder = self._snapshotter.recorder
        deltas = list(diff_trees(store.trees, old.tree, new.tree))
        # Snapshots have recorded the covered changes that belong to nobody, and such changes to data are not kept.
        records = [record for record in recorder.build_records(old.tree, deltas) if record.interval]
        since = store.records.scan(old.sequence, backward=False)
        partial_rows = [row for row in since if row.interval and not row.is_of_saved_files]
        with store.transaction():
            if not self._says_the_same(partial_rows, [record.body for record in records]):
                for row in partial_rows:
                    store.records.save(msgspec.structs.replace(row, is_superseded=True))
                for row, body, _ in records:
                    row.has_data = True
                    store.records.add(row, self._without_false_arrivals(body, old, new))
            self._record_git_changes(old, git)
            self._keep(msgspec.structs.replace(new, git=git))
        return new.tree

    def _record_git_changes(self, old: ProtectedState, git: Mapping[str, GitState]) -> None:
        """Give what has become of the repositories to the newest interval that may have run git, if any."""
        intervals = [interval for interval in self._store.steps.intervals() if interval.may_run_anything]
        if not intervals:
            return
        deltas = add_git_changes(self._store, intervals[-1].step, old.git, git)
        record = self._snapshotter.recorder.record_of(intervals[-1], old.tree, deltas) if deltas else None
        if record is not None:
            self._store.records.add(record.row, record.body)

    def _without_false_arrivals(
        self, body: RecordBody, old: ProtectedState, new: ProtectedState
    ) -> RecordBody:
        """Return a body that does not take a file for moved in just because it was rewritten with an old mtime."""
        lookup = self._store.trees.lookup
        brought_in = [
            path
            for path in body.brought_in
            if not is_same_file(lookup(old.inventory, path), lookup(new.inventory, path))
        ]
        return body._replace(brought_in=brought_in)

    def _says_the_same(self, rows: list[RecordRow], bodies: list[RecordBody]) -> bool:
        """Return whether some records have the same net effect as some bodies that share no path."""
        composed = compose_deltas(self._store.records.body(row.sequence).deltas for row in rows)
        net = {delta for delta in composed if delta.before != delta.after}
        return net == {delta for body in bodies for delta in body.deltas}

    def _keep(self, state: ProtectedState) -> None:
        """Store the state of a boundary. A database transaction must be open."""
        state = msgspec.structs.replace(state, sequence=self._store.records.last_sequence())
        if state != self._store.state.get().protected:
            self._store.state.update(protected=state)

    def _scan(self, old: ProtectedState | None, *, is_during_step: bool) -> ProtectedState:
        """Return the state of the disk, with its objects stored. If the store is full, no new data is saved."""
        budget = self._store.state.get().protection.budget
        with contextlib.suppress(DiskFullError):
            return self._scan_within(old, budget, is_during_step=is_during_step)
        # As during a step, what is saved already stays so.
        state = self._scan_within(old, 0, is_during_step=True)
        return msgspec.structs.replace(state, ranked=b"")

    def _scan_within(
        self, old: ProtectedState | None, budget: int, *, is_during_step: bool
    ) -> ProtectedState:
        trees = self._store.builder(repair=old is None)
        watches = self._running_watches()
        try:
            latest = self._store.state.get().latest
            tops = data_tops(trees, latest)
            old = self._usable(old, trees)
            inventory = self._new_scan(trees, tops, old).run(
                old.inventory, self._snapshotter.roots.unavailable, watches, is_during_step=is_during_step
            )
            saver = DataSaver(self._filesystem, self._layout, trees, self._snapshotter.capture_options(), old)
            state = (
                saver.during_step(inventory, budget)
                if is_during_step
                else saver.before_step(inventory, budget)
            )
            tree = trees.graft(latest, {top: trees.lookup(state.data, top) for top in tops})
            trees.buffer.flush()
        except BaseException:
            trees.buffer.abandon()
            if watches is not None:
                watches.forget()
            raise
        return msgspec.structs.replace(state, tree=tree)

    def _usable(self, state: ProtectedState | None, trees: TreeBuilder) -> ProtectedState:
        """Return a state if it was made under the present options, and otherwise one with no data.

        Options that change during a step take effect when it has ended.
        """
        protection = self._store.state.get().protection
        digest = object_id(pack([protection, self._snapshotter.capture_options()]).encode())
        if state is not None and (state.options_digest == digest or self._store.is_protecting()):
            return state
        with self._store.transaction():
            self._store.data_stat_cache.forget()
            self._store.state.update(protected=None)
        if self._watches is not None:
            self._watches.forget()
        empty = empty_inventory(trees)
        return ProtectedState(empty, empty, empty, options_digest=digest, rebuildable=protection.rebuildable)

    def _new_scan(self, trees: TreeBuilder, tops: set[str], state: ProtectedState) -> InventoryScan:
        options = self._snapshotter.capture_options()
        return InventoryScan(
            self._filesystem, self._layout, self._store, trees, options, state.rebuildable, tops
        )

    def _running_watches(self) -> "DataWatches | None":
        if self._watches is None or not self._watches.is_alive:
            backends = self._watched_backends()
            if backends:
                from treehold._protect.data_watches import DataWatches

                self._watches = DataWatches(self._filesystem, self._layout, backends)
        return self._watches
