"""Telling the person about the changes that belong to no step, as those of an agent without hooks do."""

import bisect
import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from treehold import Effect, Kind, Record, Step, StepKind, TreeholdError, Workspace
from treehold._cli.output import report, terminal

if TYPE_CHECKING:
    from treehold import Transaction

_MAX_RECORDS = 500
"""How many of the newest records are searched."""


class OutsideChanges(NamedTuple):
    """The files that changed between two steps or checkpoints."""

    time: datetime
    """When the last of them was noticed."""
    paths: list[str]


def recent_outside_changes(
    files: "Workspace | Transaction", checkpoint_times: Sequence[datetime]
) -> Iterator[OutsideChanges]:
    """Yield the outside changes that history has lately recorded, oldest first.

    Changes on either side of one of the sorted `checkpoint_times` are kept apart.
    """

    def place(record: Record) -> tuple[bool, int]:
        return record.step is None, bisect.bisect_left(checkpoint_times, record.time)

    records = files.history(limit=_MAX_RECORDS)
    for (is_outside, _), group in itertools.groupby(records, key=place):
        run = list(group)
        paths = _changed_files(run) if is_outside else []
        if paths:
            yield OutsideChanges(run[-1].time, paths)


def newer_changes_lines(files: "Workspace | Transaction", step: Step) -> list[terminal.Line]:
    """Return the lines that name the files which have changed outside any step since this one, if any have."""
    with contextlib.suppress(TreeholdError):  # This is only a remark on an undo that is done.
        files.diff(None, None)  # This takes a snapshot, without which history may not know of them yet.
        last_records = files.history(step=step, limit=1)
        recent = files.history(limit=_MAX_RECORDS, kinds="outside") if last_records else []
        paths = _changed_files(
            record for record in recent if record.step is None and record.sequence > last_records[0].sequence
        )
        if paths:
            names = report.first_paths(paths, report.MAX_NAMED)
            return [
                (f"Kept what changed after {step.id}, outside any step: {names}", "yellow"),
                ("  If an agent did that, `treehold doctor` says why it was not recorded.", "dim"),
            ]
    return []


def no_turn_hint(files: "Workspace | Transaction") -> str | None:
    """Return what to tell somebody who expected an agent's turn, if history has no recording at all."""
    steps = files.steps(limit=_MAX_RECORDS)
    if any(step.kind is StepKind.RECORDING for step in steps):
        return None
    return "No turn of an agent has been recorded here. If one has worked here, `treehold doctor` says why."


def _changed_files(records: Iterable[Record]) -> list[str]:
    """Return the files that some records changed, sorted, without those that only came and went."""
    is_new: dict[str, bool] = {}
    for record in records:
        for change in record.changes:
            if change.kind is Kind.DIRECTORY:
                continue
            if change.moved_from is not None and is_new.get(change.moved_from):
                del is_new[change.moved_from]
            if change.effect is Effect.DELETED and is_new.get(change.path):
                del is_new[change.path]
            else:
                is_new.setdefault(change.path, change.effect is Effect.ADDED)
    return sorted(is_new)
