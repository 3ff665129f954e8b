"""Picking the steps that an undo or a redo reverses, and their records.

A step is made of records, and may hold other steps. A record may already have been reversed at some of its
paths or at all of them; `_history/effects.py` tells what is still in effect.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from treehold._authors import SETUP_AUTHOR
from treehold._history.effects import Effects
from treehold._history.pulls import PullEffects
from treehold._objects.diff import compose_deltas
from treehold._objects.entry import Delta
from treehold._paths.names import enclosing
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, RecordKind, RecordRow
from treehold._store.tables.steps import StepKind, StepRow

_ONLY_BY_ID = (RecordKind.UNDO, RecordKind.REDO, RecordKind.RECOVERY)
"""The kinds of record that an undo passes over unless it is given their step."""
_MAX_STEPS_IN_LABEL = 5


@dataclass
class Selection:
    """What is to be reversed. Its steps and its records are newest first."""

    steps: list[StepRow] = field(default_factory=list)
    """The selected steps that have something in effect."""
    records: list[RecordRow] = field(default_factory=list)
    """Their records, and those of the steps inside them."""
    bodies: list[RecordBody] = field(default_factory=list)
    """For each record, what is still in effect of it."""
    owners: list[list[StepRow]] = field(default_factory=list)
    """For each record, its step and that step's ancestors, up to the outermost one that is selected."""
    pulled: list[RecordRow] = field(default_factory=list)
    """For a pull, the other records that came with it. They count as reversed too."""
    uncertain: list[str] = field(default_factory=list)
    """The paths of the uncertain records that were passed over."""
    stopped_at: StepRow | None = None
    """The step that those belong to, if it was the latest one."""
    is_compacted: bool = False
    """Whether compaction has dropped some of what was asked for."""
    are_neighbours: Callable[[int, int], bool] = lambda older, newer: newer == older + 1
    """Returns whether no record of the same history came between two."""

    def label(self, kind: str) -> str:
        """Return the label for the step that reverses this selection, such as "undo s7, s5"."""
        named = self.steps[:_MAX_STEPS_IN_LABEL]
        label = f"{kind} " + ", ".join(f"s{step.number}" for step in named)
        if len(self.steps) > len(named):
            label += f" and {len(self.steps) - len(named)} more"
        return label

    @cached_property
    def joined(self) -> list[tuple[RecordRow, RecordBody]]:
        """The records with their bodies, where each run of outside changes in a step counts as its newest record.

        A watcher sees a command's files half written, and going back through those states would cause
        needless conflicts.
        """
        runs: list[tuple[RecordRow, list[RecordBody]]] = []
        joinable: RecordRow | None = None
        for record, body in zip(self.records, self.bodies, strict=True):
            can_join = (
                record.kind == RecordKind.OUTSIDE
                and not body.moves
                and all(delta.is_known for delta in body.deltas)
            )
            continues_run = (
                joinable is not None
                and joinable.step == record.step
                and self.are_neighbours(record.sequence, joinable.sequence)
            )
            if can_join and continues_run:
                runs[-1][1].append(body)
            else:
                runs.append((record, [body]))
            joinable = record if can_join else None
        return [(newest, _join(bodies[::-1])) for newest, bodies in runs]

    def bodies_by_step(self) -> Iterator[tuple[StepRow, RecordBody]]:
        """Yield each body once for every step that it belongs to."""
        for steps, body in zip(self.owners, self.bodies, strict=True):
            for step in steps:
                yield step, body


def _join(oldest_first: list[RecordBody]) -> RecordBody:
    """Return one body with the net effect of several that have no moves."""
    if len(oldest_first) == 1:
        return oldest_first[0]
    composed = compose_deltas(body.deltas for body in oldest_first)
    deltas = [delta for delta in composed if delta.before != delta.after]

    # A file that was moved in from outside is still the only copy under a later name.
    foreign_paths = {path for body in oldest_first for path in body.brought_in}
    foreign_ids = set()
    for body in oldest_first:
        foreign_ids |= {after.id for path, _, after in body.deltas if after and path in body.brought_in}
    old_ids = {delta.before.id for delta in deltas if delta.before is not None}
    brought_in = [
        path
        for path, _, after in deltas
        if after and after.id not in old_ids and (after.id in foreign_ids or path in foreign_paths)
    ]
    return RecordBody(deltas, moves=[], brought_in=brought_in)


class StepSelector:
    """Makes one selection, through one of its public methods. The write lock must be held."""

    def __init__(
        self,
        store: Store,
        paths: Collection[str] | None,
        other_names: Callable[[RecordRow, Delta], Iterable[str]] | None = None,
    ) -> None:
        """Choose which changes count.

        Args:
            store: The store that holds the history.
            paths: Select nothing unless it changed something at or beneath one of these. None means anywhere.
            other_names: Returns the names that a changed file has had at other times, which then count too.
        """
        self._store = store
        self._paths = paths
        self._other_names = other_names
        self._effects = Effects(store)
        self._selection = Selection(are_neighbours=store.records.are_neighbours)

    def step(self, step: StepRow) -> Selection:
        """Select a step that was asked for by its id, with its uncertain records and what an earlier undo left."""
        if step.kind == StepKind.PULL:
            return self._select_pull(step, with_conflicts=True)
        return self._select([step], self._records_of(step), with_uncertain=True, with_conflicts=True)

    def steps(self, numbers: Collection[int]) -> Selection:
        """Select the steps that have these numbers."""
        rows = [self._store.steps.get(number) for number in sorted(set(numbers), reverse=True)]
        steps = [step for step in rows if step is not None]
        self._selection.is_compacted = len(steps) < len(rows)
        by_sequence = {record.sequence: record for step in steps for record in self._records_of(step)}
        records = [by_sequence[sequence] for sequence in sorted(by_sequence, reverse=True)]
        return self._select(steps, records, with_conflicts=True)

    def latest(self, author: str | None, inside: int | None) -> Selection:
        """Select the latest step that is still in effect. This is what a plain `undo()` reverses.

        If the step's changes are uncertain, they are not selected, and neither is any older step.

        Args:
            author: Consider only this author's steps. None means anyone's.
            inside: The step that the caller runs inside. It and its ancestors are not candidates, but the
                other steps inside them are.
        """
        open_steps = {step.number for step in self._store.steps.with_ancestors(inside)}
        latest = None
        last_certain = 0
        for record in self._records_in_effect():
            candidates = [step for step in self._steps_by(author, record) if step.number not in open_steps]
            if not candidates:
                continue
            outermost = candidates[-1]
            if outermost.author == SETUP_AUTHOR and author is None:
                continue
            if latest is None or outermost.number > latest.number:
                latest = outermost
            # A background task of an old step has uncertain changes whenever the person types. That does not put
            # the step ahead of newer ones.
            if not record.uncertain:
                last_certain = record.sequence
                break
        pull = self._last_pull(author)
        if pull is not None and (latest is None or latest.number < pull.number):
            # An older step may have gone on recording since.
            is_last = all(last_certain < record.sequence for record in self._records_of(pull))
            selection = self._select_pull(pull, with_conflicts=False)
            if is_last and selection.records:
                return selection
        if latest is None:
            return self._selection
        selection = self._select([latest], self._records_of(latest))
        if selection.uncertain:
            selection.stopped_at = latest
        return selection

    def all_by(self, author: str | None, since: int) -> Selection:
        """Select all that an author, or with None anyone, did after the record numbered `since`."""
        # Compaction drops nothing from an open draft.
        last_dropped = {} if self._store.scope.parts else self._store.state.get().dropped
        self._selection.is_compacted = any(
            sequence > since and author in (None, whose) for whose, sequence in last_dropped.items()
        )
        records = []
        steps = {}
        for record in self._store.records.scan(since, backward=True):
            if record.kind in _ONLY_BY_ID or record.step is None or author not in (None, record.author):
                continue
            if owners := self._steps_by(author, record):
                outermost = owners[-1]
                records.append(record)
                steps[outermost.number] = outermost
        return self._select(list(steps.values()), records, with_conflicts=True)

    def latest_undo(self, author: str | None) -> Selection:
        """Select the undo that was made last and has not been redone. This is what `redo()` reverses.

        If that undo could change nothing, or a step has changed something since, nothing is selected. Going further
        back would bring back changes that the caller does not have in mind.
        """
        for record in self._store.records.scan(backward=True):
            if record.step is None or author not in (None, record.author):
                continue
            if record.kind != RecordKind.UNDO:
                if record.changed and record.kind not in _ONLY_BY_ID and record.author != SETUP_AUTHOR:
                    break
            elif not record.changed:
                break
            elif self._has_work_left(record):
                lineage = list(self._store.steps.with_ancestors(record.step))
                return self._select(lineage[:1], [record])
        return self._selection

    def _last_pull(self, author: str | None) -> StepRow | None:
        """Return the step of the latest pull that this workspace has made, if it is an author's."""
        number = None if self._store.scope.parts else self._store.remote.state().last_pull
        step = None if number is None else self._store.steps.get(number)
        return step if step is not None and author in (None, step.author) else None

    def _select_pull(self, step: StepRow, *, with_conflicts: bool) -> Selection:
        """Select what is in effect of all that a pull wrote."""
        effects = PullEffects(self._store, step)
        parts = effects.remaining(with_conflicts=with_conflicts)
        if not any(self._is_named(record, delta) for record, body in parts for delta in body.deltas):
            return self._selection
        sequences = {record.sequence for record, _ in parts}
        return replace(
            self._selection,
            steps=[step],
            records=[record for record, _ in parts],
            bodies=[body for _, body in parts],
            owners=[[step] for _ in parts],
            pulled=[record for record in effects.pulled_records if record.sequence not in sequences],
        )

    def _records_in_effect(self) -> Iterator[RecordRow]:
        """Yield the records that a plain undo could reverse, newest first."""
        for record in self._store.records.scan(backward=True):
            is_candidate = record.changed and record.step is not None and record.kind not in _ONLY_BY_ID
            if is_candidate and self._has_work_left(record):
                yield record

    def _steps_by(self, author: str | None, record: RecordRow) -> list[StepRow]:
        """Return an author's steps that a record is part of, innermost first."""
        lineage = self._store.steps.with_ancestors(record.step)
        return [step for step in lineage if author in (None, step.author)]

    def _records_of(self, step: StepRow) -> list[RecordRow]:
        """Return the records of a step and of the steps inside it, newest first."""
        return self._store.records.of_steps(self._store.steps.with_descendants(step.number))[::-1]

    def _select(
        self,
        steps: list[StepRow],
        records: list[RecordRow],
        *,
        with_uncertain: bool = False,
        with_conflicts: bool = False,
    ) -> Selection:
        """Select what is in effect of these steps' records. `with_conflicts` adds what an earlier undo left."""
        selection = self._selection
        numbers = {step.number for step in steps}
        effects = Effects(self._store, disregarded={record.sequence for record in records})
        for record in records:
            if record.uncertain and not with_uncertain:
                self._pass_over_uncertain(record)
                continue
            body = effects.reversible(record, with_conflicts=with_conflicts)
            if body.deltas:
                lineage = list(self._store.steps.with_ancestors(record.step))
                outermost = max(index for index, step in enumerate(lineage) if step.number in numbers)
                selection.records.append(record)
                selection.bodies.append(body)
                selection.owners.append(lineage[: outermost + 1])
        in_effect = {owners[-1].number for owners in selection.owners}
        selection.steps = [step for step in steps if step.number in in_effect]

        for record, body in zip(selection.records, selection.bodies, strict=True):
            if any(self._is_named(record, delta) for delta in body.deltas):
                return selection
        return Selection(uncertain=selection.uncertain, is_compacted=selection.is_compacted)

    def _pass_over_uncertain(self, record: RecordRow) -> None:
        body = self._effects.reversible(record)
        self._selection.uncertain += [delta.path for delta in body.deltas if body.concerns_undo(delta)]

    def _has_work_left(self, record: RecordRow) -> bool:
        """Return whether reversing a record would do or report anything at the named paths."""
        body = self._effects.reversible(record)
        return any(body.concerns_undo(delta) and self._is_named(record, delta) for delta in body.deltas)

    def _is_named(self, record: RecordRow, delta: Delta) -> bool:
        """Return whether a change is at or beneath one of the paths that the caller named."""
        if self._paths is None or enclosing(delta.path, self._paths):
            return True
        if self._other_names is None:
            return False
        return any(enclosing(name, self._paths) for name in self._other_names(record, delta))
