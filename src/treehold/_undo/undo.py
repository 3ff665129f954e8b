"""Carrying out an undo or a redo. A redo is the undo of an undo, so they differ only in what they select."""

from collections.abc import Callable, Collection, Iterable, Set
from dataclasses import dataclass, replace

import msgspec

from treehold._arguments import check_text
from treehold._context.context import Context
from treehold._disk.disk_cache import DiskCache
from treehold._disk.symlinks import try_resolve_links
from treehold._disk.view import DiskView
from treehold._errors import InvalidArgumentError, NotPermittedError, UnsupportedError
from treehold._history.applied import Applied
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import find_step, resolve_revision
from treehold._history.writing.current_step import enclosing_step
from treehold._history.writing.history_writer import HistoryWriter
from treehold._history.writing.run_mutation import authorize_plan, run_mutation
from treehold._objects.diff import compose_deltas
from treehold._paths.names import ROOT, Paths, enclosing
from treehold._plan.apply_delta import conflict_error
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan, make_plan
from treehold._results.find_hunks import parse_hunks
from treehold._results.history import Revision, Step
from treehold._results.hunk import Hunk, HunkName
from treehold._results.skipped import Reason
from treehold._snapshot.snapshotter import Snapshot
from treehold._sqlite_files import main_file
from treehold._store.store import Store
from treehold._store.tables.records import Recording, RecordKind, RecordRow, Reversal
from treehold._store.tables.steps import StepRow
from treehold._text.merge import MAX_MERGE_BYTES
from treehold._undo.commits import without_overlaps
from treehold._undo.databases import databases_left, find_databases, obstacles_to_undo, with_whole_databases
from treehold._undo.git_head import check_undo, git_notes
from treehold._undo.hunks import ChosenHunks, choose_hunks, with_partial_files
from treehold._undo.plan_undo import (
    as_shown,
    ignore_files_to_keep,
    keep_directories_of,
    plan_undo,
    set_aside,
    with_both_ends_of_moves,
)
from treehold._undo.renamed_files import NewPaths, RenamedFiles, missing_files
from treehold._undo.select_steps import Selection, StepSelector
from treehold._undo.stops import has_stopped_before, pass_stops, paths_in_use

_RETRYABLE = (
    Reason.READ_ONLY,
    Reason.BLOCKED,
    Reason.IN_USE,
    Reason.OVERSIZE,
    Reason.NO_ROOM,
    Reason.CHANGED_SINCE,
    Reason.DATABASE,
)
"""A path that is skipped for one of these reasons is tried again when its step is asked for by its id."""


def undo(
    context: Context,
    step: str | Step | None,
    *,
    by: str | None,
    since: Revision,
    paths: Paths,
    skip_conflicts: bool,
    dry_run: bool,
    force: bool,
    hunks: str | Hunk | Iterable[str | Hunk] | None,
) -> Applied:
    """Reverse a step, by default the latest in effect; or all that were made `by` someone or `since` a revision.

    If there is nothing to reverse, the result has nothing in `reverted`.
    """
    named = _normalize_paths(context, paths)
    check_text("by", by)
    if step is not None and (by is not None or since is not None):
        raise InvalidArgumentError("give either a step, or by and since.")
    if hunks is not None and (by is not None or since is not None or named is not None):
        raise InvalidArgumentError("hunks belong to one step, so give no by, since or paths with them.")
    row = None if step is None else find_step(context.store, step)
    if row is not None:
        _check_in_history(context.store, row)

    caller = context.actor.author
    author = (by or caller) if row is None else row.author
    if caller is not None and author != caller:
        raise NotPermittedError(f"a workspace opened by {caller!r} undoes only that author's steps.")
    sequence = 0 if since is None else resolve_revision(context.store, since).sequence

    def select(selector: StepSelector) -> Selection:
        if row is not None:
            return selector.step(row)
        if by is None and since is None:
            return selector.latest(author, inside=enclosing_step(context))
        return selector.all_by(author, since=sequence)

    operation = _UndoOperation(
        context,
        RecordKind.UNDO,
        select,
        is_latest=row is None and by is None and since is None,
        is_by_id=row is not None,
        paths=named,
        hunks=None if hunks is None else parse_hunks(hunks),
        skip_conflicts=skip_conflicts,
        dry_run=dry_run,
        force=force,
    )
    return run_mutation(context, operation.attempt)


def redo(context: Context, *, paths: Paths, skip_conflicts: bool, dry_run: bool, force: bool) -> Applied:
    """Reverse the latest undo that is still in effect."""
    operation = _UndoOperation(
        context,
        RecordKind.REDO,
        select=lambda selector: selector.latest_undo(context.actor.author),
        paths=_normalize_paths(context, paths),
        skip_conflicts=skip_conflicts,
        dry_run=dry_run,
        force=force,
    )
    return run_mutation(context, operation.attempt)


def undo_steps(context: Context, steps: list[int], *, dry_run: bool) -> Applied:
    """Reverse the steps that have these numbers, all in one step."""
    operation = _UndoOperation(
        context, RecordKind.UNDO, select=lambda selector: selector.steps(steps), dry_run=dry_run
    )
    return run_mutation(context, operation.attempt)


def _check_in_history(store: Store, step: StepRow) -> None:
    """Raise unless a step has changed the files that the undo would change."""
    is_in_draft = bool(store.scope.parts)
    if store.scope.has_step(step.draft, step.number):
        return
    if not is_in_draft and store.steps.commits_of(step.number):
        return
    if step.draft is None:
        raise InvalidArgumentError(
            f"s{step.number} is a step of the workspace, not of this draft.",
            hint="Undo it there, and rebase.",
        )
    draft = "a transaction" if step.draft_name is None else f"the draft {step.draft_name!r}"
    reason = "not of this one" if is_in_draft else "and has not been committed"
    raise InvalidArgumentError(
        f"s{step.number} is a step of {draft}, {reason}.", hint="Undo it in that draft."
    )


def _normalize_paths(context: Context, paths: Paths) -> set[str] | None:
    """Return the caller's paths, and where they lead. History knows a path through a link by where it leads."""
    named = context.layout.normalize_all(paths)
    if not named:
        return named
    view = DiskView(context.tree.filesystem())
    return named | {try_resolve_links(view, path, context.layout) for path in named}


def _old_paths_of(paths: Collection[str], new_paths: NewPaths) -> set[str]:
    """Return the paths that history has for the renamed files that are now at `paths`."""
    return {old for renames in new_paths.values() for old, new in renames.items() if new in paths}


@dataclass(frozen=True)
class _UndoOperation:
    """One call of undo or redo, with its options."""

    context: Context
    kind: RecordKind
    select: Callable[[StepSelector], Selection]
    is_latest: bool = False
    """Whether it is a plain undo."""
    is_by_id: bool = False
    """Whether it is the undo of one step that the caller named."""
    paths: set[str] | None = None
    hunks: list[HunkName] | None = None
    skip_conflicts: bool = False
    dry_run: bool = False
    force: bool = False

    def attempt(self) -> Applied:
        """Select, plan and write. After a race with another program, this may be called again.

        It walks the tree only if a step is still being recorded, or if a file may have been renamed.
        """
        context = self.context
        if context.resources.recording is not Recording.FULL:
            raise UnsupportedError(
                f"this workspace has recording={context.resources.recording.value!r}, which gives up undo."
            )
        if not context.store.steps.intervals():
            with context.tree.write_lock():
                files = context.tree.filesystem()
                selection = self.select(StepSelector(context.store, self.paths))
                if not self._may_be_new_names(selection) and not missing_files(files, selection):
                    renamed = RenamedFiles(context.store, files)
                    return self._reverse(selection, self._paths_in_history(selection, renamed), new_paths={})

        with context.tree.locked_snapshot():
            context.tree.record_data()
            renamed = RenamedFiles(context.store, context.tree.filesystem())
            selection = self.select(StepSelector(context.store, self.paths))
            if self._may_be_new_names(selection):
                selection = self.select(StepSelector(context.store, self.paths, renamed.other_names))
            paths = self._paths_in_history(selection, renamed)
            return self._reverse(selection, paths, renamed.new_paths(selection, paths))

    def _may_be_new_names(self, selection: Selection) -> bool:
        """Return whether the caller's paths matched nothing, so that history may know them by other names."""
        return bool(self.paths) and not selection.records

    def _paths_in_history(self, selection: Selection, renamed: RenamedFiles) -> set[str] | None:
        """Return the paths whose changes are to be reversed, or None for all."""
        if self.paths is None:
            return None
        return with_both_ends_of_moves(renamed.with_old_names(self.paths, selection), selection.bodies)

    def _reverse(self, selection: Selection, paths: set[str] | None, new_paths: NewPaths) -> Applied:
        """Check, plan, authorize and write the reversal of a selection. The write lock must be held."""
        results = ResultBuilder(self.context)
        skipped = dict.fromkeys(selection.uncertain, Reason.UNCERTAIN)
        if selection.is_compacted:
            skipped[ROOT] = Reason.COMPACTED
        stopped_at = None if selection.stopped_at is None else results.step(selection.stopped_at)
        if not selection.records:
            return replace(results.nothing_applied(skipped), stopped_at=stopped_at)

        disk = self.context.tree.new_disk_cache()
        chosen = self._choose_hunks(results, selection)
        recorded_paths = [{delta.path for delta in body.deltas} for body in selection.bodies]
        selection = with_partial_files(self.context.store, disk.trees.buffer, selection, chosen)
        if self.hunks is None:
            selection = without_overlaps(self.context.store, disk.trees.buffer, selection)
        else:
            chosen.whole_paths = with_both_ends_of_moves(chosen.whole_paths, selection.bodies)
            paths = chosen.whole_paths | chosen.blocks.keys()
            if not paths:
                return results.nothing_applied({})
        self._check_reversible(selection)
        databases = find_databases(disk, (delta for body in selection.bodies for delta in body.deltas))
        if paths is not None:
            paths = with_whole_databases(paths, databases)
        plan, left = self._plan(disk, selection, paths, new_paths, databases)
        deltas = compose_deltas(body.deltas for body in reversed(selection.bodies))
        set_aside(
            plan,
            {delta.path for body in selection.bodies for delta in body.deltas if delta.is_kept_aside},
            wanted={delta.path: delta.before for delta in deltas}.get,
        )
        # A quota never stands in the way of an undo.
        tree = self.context.tree
        check_quota = None if self.kind is RecordKind.UNDO else tree.check_quota
        asks_nobody = self.dry_run or not tree.asks_about_writes
        authorize_plan(self.context.authorizer, results, plan, dry_run=asks_nobody, check_quota=check_quota)

        steps = {owners[0].number: owners[0] for owners in reversed(selection.owners)}
        notes = git_notes(steps.values()) if paths is None else ()
        # Whoever passes `skip_conflicts` has asked to leave those files.
        has_failed = not plan.actions and bool(left or notes) and Reason.CONFLICT not in left.values()
        pending = self._pending_paths(paths, left, has_failed=has_failed)
        is_repeat = (
            self.is_latest and has_failed and has_stopped_before(self.context.store, selection.records)
        )

        step = None
        if not (self.dry_run or is_repeat):
            to_retry = {
                path for path, reason in left.items() if reason is Reason.CONFLICT or reason in _RETRYABLE
            }
            to_retry |= _old_paths_of(to_retry, new_paths)
            reversed_paths = (
                None if paths is None else sorted(paths - (chosen.blocks.keys() - chosen.whole_paths))
            )
            reversals = [
                Reversal(
                    by=0,
                    paths=reversed_paths,
                    left=sorted(to_retry),
                    pending=sorted(pending),
                    blocks={
                        path: chosen.blocks[path]
                        for path in (own & chosen.blocks.keys()) - left.keys() - to_retry
                    },
                )
                for own in recorded_paths
            ]
            step = self._write(plan, selection, reversals)
        reverted = tuple(results.step(row) for row in selection.steps)
        if pending and (self.is_latest or self.is_by_id):
            stopped_at = reverted[0]
        # A caller that undoes until nothing is reverted must come to an end.
        result = results.applied(
            as_shown(plan), skipped | left, step, reverted=() if is_repeat else reverted, dry_run=self.dry_run
        )
        return replace(result, notes=(*result.notes, *notes), stopped_at=stopped_at)

    def _choose_hunks(self, results: ResultBuilder, selection: Selection) -> ChosenHunks:
        if self.hunks is None:
            return ChosenHunks()
        number = selection.steps[0].number
        changes = results.step_changes(number, max_text_bytes=MAX_MERGE_BYTES)
        return choose_hunks(f"s{number}", changes, self.hunks, selection)

    def _pending_paths(
        self, paths: set[str] | None, left: dict[str, Reason], *, has_failed: bool
    ) -> set[str]:
        """Return the paths that the next plain undo must come back to."""
        if self.kind is not RecordKind.UNDO:
            return set()
        if has_failed and (self.is_latest or self.is_by_id):
            return paths or {ROOT}
        return paths_in_use(left)

    def _check_reversible(self, selection: Selection) -> None:
        """Raise if a record was not kept in full, or if git's HEAD has moved."""
        for record in selection.records:
            if record.recording != Recording.FULL:
                raise UnsupportedError(
                    f"s{record.step} was made with recording={record.recording!r}, which gives up undo."
                )
        if not self.force:
            for step, body in selection.bodies_by_step():
                # A step that changed only git's own data puts no file at odds with HEAD.
                paths = (path for path, before, _ in body.deltas if before is None or not before.is_internal)
                self._check_head(step, paths)

    def _check_head(self, step: StepRow, paths: Iterable[str]) -> None:
        store = self.context.store
        disk = self.context.tree.disk()
        if disk is None:
            return
        if store.scope.parts:
            # A checkout's repository follows the draft's base, so only a step's own moves of HEAD tell anything.
            heads = {repository: new for repository, (_, new) in step.head_moves.items()}
            step = msgspec.structs.replace(step, heads_after=heads)
        elif step.draft is not None:
            commits = store.steps.commits_of(step.number)
            step = (store.steps.get(commits[-1]) if commits else None) or step
        check_undo(disk, step, paths)

    def _plan(
        self,
        disk: DiskCache,
        selection: Selection,
        paths: set[str] | None,
        new_paths: NewPaths,
        databases: set[str],
    ) -> tuple[Plan, dict[str, Reason]]:
        """Return the plan, and the paths that it leaves as they are.

        A conflict spoils the tree. So with `skip_conflicts`, planning starts again without the paths in conflict,
        until there is none. It also starts again without each database that it could put back only in part.
        """
        if paths is not None:
            databases = {database for database in databases if enclosing(database, paths)}
        left = dict.fromkeys(ignore_files_to_keep(disk, selection) if paths is None else (), Reason.IGNORED)
        obstacles = obstacles_to_undo(disk, selection, databases)
        unlisted = self.context.tree.unlisted_data()
        while True:
            tree = MutableTree(disk)
            applier = plan_undo(tree, selection, paths=paths, excluded=left, new_paths=new_paths)
            keep_directories_of(tree, applier, unlisted)
            if applier.conflicts:
                if not self.skip_conflicts or applier.conflicts.keys() <= left.keys():
                    hint = _conflict_hint(selection, paths, applier.conflicts.keys())
                    raise conflict_error(self.kind, applier.conflicts, hint)
                conflicts = applier.conflicts.keys() | _old_paths_of(applier.conflicts, new_paths)
                left |= dict.fromkeys(with_both_ends_of_moves(conflicts, selection.bodies), Reason.CONFLICT)
                continue

            reasons = applier.skipped | left | obstacles
            split_databases = databases_left(reasons, databases)
            if not split_databases:
                return make_plan(tree), applier.skipped | left
            databases = databases - split_databases
            changed = {delta.path for body in selection.bodies for delta in body.deltas}
            for path in changed | reasons.keys():
                if main_file(path) in split_databases:
                    left[path] = reasons.get(path, Reason.DATABASE)

    def _write(self, plan: Plan, selection: Selection, reversals: list[Reversal]) -> StepRow:
        """Write the plan as a step, and store each selected record's reversal as made `by` that step."""

        def mark_reversed(new_record: RecordRow, _: Snapshot) -> None:
            store = self.context.store
            if self.is_by_id and reversals[0].paths is None:
                pass_stops(store, selection.records[0].sequence, new_record, self.context.actor.author)
            for record, reversal in zip(selection.records, reversals, strict=True):
                reversal.by = new_record.sequence
                store.records.add_reversal(record.sequence, reversal)
            for record in selection.pulled:
                store.records.add_reversal(record.sequence, msgspec.structs.replace(reversals[0], blocks={}))

        label = selection.label(self.kind)
        if self.hunks is not None:
            label += " in part"
        return HistoryWriter(self.context).write(plan, self.kind, label, also=mark_reversed)


def _conflict_hint(selection: Selection, paths: set[str] | None, conflicts: Set[str]) -> str:
    """Return how to go on. Skipping the conflicts is offered only if some other path is to be reversed."""
    others = {delta.path for body in selection.bodies for delta in body.deltas} - conflicts
    if any(paths is None or enclosing(path, paths) for path in others):
        return "Pass --skip-conflicts (skip_conflicts=True) to take back the rest and leave these."
    return "Take back the later changes first, or edit those files yourself."
