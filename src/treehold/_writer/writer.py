"""The one writer. Everything that treehold changes in a tree goes through `Writer.write`.

It makes three promises, which hold through errors, Ctrl+C, a killed process and a loss of power:

- A batch happens whole or not at all, and history agrees with the disk about which.
- Nothing is destroyed before the batch is committed. Old content is only renamed to a temporary name, so a
  rollback is renames too, and needs no free space. Containers are the exception: overlayfs copies what it
  renames (`gather.py`), and a bind-mounted file is written over, and put back from the store (`in_place.py`).
- What another program writes meanwhile is kept. The batch fails, or that content is saved in the store.

They follow from the order of the writes, each of which is durable before the next begins:

1. The content that will be displaced, the content that will arrive, and the journal entry go into the store.
   The journal says STAGING.
2. New content is made under temporary names (`stage.py`).
3. The journal says APPLYING. The actions are carried out (`apply.py`) in the order that `order.py` chose, and
   each is durable before any that depends on it.
4. One database transaction adds the batch to history and says COMMITTED. This is the commit point.
5. The temporary files are removed (`cleanup.py`), and then the journal entry. Nobody waits for these to be
   durable, so the journal entries of many batches are dropped together.

Whatever stops a batch, the journal's phase alone decides what becomes of it: before step 4 it is rolled back,
and after step 4 it stands. The same code does this after an error and, in any process, after a crash.

tests/faults injects a fault at each system call and each database write. Run it after any change here.
"""

import contextlib
from collections.abc import Callable, Collection

from treehold._disk.progress import ProgressHandler, ProgressMeter
from treehold._errors import DiskFullError, RollbackError, TreeholdError, errors_at
from treehold._fs.protocol import FileSystem
from treehold._objects.entry import UNKNOWN_DIRECTORY_MODE, Entry, Kind, is_saved_directory
from treehold._objects.tree import TreeBuilder
from treehold._paths.layout import Layout
from treehold._paths.names import parent, self_and_ancestors
from treehold._plan.plan import Plan
from treehold._store.store import Store
from treehold._store.tables.journal import Batch, Op, Phase
from treehold._store.tables.records import RecordBody, RecordKind, RecordRow
from treehold._store.tables.steps import StepKind, StepRow
from treehold._tracing import warn
from treehold._writer.apply import BatchApplier
from treehold._writer.cleanup import BatchCleanup, temporary_names
from treehold._writer.content import check_content, list_new_entries
from treehold._writer.fsync import sync_all
from treehold._writer.order import changed_paths, make_batch, split_by_mount
from treehold._writer.stage import restore_directory_modes, stage

_MAX_DEFERRED_BATCHES = 16
"""How many cleaned-up batches wait in the journal before they are dropped together."""
_MAX_ACTIONS_TO_DEFER = 16
"""A larger batch is dropped from the journal at once."""


class Writer:
    """Writes plans to one tree, and recovers its interrupted batches. Hold the write lock for every method.

    Attributes:
        recoveries: The recovery records that this writer has added to history.
        cleaned_up: The ids of our committed batches whose temporary files are removed, but that are still in
            the journal. Each has the directories that must be synced before it can be dropped from there.
    """

    def __init__(self, filesystem: FileSystem, store: Store, progress: ProgressHandler | None) -> None:
        self.recoveries: list[RecordRow] = []
        self.cleaned_up: dict[str, set[str]] = {}
        self._filesystem = filesystem
        self._store = store
        self._progress = progress

    def write(self, plan: Plan, title: str, commit: Callable[[], None]) -> None:
        """Carry out a plan, all or nothing.

        If this returns, the batch is durable. If it raises any `TreeholdError` but `RollbackError`, the batch
        has been rolled back. After an interrupt, such as Ctrl+C, it may be either.

        Args:
            plan: The changes, and what the disk held when they were planned.
            title: A noun for the operation, such as "restore", for messages.
            commit: Adds the batch to history. It is called inside the transaction that is the commit point.

        Raises:
            RaceError: Another program changed one of the paths after it was planned.
            RollbackError: The batch failed, and so did its rollback. The next `recover` tries that again.
        """
        store = self._store
        trees = plan.source.trees
        batch = make_batch(plan, title)
        # Staging checks the content as it goes. A file that is written in place is not staged.
        check_content(trees, [action for action in batch.actions if action.in_place])
        staged_actions = [action for action in batch.actions if not action.in_place]
        entries = list_new_entries(trees, staged_actions) if plan.stage is None else []
        meter = ProgressMeter(self._progress, "writing", len(entries))
        applier = BatchApplier(self._filesystem, trees, batch)
        trees.buffer.wait()
        self._drop_finished_if_affected(batch)

        with contextlib.ExitStack() as tree_lock, errors_at(None):
            has_tree_lock = False
            try:
                # Step 1.
                with store.transaction(durable=True):
                    trees.buffer.flush()
                    store.journal.begin(batch)

                # Step 2. Readers can go on meanwhile, because no real name changes.
                if plan.stage is None:
                    stage(self._filesystem, plan, batch, entries, meter)
                    meter.finish()
                else:
                    plan.stage(batch)

                # Step 3.
                tree_lock.enter_context(store.tree_lock(shared=False))
                has_tree_lock = True
                store.journal.advance(batch, Phase.APPLYING)
                applier.apply(plan.source.stats, store.journal)

                # Step 4.
                with store.transaction(durable=True):
                    commit()
                    link_targets = {existing for existing, _ in plan.hard_link_groups if existing}
                    store.state.touch(_touched_paths(batch) | link_targets)
                    store.journal.advance(batch, Phase.COMMITTED)
            except BaseException as cause:
                if not has_tree_lock:
                    tree_lock.enter_context(store.tree_lock(shared=False))
                phase = self._handle_failure(batch, cause)
                # SQLite can report an error for a commit that took effect. Raising it would tell the caller
                # that nothing had changed.
                if phase is Phase.COMMITTED and isinstance(cause, Exception):
                    return
                raise

            # Step 5. Readers wait for it only if some directories have yet to be made read-only.
            if not batch.modes_after:
                tree_lock.close()
            self._finish_committed(batch, applier)

    def drop_finished_batches(self) -> None:
        """Make the removal of the `cleaned_up` batches' temporary files durable, and drop their journal entries.

        A failure is ignored, because the next `recover`, in any process, finds the entries and does the same.
        """
        batches = self.cleaned_up
        self.cleaned_up = {}
        if batches:
            with contextlib.suppress(OSError, TreeholdError):
                sync_all(self._filesystem, _all_directories(batches))
                self._store.journal.end(list(batches))

    def recover(self, layout: Layout, unavailable: Collection[str]) -> None:
        """Finish every batch that was interrupted: roll it back unless it was committed, and clean up after it.

        Args:
            layout: Tells which mount each path is in.
            unavailable: The mount points that cannot be reached. What a batch did in one of these stays in the
                journal until that mount is back.

        Raises:
            RollbackError: A batch is still half applied. Failures that leave only temporary files are ignored.
        """
        journal = self._store.journal
        if unavailable:
            self._split_batches(layout, unavailable)
        for id, phase in journal.phases(unavailable).items():
            if id in self.cleaned_up:
                continue
            batch = journal.get(id)
            try:
                with self._store.tree_lock(shared=False):
                    applier = BatchApplier(self._filesystem, self._store.trees, batch)
                    self._finish(batch, phase, applier, is_recovery=True)
            except (OSError, TreeholdError) as error:
                if journal.phases().get(id) is Phase.APPLYING:
                    what = f"an earlier {batch.title} was cut off"
                    raise _rollback_error(what, cause=None, rollback_cause=error) from error

    def _split_batches(self, layout: Layout, unavailable: Collection[str]) -> None:
        """Split each interrupted batch that involves an unavailable mount, so that its other parts can recover."""
        journal = self._store.journal
        for id, phase in journal.phases(unavailable).items():
            if id in self.cleaned_up:
                continue
            batch = journal.get(id)
            parts = split_by_mount(batch, layout)
            if parts.keys() & unavailable:
                journal.split(batch, phase, parts)

    def _drop_finished_if_affected(self, batch: Batch) -> None:
        """Drop the `cleaned_up` batches now, if this batch changes a directory that held their temporary files.

        A loss of power can bring those files back. Recovery finds them only at the paths in the journal, so
        no directory above them may move until their removal is durable.
        """
        ancestors: set[str] = set()
        for directory in _all_directories(self.cleaned_up):
            ancestors.update(self_and_ancestors(directory))
        if ancestors and any(changed_paths(action) & ancestors for action in batch.actions):
            self.drop_finished_batches()

    def _finish_committed(self, batch: Batch, applier: BatchApplier) -> None:
        """Clean up after a batch that stands, trying twice. What is left after that, `recover` removes later.

        Errors of the disk or the store are not raised, because the write has succeeded.
        """
        try:
            self._finish(batch, Phase.COMMITTED, applier, may_defer=True)
        except BaseException as error:
            with contextlib.suppress(OSError, TreeholdError):
                self._finish(batch, Phase.COMMITTED, applier)
            if not isinstance(error, OSError | TreeholdError):
                raise

    def _handle_failure(self, batch: Batch, cause: BaseException) -> Phase | None:
        """Finish a batch whose `write` raised, and return the phase that it had reached, or None if it had none."""
        phase = None
        try:
            # Only the journal knows whether the commit took effect. An error from the commit does not tell.
            phase = self._store.journal.phases().get(batch.id)
            if phase in (Phase.STAGING, Phase.APPLYING):
                self._overwrite_failed_commit(batch)
            if phase is not None:
                applier = BatchApplier(self._filesystem, self._store.trees, batch)
                self._finish(batch, phase, applier)
        except (OSError, TreeholdError) as error:
            if phase is not Phase.COMMITTED:
                reason = str(cause) or type(cause).__name__
                what = f"the {batch.title} failed ({reason})"
                raise _rollback_error(what, cause=cause, rollback_cause=error) from cause
        return phase

    def _overwrite_failed_commit(self, batch: Batch) -> None:
        """Make a harmless durable write, so that a database commit that failed can never take effect.

        A commit whose sync failed is still in SQLite's log, and would count after a crash until it is written
        over. The journal would then give a later phase for a batch that we had begun to roll back.
        """
        with contextlib.suppress(TreeholdError), self._store.transaction(durable=True):
            self._store.state.touch(_touched_paths(batch))

    def _finish(
        self,
        batch: Batch,
        phase: Phase,
        applier: BatchApplier,
        *,
        is_recovery: bool = False,
        may_defer: bool = False,
    ) -> None:
        """Take a batch from any phase to its end. If this is interrupted, it can be run again.

        Args:
            batch: A batch that is in the journal.
            phase: Its phase there. It is rolled back if this is `APPLYING`.
            applier: An applier for the batch.
            is_recovery: The batch's own caller is gone, so a rollback is always reported in history.
            may_defer: A small batch may wait in `cleaned_up`, which spares it a sync and a transaction.
        """
        if phase is Phase.APPLYING:
            left_alone = applier.roll_back()
            _retry_if_disk_full(lambda: self._mark_rolled_back(batch, left_alone, is_recovery=is_recovery))
        self._remove_temporary_files(batch, phase, applier)

        modes = batch.modes_after if phase is Phase.COMMITTED else batch.modes_before
        directories = {parent(name) for action in batch.actions for name in temporary_names(action)}
        has_read_only_directories = bool(modes or batch.modes_before)
        if may_defer and not has_read_only_directories and len(batch.actions) <= _MAX_ACTIONS_TO_DEFER:
            self.cleaned_up[batch.id] = directories
            if len(self.cleaned_up) >= _MAX_DEFERRED_BATCHES:
                self.drop_finished_batches()
            return
        # The removals must be durable before their directories become read-only or the journal forgets them.
        sync_all(self._filesystem, directories)
        restore_directory_modes(self._filesystem, modes)
        _retry_if_disk_full(lambda: self._drop_from_journal(batch, phase))

    def _mark_rolled_back(self, batch: Batch, left_alone: list[str], *, is_recovery: bool) -> None:
        """Advance the journal to `ROLLED_BACK`, and add to history what no error will tell the user."""
        with self._store.transaction(durable=True):
            if is_recovery or left_alone:
                label = f"took back an unfinished {batch.title}"
                self._record_recovery(label, self._store.builder(), left_alone=left_alone, rescued={})
            self._store.journal.advance(batch, Phase.ROLLED_BACK)

    def _remove_temporary_files(self, batch: Batch, phase: Phase, applier: BatchApplier) -> None:
        """Remove a batch's temporary files, first saving in history whatever another program wrote to them."""
        cleanup = BatchCleanup(self._filesystem, self._store.trees, applier.inspector, batch)
        foreign_files = cleanup.remove_known_files(may_hold_old_content=phase is not Phase.STAGING)
        if foreign_files:
            trees = self._store.builder(repair=True)
            rescued = cleanup.save_foreign_files(self._store, trees, foreign_files)
            label = f"saved what another program wrote during the {batch.title}"
            self._record_recovery(label, trees, left_alone=[], rescued=rescued)
        cleanup.remove_foreign_files(foreign_files)

    def _drop_from_journal(self, batch: Batch, phase: Phase) -> None:
        with self._store.transaction():
            # A scan that is under way may have seen what has just been rolled back, or the writable modes.
            if phase is not Phase.COMMITTED or batch.modes_after:
                self._store.state.touch(_touched_paths(batch))
            self._store.journal.end([batch.id])

    def _record_recovery(
        self, label: str, trees: TreeBuilder, *, left_alone: list[str], rescued: dict[str, Entry]
    ) -> None:
        """Add a recovery step to history, durably.

        The step changes nothing. Its tree *before* is the last known tree with the `rescued` entries put in,
        which keeps them from compaction and lets the user read them at the revision `sN^`.
        """
        latest = self._store.state.get().latest
        ancestors = {ancestor for path in rescued for ancestor in self_and_ancestors(parent(path))}
        missing_ancestors = {
            path: Entry(Kind.DIRECTORY, UNKNOWN_DIRECTORY_MODE)
            for path in ancestors
            if not is_saved_directory(trees.lookup(latest, path))
        }
        before = trees.graft(latest, missing_ancestors | rescued)
        trees.buffer.flush()
        with self._store.transaction(durable=True):
            step = StepRow(
                kind=StepKind.RECOVERY,
                author=None,
                label=label,
                parent=None,
                before=before,
                after=latest,
                heads_before={},
                heads_after={},
            )
            self._store.steps.add(step)
            record = RecordRow(
                kind=RecordKind.RECOVERY,
                step=step.number,
                author=None,
                changed=False,
                left_alone=left_alone,
                rescued=[path for path, entry in rescued.items() if not entry.is_directory],
            )
            self._store.records.add(record, RecordBody(deltas=[], moves=[]))
            self.recoveries.append(record)
        warn("%r: a write that had been cut off was recovered.", self._store.directory)


def _retry_if_disk_full(write: Callable[[], None]) -> None:
    """Write to the store, twice if need be: on a full disk, the first failure releases the store's reserve."""
    try:
        write()
    except DiskFullError:
        write()


def _all_directories(cleaned_up: dict[str, set[str]]) -> set[str]:
    return {directory for directories in cleaned_up.values() for directory in directories}


def _touched_paths(batch: Batch) -> set[str]:
    """Return the paths at which a batch changes the tree, apart from its temporary names."""
    paths = set(batch.modes_before)
    for action in batch.actions:
        paths.add(action.path)
        # A move by way of a temporary name has its real source in its `DETACH` action.
        if action.op is Op.MOVE and not action.temporary:
            paths.add(action.source)
    return paths


def _rollback_error(
    what: str, *, cause: BaseException | None, rollback_cause: BaseException
) -> RollbackError:
    error = RollbackError(
        f"{what}, and rolling it back failed too ({rollback_cause}).",
        hint="Nothing is lost. Fix the cause, and the next operation will finish the rollback.",
    )
    error.cause = cause
    error.rollback_cause = rollback_cause
    return error
