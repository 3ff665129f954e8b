"""The one writer. Everything that treehold changes in a tree goes through `write`.

The order of writes, each durable before the next:

1. What will be displaced, what will arrive, and the journal go into the store.
2. New content is made under temporary names.
3. The journal says LANDING. The actions are carried out, each durable before one that depends on it.
4. One transaction adds the batch to history and says COMMITTED.
5. Temporary files are removed, and then the journal. Nobody waits for these to be durable, so the
   journal entries of many batches are dropped together.

Whatever stops it, the journal's phase decides: before 4 the batch is taken back, after 4 it stands.
"""

import contextlib
from collections.abc import Callable, Collection

from treehold._disk.progress import ProgressHandler, ProgressMeter
from treehold._errors import DiskFullError, RollbackError, TreeholdError, errors_at
from treehold._fs.protocol import FileSystem
from treehold._objects.entry import Entry, Kind, is_saved_directory
from treehold._objects.tree import TreeBuilder
from treehold._paths.layout import Layout
from treehold._paths.names import parent, self_and_ancestors
from treehold._plan.plan import Plan
from treehold._store.store import Store
from treehold._store.tables.journal import Batch, Op, Phase
from treehold._store.tables.records import RecordBody, RecordKind, RecordRow
from treehold._store.tables.steps import StepKind, StepRow
from treehold._writer.apply import BatchApplier
from treehold._writer.cleanup import BatchCleanup
from treehold._writer.fsync import sync_all
from treehold._writer.order import by_mount, ends, make_batch
from treehold._writer.stage import check_content, set_modes, stage

_MAX_SWEPT = 16


class Writer:
    """The turn must be held for each method."""

    def __init__(self, filesystem: FileSystem, store: Store, progress: ProgressHandler | None) -> None:
        self.recoveries: list[RecordRow] = []
        self._filesystem = filesystem
        self._store = store
        self._progress = progress
        self.cleaned_up: dict[str, set[str]] = {}
        """Our batches that have ended but for the journal, each with the directories still to be synced."""

    def write(self, plan: Plan, title: str, commit: Callable[[], None]) -> None:
        """Carry out a plan, all or nothing. `commit` adds it to history, in the deciding transaction."""
        store, trees = self._store, plan.source.trees
        meter = ProgressMeter(self._progress, "writing", check_content(trees, plan.actions))
        batch = make_batch(plan, title)
        landing = BatchApplier(self._filesystem, trees, batch)
        trees.buffer.wait()
        self._drop_swept_beneath(batch)
        with contextlib.ExitStack() as exclusive, errors_at(None):
            is_exclusive = False
            try:
                with store.transaction(durable=True):
                    trees.buffer.flush()
                    store.journal.begin(batch)
                stage(self._filesystem, plan, batch, meter)
                meter.finish()
                exclusive.enter_context(store.tree_lock(shared=False))
                is_exclusive = True
                store.journal.advance(batch, Phase.APPLYING)
                landing.apply(plan.source.stats)
                with store.transaction(durable=True):
                    commit()
                    store.state.touch(
                        _touched(batch) | {linked for linked, _ in plan.hard_link_groups if linked}
                    )
                    store.journal.advance(batch, Phase.COMMITTED)
            except BaseException as cause:
                if not is_exclusive:
                    exclusive.enter_context(store.tree_lock(shared=False))
                # An error may be reported after the deciding transaction. To raise it would say "nothing changed".
                if self._abort(batch, cause) is Phase.COMMITTED and isinstance(cause, Exception):
                    return
                raise
            if not batch.modes_after:
                exclusive.close()
            self._tidy(batch, landing)

    def end_cleaned_up(self) -> None:
        """Whoever finds these in the journal first would do the same, so a failure here does no harm."""
        swept, self.cleaned_up = self.cleaned_up, {}
        if swept:
            with contextlib.suppress(OSError, TreeholdError):
                sync_all(self._filesystem, set[str]().union(*swept.values()))
                self._store.journal.end(list(swept))

    def recover(self, layout: Layout, away: Collection[str]) -> None:
        """End every batch that was cut off. What it did in a mount that is `away` waits until that is back."""
        journal = self._store.journal
        for id, phase in journal.phases(away).items() if away else ():
            if (
                id not in self.cleaned_up
                and (parts := by_mount(batch := journal.get(id), layout)).keys() & away
            ):
                journal.split(batch, phase, parts)
        for id, phase in journal.phases(away).items():
            if id in self.cleaned_up:
                continue
            batch = journal.get(id)
            try:
                with self._store.tree_lock(shared=False):
                    self._end(
                        batch, phase, BatchApplier(self._filesystem, self._store.trees, batch), crashed=True
                    )
            except (OSError, TreeholdError) as error:
                if journal.phases().get(id) is Phase.APPLYING:
                    raise _rollback_error(f"an earlier {batch.title} was cut off", None, error) from error

    def _drop_swept_beneath(self, batch: Batch) -> None:
        """A loss of power can bring back their temporary files, which must then be where the journal says."""
        holders = {
            above
            for directory in set[str]().union(*self.cleaned_up.values())
            for above in self_and_ancestors(directory)
        }
        if holders and any(ends(action) & holders for action in batch.actions):
            self.end_cleaned_up()

    def _tidy(self, batch: Batch, landing: BatchApplier) -> None:
        """The batch stands. What a second try leaves too, the next operation will remove."""
        try:
            self._end(batch, Phase.COMMITTED, landing, lazily=True)
        except BaseException as error:
            with contextlib.suppress(OSError, TreeholdError):
                self._end(batch, Phase.COMMITTED, landing)
            if not isinstance(error, OSError | TreeholdError):
                raise

    def _abort(self, batch: Batch, cause: BaseException) -> Phase | None:
        """Returns how far the batch had come."""
        phase = None
        try:
            # The journal knows whether the deciding transaction went through; an error from it does not.
            phase = self._store.journal.phases().get(batch.id)
            if phase in (Phase.STAGING, Phase.APPLYING):
                self._bury_failed_commit(batch)
            if phase is not None:
                self._end(batch, phase, BatchApplier(self._filesystem, self._store.trees, batch))
        except (OSError, TreeholdError) as error:
            if phase is not Phase.COMMITTED:
                what = f"the {batch.title} failed ({str(cause) or type(cause).__name__})"
                raise _rollback_error(what, cause, error) from cause
        return phase

    def _bury_failed_commit(self, batch: Batch) -> None:
        """One whose sync failed is still in SQLite's log, and would count after a crash until it is written over."""
        with contextlib.suppress(TreeholdError), self._store.transaction(durable=True):
            self._store.state.touch(_touched(batch))

    def _end(
        self,
        batch: Batch,
        phase: Phase,
        landing: BatchApplier,
        *,
        crashed: bool = False,
        lazily: bool = False,
    ) -> None:
        left_alone: list[str] = []
        if phase is Phase.APPLYING:
            left_alone = landing.roll_back()
            self._even_if_full(lambda: self._end_landing(batch, left_alone, crashed))
        sweeper = BatchCleanup(self._filesystem, self._store.trees, landing.inspector, batch)
        foreign_files = sweeper.sweep(has_displaced=phase is not Phase.STAGING)
        if foreign_files:
            trees = self._store.builder(repair=True)
            rescued = sweeper.save(self._store, trees, foreign_files)
            self._report(f"saved what another program wrote during the {batch.title}", [], rescued, trees)
        sweeper.finish(foreign_files)
        modes = batch.modes_after if phase is Phase.COMMITTED else batch.modes_before
        directories = {parent(action.temporary) for action in batch.actions if action.temporary}
        if lazily and not (modes or batch.modes_before) and len(batch.actions) <= _MAX_SWEPT:
            self.cleaned_up[batch.id] = directories
            if len(self.cleaned_up) >= _MAX_SWEPT:
                self.end_cleaned_up()
            return
        sync_all(self._filesystem, directories)
        set_modes(self._filesystem, modes)
        self._even_if_full(lambda: self._forget(batch, phase))

    def _end_landing(self, batch: Batch, left_alone: list[str], crashed: bool) -> None:
        with self._store.transaction(durable=True):
            if crashed or left_alone:
                self._report(f"took back an unfinished {batch.title}", left_alone, {}, self._store.builder())
            self._store.journal.advance(batch, Phase.ROLLED_BACK)

    def _forget(self, batch: Batch, phase: Phase) -> None:
        with self._store.transaction():
            if phase is not Phase.COMMITTED or batch.modes_after:
                self._store.state.touch(_touched(batch))
            self._store.journal.end([batch.id])

    def _report(
        self, label: str, left_alone: list[str], rescued: dict[str, Entry], trees: TreeBuilder
    ) -> None:
        latest = self._store.state.get().latest
        way = {
            above: Entry(Kind.DIRECTORY, 0o755)
            for path in rescued
            for above in self_and_ancestors(parent(path))
        }
        missing = {
            path: entry for path, entry in way.items() if not is_saved_directory(trees.lookup(latest, path))
        }
        before = trees.graft(latest, missing | rescued)
        trees.buffer.flush()
        with self._store.transaction(durable=True):
            step = self._store.steps.add(
                StepRow(StepKind.RECOVERY, None, label, None, before, latest, {}, {})
            )
            files = [path for path, entry in rescued.items() if not entry.is_directory]
            row = RecordRow(
                RecordKind.RECOVERY, step.number, None, False, left_alone=left_alone, rescued=files
            )
            self.recoveries.append(self._store.records.add(row, RecordBody([], [])))

    @staticmethod
    def _even_if_full(write: Callable[[], None]) -> None:
        try:
            write()
        except DiskFullError:
            write()  # the store has given up its reserve


def _touched(batch: Batch) -> set[str]:
    moved = (action.source for action in batch.actions if action.op is Op.MOVE and not action.temporary)
    return {*batch.modes_before, *moved, *(action.path for action in batch.actions)}


def _rollback_error(what: str, cause: BaseException | None, rollback_cause: BaseException) -> RollbackError:
    error = RollbackError(
        f"{what}, and taking it back failed too ({rollback_cause}).",
        hint="Nothing is lost. Mend the cause, and the next operation will finish taking it back.",
    )
    error.cause, error.rollback_cause = cause, rollback_cause
    return error
