"""What is left to take back of a pull.

A pull's step has one record, which says what the pull wrote. The records that came with it tell of the same changes, so
nothing but that step lists it. Those lie between the step's `sequence` and its record.
"""

from functools import cached_property

from treehold._history.effects import Effects
from treehold._store.store import Store
from treehold._store.tables.records import RecordBody, RecordRow
from treehold._store.tables.steps import StepRow


class PullEffects:
    """Answers, for one operation, what an undo of a pull's step has to reverse.

    That is the pull's own record, which is complete even if the history that came is not. But where a step that came
    has been undone by itself, the records that came are reversed instead, so that nothing is taken back twice.
    """

    def __init__(self, store: Store, step: StepRow) -> None:
        self._store = store
        self._step = step
        self._own = store.records.of_steps([step.number])
        self._end = max((record.sequence for record in self._own), default=0)

    @cached_property
    def pulled_records(self) -> list[RecordRow]:
        """The workspace's records that came with the pull, newest first."""
        return list(self._store.records.scan(self._step.sequence, self._end, backward=True))

    @cached_property
    def separate_paths(self) -> set[str]:
        """The paths at which something that came has since been reversed, other than by an undo of the pull."""
        reversals = self._store.records.all_reversals()
        of_pulled = {by for record, by in reversals if self._step.sequence < record < self._end < by}
        of_pull = {by for record, by in reversals if record == self._end}
        return {delta.path for by in of_pulled - of_pull for delta in self._store.records.body(by).deltas}

    def remaining(self, *, with_conflicts: bool) -> list[tuple[RecordRow, RecordBody]]:
        """Return the records to reverse, newest first, each with the part that is to be reversed."""
        pulled = self.pulled_records if self.separate_paths else []
        effects = Effects(self._store, disregarded={record.sequence for record in pulled})
        parts = []
        for record in [*self._own, *pulled]:
            is_pulled = record.sequence != self._end
            body = effects.remaining(record, with_conflicts=with_conflicts)
            deltas = [delta for delta in body.deltas if (delta.path in self.separate_paths) == is_pulled]
            if any(map(body.concerns_undo, deltas)):
                parts.append((record, body._replace(deltas=deltas)))
        return parts
