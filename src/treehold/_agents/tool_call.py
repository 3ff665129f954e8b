"""Recording one call of a tool, from the event before it until it has surely ended."""

import contextlib
import json
import time
from collections.abc import Collection, Iterator
from enum import Enum, auto

import msgspec

from treehold._agents.conversations import Turn
from treehold._agents.events import Event
from treehold._agents.transcript import TranscriptReader
from treehold._context.context import Context
from treehold._history.writing.record import (
    IntervalHold,
    add_recording_step,
    records_of_interval,
    set_uncertain,
)
from treehold._objects.entry import Entry
from treehold._snapshot.snapshotter import Snapshot
from treehold._store.tables.steps import Evidence, Interval, StepKind, StepRow

_MAX_AWAITED_SECONDS = 300
"""A command that runs in the background for longer is a service. The person has gone on working meanwhile."""
_MAX_OTHER_HOOKS_SECONDS = 15
"""The agent's next event shows that its other hooks have ended, but may be long in coming."""


class Phase(Enum):
    """How far a call has come."""

    RUNNING = auto()
    BACKGROUND = auto()
    """The agent has moved on, but the command still runs. What changes is uncertain."""
    OTHER_HOOKS = auto()
    """The tool has ended, but other hooks of the agent may still be formatting the files that it changed."""
    ENDED = auto()


class ToolCall:
    """One call of a tool, which keeps an interval of its turn's step open.

    Attributes:
        event: The event that came before it.
        key: What pairs that event with the one after it.
        task_id: The agent's id for it, once it is in the background.
        task_pid: The process of that task, if the agent will not say when it ends.
        has_overlapped: Whether it may have been given the changes of another tool that ran at the same time.
    """

    def __init__(
        self, context: Context, turn: Turn, event: Event, evidence: Evidence, save: Collection[str]
    ) -> None:
        """Save the tree, the ignored data and the files in `save`, and start recording."""
        self.turn = turn
        self.event = event
        self.key = call_key(event)
        self.phase = Phase.RUNNING
        self.task_id = ""
        self.task_pid = 0
        self.has_overlapped = False
        self.transcript = TranscriptReader(event)
        self._context = context
        self._evidence = evidence
        self._phase_began_at = time.monotonic()
        self._is_end_awaited = False
        self._intervals: list[Interval] = []
        """Those that it has had, with the open one last."""
        # Without a transcript, a tool that the person has refused looks like one that is running.
        first_evidence = msgspec.structs.replace(evidence, may_end_unseen=not self.transcript.exists)
        with context.tree.locked_snapshot(complete=True) as now:
            self._hold = self._open_hold(now, first_evidence, save)

    @property
    def is_overdue(self) -> bool:
        """Whether it has waited long enough for the agent's other hooks."""
        return self.phase is Phase.OTHER_HOOKS and self._seconds_in_phase > _MAX_OTHER_HOOKS_SECONDS

    def finish(self) -> None:
        """End the recording, because the tool is known to have ended just now."""
        is_in_time = self._is_end_awaited and self._seconds_in_phase <= _MAX_AWAITED_SECONDS
        self._end(is_uncertain=False if self.phase is Phase.RUNNING or is_in_time else None)

    def abandon(self) -> None:
        """End the recording without knowing when the tool ended, so that its changes may be the person's."""
        self._end(is_uncertain=True if self.phase is Phase.RUNNING else None)

    def disown(self) -> None:
        """End the recording of a tool that never ran. What changed meanwhile belongs to nobody."""
        if self.has_overlapped:
            self.abandon()  # They may be that tool's, and an undo must not pass them over in silence.
            return
        self._end(is_uncertain=None)
        store = self._context.store
        with store.write_lock(), store.transaction(durable=True):
            for record in records_of_interval(store, self._hold.interval):
                store.records.disown(record)

    def move_to_background(self, *, is_end_awaited: bool) -> None:
        """Go on recording, as uncertain. If an end that is awaited comes in time, the changes become certain."""
        evidence = msgspec.structs.replace(self._evidence, is_background=True)
        with self._changing_phase(Phase.BACKGROUND) as now:
            self._replace_hold(now, evidence, self._hold.interval.saved)
        self._is_end_awaited = is_end_awaited

    def mark_uncertain(self) -> None:
        """Mark what it has recorded so far as uncertain too."""
        with self._context.store.write_lock():
            self._mark(is_uncertain=True)

    def wait_for_other_hooks(self) -> None:
        """Go on recording only the files that the tool has changed."""
        store = self._context.store
        with self._changing_phase(Phase.OTHER_HOOKS) as now:
            self._context.tree.record_data()
            interval = self._hold.interval
            bodies = [store.records.body(record.sequence) for record in records_of_interval(store, interval)]
            changed = {
                path for body in bodies for path, _, after in body.deltas if after and not after.is_directory
            }
            saved = interval.saved if self._evidence.changes_only_named else ()
            evidence = Evidence(named=(*changed, *saved), changes_only_named=True)
            self._replace_hold(now, evidence, saved)

    @property
    def _seconds_in_phase(self) -> float:
        return time.monotonic() - self._phase_began_at

    @contextlib.contextmanager
    def _changing_phase(self, phase: Phase) -> Iterator[Snapshot]:
        """Take a snapshot, and hold the write lock. If anything fails, the interval is left to be found abandoned."""
        self.phase = phase
        self._phase_began_at = time.monotonic()
        try:
            with self._context.tree.locked_snapshot() as now:
                yield now
        except BaseException:
            self.phase = Phase.ENDED
            raise
        finally:
            if self.phase is Phase.ENDED:
                self._hold.close()

    def _end(self, *, is_uncertain: bool | None) -> None:
        """Close the interval. Unless `is_uncertain` is None, set it on all the call's records."""
        with self._changing_phase(Phase.ENDED) as now:
            self._hold.end(now)
            if is_uncertain is not None:
                self._mark(is_uncertain=is_uncertain)

    def _mark(self, *, is_uncertain: bool) -> None:
        """Set whether all the call's records are uncertain. The write lock must be held."""
        store = self._context.store
        # A record that a power cut leaves uncertain does no harm, so the agent need not wait for the disk.
        with store.transaction(durable=is_uncertain):
            for interval in self._intervals:
                set_uncertain(store, interval, is_uncertain=is_uncertain)

    def _replace_hold(self, now: Snapshot, evidence: Evidence, save: Collection[str]) -> None:
        """Open the next interval before closing the last, so that no change falls between them.

        The agent has just told of the tool, so the changes in the last are certain.
        """
        with contextlib.closing(self._hold) as previous:
            self._hold = self._open_hold(now, evidence, save)
            previous.end(now)
        with self._context.store.transaction():
            set_uncertain(self._context.store, previous.interval, is_uncertain=False)

    def _open_hold(self, now: Snapshot, evidence: Evidence, save: Collection[str]) -> IntervalHold:
        hold = IntervalHold(self._context)
        try:
            step = hold.begin(now, self._find_step, save=save, protect=True, evidence=evidence)
        except BaseException:
            hold.close()
            raise
        self.turn.step = step.number
        self._intervals.append(hold.interval)
        return hold

    def _find_step(self, now: Snapshot, whole_tree: Entry | None) -> StepRow:
        """Return the turn's step. The turn's first tool adds it, and so does one that finds it compacted away."""
        step = None if self.turn.step is None else self._context.store.steps.get(self.turn.step)
        if step is not None and step.kind == StepKind.RECORDING and step.author == self.event.author:
            return step
        return add_recording_step(
            self._context,
            self.event.author,
            self.turn.label,
            now,
            whole_tree,
            conversation=self.event.conversation,
        )


def call_key(event: Event) -> str:
    """Return what pairs a call's two events: its id, or its input if the agent gives no id."""
    return event.call_id or json.dumps(event.tool_input)
