"""Carrying out a commit, a rebase or a resolution."""

from collections.abc import Collection
from enum import StrEnum

from msgspec.structs import replace

from treehold._change.draft import Draft
from treehold._change.plan import make_plan
from treehold._drafts import settling
from treehold._drafts.asking import requests_of_commit
from treehold._drafts.committing import as_conflict, plan_commit, refusal
from treehold._drafts.merging import Merged, merge
from treehold._drafts.moved import renames_since
from treehold._errors import Conflict, ConflictError, ConflictKind, NotFoundError
from treehold._observe.live import Live, stale
from treehold._observe.observer import Observation
from treehold._store.checkpoints import CheckpointRow, Origin
from treehold._store.entries import Entry
from treehold._store.records import RecordKind, RecordRow
from treehold._store.transactions import Dispute, TransactionRow
from treehold._workspace.drafting import Drafting
from treehold._workspace.mutating import admit
from treehold._workspace.presenter import Presenter
from treehold._workspace.results import Applied


class Strategy(StrEnum):
    MERGE = "merge"
    FILES = "files"
    STRICT = "strict"


def merged_with(
    draft: Drafting, row: TransactionRow, now: Entry, live: Live, strategy: Strategy
) -> tuple[Entry, Merged]:
    """The parent's side, and the merge. The turn must be held."""
    parent = settling.parent_side(row, now, live)
    if strategy is Strategy.STRICT and (changes := settling.parent_changes(live.trees, row, parent)):
        return parent, Merged(parent, changes)
    renames = renames_since(draft.core.store, row.sequence, row.commits)
    return parent, merge(live.trees, row, parent, renames, by_line=strategy is Strategy.MERGE)


def rebase(draft: Drafting) -> None:
    core = draft.core
    with core.observer.observed(whole=True) as now:
        live = core.observer.live()
        row = settling.rebased(
            live.trees, draft.row, *merged_with(draft, draft.row, now.tree, live, Strategy.MERGE)
        )
        draft.save(
            replace(row, heads=now.heads, commits=[], sequence=core.store.records.last_sequence()), live.trees
        )


def conflicts(draft: Drafting) -> list[Conflict]:
    """Of those that a commit or a rebase has found, the ones that still stand."""
    core, found = draft.core, {path for each in draft.row.disputes for path in (each.path, each.base_path)}
    if not found:
        return []
    with core.observer.observed() as now:
        live = core.observer.live()
        disputes = merged_with(draft, draft.row, now.tree, live, Strategy.MERGE)[1].disputes
        return [
            as_conflict(live.trees.objects, draft.core.gate, each)
            for each in disputes
            if found & {each.path, each.base_path}
        ]


def commit(
    draft: Drafting, present: Presenter, strategy: Strategy, paths: Collection[str] | None, *, keep_open: bool
) -> Applied:
    core = draft.core
    with core.observer.observed() as now:
        live, whole = core.observer.live(), draft.row
        for path in paths or ():
            if not any(live.trees.lookup(tree, path) for tree in (whole.base, whole.tree)):
                raise NotFoundError("it is neither in the draft nor in its base.", path=path)
        row = whole if paths is None else settling.restricted(live.trees, whole, paths)
        parent, merged = merged_with(draft, row, now.tree, live, strategy)
        if merged.disputes:
            raise _disputed(draft, live, merged.disputes)
        planned = Draft(live)
        replay = plan_commit(planned, core.gate, row, parent, merged.tree)
        _check_unobstructed(draft, replay.conflicts)
        plan = make_plan(planned)
        gate = core.gate_of(row.author)
        requests = requests_of_commit(gate, plan, row.asked)
        admit(gate, present, plan, requests, dry_run=False, predict=core.ledger.predict)
        made: list[CheckpointRow] = []

        def settle(record: RecordRow | None, after: Observation) -> None:
            if keep_open:
                core.store.transactions.save(
                    settling.after_commit(whole, row, record.sequence if record else None)
                )
            else:
                core.store.transactions.drop(whole.number)
            if record is not None:
                state = Observation(core.observer.veiled(after.tree), now.heads)
                made.append(core.ledger.checkpoint(state, row.label, Origin.TRANSACTION, record.author))

        skipped = replay.skipped | draft.left_out
        if not plan.actions:
            live.trees.intake.flush()
            with core.store.transaction(durable=True):
                settle(None, now)
            return present.planned(plan, skipped)
        label = row.label or f"commit {row.name or 'a transaction'}"
        step = core.ledger.write(plan, core.attribution(RecordKind.COMMIT, label, row.author), settle)
        return present.planned(plan, skipped, step, made[0])


def _disputed(draft: Drafting, live: Live, disputes: list[Dispute]) -> ConflictError:
    """They are noted, so that a resolution is made against the parent's side that the caller saw."""
    if disputes[0].kind is ConflictKind.PARENT_CHANGED:
        hint = "Rebase the draft, or commit it with another strategy."
    else:
        hint = "The draft is intact. Resolve each path, and commit again."
        # One that stands is replaced only by itself: it may hold the base of one that was found elsewhere.
        found = {(each.path, each.is_standing): each for each in (*draft.row.disputes, *disputes)}
        draft.save(replace(draft.row, disputes=list(found.values())), live.trees)
    return refusal((as_conflict(live.trees.objects, draft.core.gate, each) for each in disputes), hint)


def _check_unobstructed(draft: Drafting, conflicts: dict[str, ConflictKind]) -> None:
    lasting = (ConflictKind.IN_USE, ConflictKind.STRUCTURAL)
    if changed := [path for path, kind in conflicts.items() if kind not in lasting]:
        draft.core.observer.look_again(changed)
        raise stale(changed[0])
    if conflicts:
        hint = "The draft is intact. Clear the way in the parent, and commit again."
        raise refusal((Conflict(path, kind) for path, kind in conflicts.items()), hint)
