"""Choosing the records that an undo or a redo takes back."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from treehold._history.effects import Effects
from treehold._objects.diff import compose_deltas
from treehold._paths.names import enclosing
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, RecordKind, RecordRow
from treehold._store.tables.steps import StepRow

_PASSED_OVER = (RecordKind.UNDO, RecordKind.REDO, RecordKind.RECOVERY)


@dataclass
class Selection:
    """Newest first."""

    steps: list[StepRow] = field(default_factory=list)
    records: list[RecordRow] = field(default_factory=list)
    bodies: list[RecordBody] = field(default_factory=list)
    """What is still in effect of each record."""
    owners: list[list[StepRow]] = field(default_factory=list)
    """For each record: its step, and the selected steps that this is part of."""
    uncertain: list[str] = field(default_factory=list)
    """The paths of the uncertain records that were passed over."""
    is_cut: bool = False
    """Compaction has dropped some of what was asked for."""

    def label(self, kind: str) -> str:
        names = [f"s{step.number}" for step in self.steps]
        return f"{kind} {', '.join(names[:5])}" + (f" and {len(names) - 5} more" if len(names) > 5 else "")

    def joined(self) -> list[RecordBody]:
        """The bodies, with each run of outside changes in a step as one.

        A watcher sees a command's files half written, and going back through those states would clash for nothing.
        """
        runs: list[list[RecordBody]] = []
        last = None
        for record, body in zip(self.records, self.bodies, strict=True):
            can_join = (
                record.kind == RecordKind.OUTSIDE
                and not body.moves
                and all(each.is_known for each in body.deltas)
            )
            if can_join and last == (record.step, record.sequence + 1):
                runs[-1].append(body)
            else:
                runs.append([body])
            last = (record.step, record.sequence) if can_join else None
        return [run[0] if len(run) == 1 else _join(run[::-1]) for run in runs]

    def bodies_by_step(self) -> Iterator[tuple[StepRow, RecordBody]]:
        return ((step, body) for steps, body in zip(self.owners, self.bodies, strict=True) for step in steps)


def _join(oldest_first: list[RecordBody]) -> RecordBody:
    deltas = [
        delta for delta in compose_deltas(body.deltas for body in oldest_first) if delta.before != delta.after
    ]
    known = {delta.before.id for delta in deltas if delta.before is not None}
    # A file that was moved in stays the only copy under a later name.
    foreign_files = {
        after.id
        for body in oldest_first
        for path, _, after in body.deltas
        if after and path in body.brought_in
    } - known
    named = {path for body in oldest_first for path in body.brought_in}
    return RecordBody(
        deltas,
        [],
        [
            path
            for path, _, after in deltas
            if after and after.id not in known and (after.id in foreign_files or path in named)
        ],
    )


class StepSelector:
    def __init__(self, store: Store, paths: Collection[str] | None) -> None:
        self._store = store
        self._paths = paths
        self._effects = Effects(store)
        self._selection = Selection()

    def step(self, step: StepRow) -> Selection:
        """A step that is asked for by its id: with its uncertain records, and what an earlier try left."""
        return self._select([step], self._family(step), by_id=True, again=True)

    def these(self, numbers: Collection[int]) -> Selection:
        steps = [
            step for number in sorted(set(numbers), reverse=True) if (step := self._store.steps.get(number))
        ]
        self._selection.is_cut = len(steps) < len(set(numbers))
        records = {record.sequence: record for step in steps for record in self._family(step)}
        return self._select(steps, [records[each] for each in sorted(records, reverse=True)], again=True)

    def latest(self, author: str | None, inside: int | None) -> Selection:
        """The latest step in effect. The steps that the caller is `inside` are not candidates, but their parts are."""
        open_steps = {step.number for step in self._store.steps.with_ancestors(inside)}
        for record in self._in_effect():
            lineage = self._store.steps.with_ancestors(record.step)
            steps = [
                step for step in lineage if step.number not in open_steps and author in (None, step.author)
            ]
            if steps and record.uncertain:
                self._pass_over(record)
            elif steps:
                return self._select(steps[-1:], self._family(steps[-1]))
        return self._selection

    def all_by(self, author: str | None, since: int) -> Selection:
        records, steps = [], {}
        dropped = self._store.state.get().dropped
        self._selection.is_cut = any(
            last > since and author in (None, whose) for whose, last in dropped.items()
        )
        for record in self._store.records.scan(since, backward=True):
            if (
                record.kind not in _PASSED_OVER
                and record.step is not None
                and author in (None, record.author)
            ):
                owners = [
                    step
                    for step in self._store.steps.with_ancestors(record.step)
                    if author in (None, step.author)
                ]
                if owners:
                    records.append(record)
                    steps[owners[-1].number] = owners[-1]
        return self._select(list(steps.values()), records, again=True)

    def latest_undo(self, author: str | None) -> Selection:
        for record in self._store.records.scan(backward=True):
            is_candidate = record.kind == RecordKind.UNDO and author in (None, record.author)
            if is_candidate and record.changed and self._matters(self._effects.remaining(record)):
                return self._select(list(self._store.steps.with_ancestors(record.step))[:1], [record])
        return self._selection

    def _in_effect(self) -> Iterator[RecordRow]:
        for record in self._store.records.scan(backward=True):
            is_candidate = record.changed and record.step is not None and record.kind not in _PASSED_OVER
            if is_candidate and self._matters(self._effects.remaining(record)):
                yield record

    def _family(self, step: StepRow) -> list[RecordRow]:
        return self._store.records.of_steps(self._store.steps.with_descendants(step.number))[::-1]

    def _select(
        self, steps: list[StepRow], records: list[RecordRow], *, by_id: bool = False, again: bool = False
    ) -> Selection:
        """`again` also takes what an earlier undo had to leave."""
        selection, chosen = self._selection, {step.number for step in steps}
        effects = Effects(self._store, disregarded={record.sequence for record in records})
        for record in records:
            if record.uncertain and not by_id:
                self._pass_over(record)
                continue
            body = effects.remaining(record, with_conflicts=again)
            if body.deltas:
                lineage = list(self._store.steps.with_ancestors(record.step))
                outermost = max(at for at, step in enumerate(lineage) if step.number in chosen)
                selection.records.append(record)
                selection.bodies.append(body)
                selection.owners.append(lineage[: outermost + 1])
        reached = {owners[-1].number for owners in selection.owners}
        selection.steps = [step for step in steps if step.number in reached]
        return (
            selection
            if any(map(self._concerns, selection.bodies))
            else Selection(uncertain=selection.uncertain, is_cut=selection.is_cut)
        )

    def _pass_over(self, record: RecordRow) -> None:
        self._selection.uncertain += [
            delta.path for delta in self._effects.remaining(record).deltas if delta.is_change
        ]

    def _concerns(self, body: RecordBody) -> bool:
        return self._paths is None or any(enclosing(delta.path, self._paths) for delta in body.deltas)

    def _matters(self, body: RecordBody) -> bool:
        paths = self._paths
        return any(
            body.concerns_undo(delta) and (paths is None or enclosing(delta.path, paths))
            for delta in body.deltas
        )
