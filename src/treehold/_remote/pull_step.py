"""The step that a pull adds for itself. `_history/pulls.py` tells how it is undone.

Until it is pushed it is provisional: the next pull drops it, and the other machine's next step gets its number. So
pulling never makes two histories diverge.
"""

import msgspec

from treehold._context.context import Context
from treehold._objects.entry import Entry
from treehold._plan.plan import Plan
from treehold._remote.link import last_numbers
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.store import Store
from treehold._store.tables.records import PULL_RECORD, RecordBody, RecordRow
from treehold._store.tables.remote import Link
from treehold._store.tables.steps import StepKind, StepRow


class PullStep:
    """Make one before the store's history is replaced, and call `add` afterwards."""

    def __init__(self, context: Context, link: Link, plan: Plan, before: Snapshot, after: Entry) -> None:
        self._store = store = context.store
        self._step = StepRow(
            kind=StepKind.PULL,
            author=context.actor.author,
            label=f"pull from {link.name}",
            parent=None,
            before=before.tree,
            after=after,
            heads_before=before.heads,
            heads_after=before.heads,
            recording=context.resources.recording,
            sequence=last_numbers(link)["records"],
        )
        self._body = RecordBody(plan.deltas, plan.moves)
        self._is_change = bool(plan.actions)

        # A pull that writes nothing leaves the one before it for a plain undo to take back.
        number = provisional_step(store, link)
        previous = None if number is None or self._is_change else store.steps.get(number)
        if previous is not None:
            [record] = store.records.of_steps([previous.number])
            self._step = msgspec.structs.replace(previous, time=self._step.time)
            self._body = store.records.body(record.sequence)
            self._is_change = record.changed

    def add(self) -> None:
        """Add the step and its record."""
        store = self._store
        step = self._step
        start = step.sequence
        store.steps.add(step)
        step.sequence = start  # The records that came are part of what it did.
        store.steps.save(step)
        row = RecordRow(
            PULL_RECORD, step.number, step.author, changed=self._is_change, recording=step.recording
        )
        store.records.add(row, self._body)
        store.remote.update(last_pull=step.number)


def provisional_step(store: Store, link: Link) -> int | None:
    """Return the number of the latest pull's step, unless it has been pushed."""
    number = store.remote.state().last_pull
    return number if number is not None and number > last_numbers(link)["steps"] else None
