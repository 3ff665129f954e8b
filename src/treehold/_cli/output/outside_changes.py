"""Telling the person about the changes that belong to no step, as those of an agent without hooks do."""

import bisect
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from treehold import Effect, Kind, Record, Step, StepKind, TreeholdError, Workspace
from treehold._cli.output import report, terminal

if TYPE_CHECKING:
    from treehold import Transaction

_MAX_RECORDS = 500
"""How many of the newest records are searched."""
_RECORDS_PER_PAGE = 25


class OutsideChanges(NamedTuple):
    """The files that changed between two steps or checkpoints."""

    time: datetime
    """When the last of them was noticed."""
    paths: list[str]


def recent_outside_changes(
    files: "Workspace | Transaction", checkpoint_times: Sequence[datetime], *, after: datetime | None
) -> Iterator[OutsideChanges]:
    """Yield the outside changes that history has lately recorded, newest first, back to the time `after`.

    Changes on either side of one of the sorted `checkpoint_times` are kept apart.
    """

    def checkpoints_before(record: Record) -> int:
        return bisect.bisect_left(checkpoint_times, record.time)

    run: list[Record] = []
    for record in _newest_records(files):
        if run and (record.step is not None or checkpoints_before(record) != checkpoints_before(run[0])):
            yield from _as_changes(run)
            run = []
        if not run and after is not None and record.time <= after:
            return
        if record.step is None:
            run.append(record)
    yield from _as_changes(run)


def notice_outside_changes(files: "Workspace | Transaction") -> None:
    """Have history record the outside changes so far, for `newer_changes_lines`.

    Call it before an undo. Afterwards, the snapshot would have to read every file that the undo wrote.
    """
    with contextlib.suppress(TreeholdError):  # An undo can do without.
        files.diff(None, None)


def newer_changes_lines(files: "Workspace | Transaction", step: Step) -> list[terminal.Line]:
    """Return the lines that name the files which have changed outside any step since this one, if any have."""
    with contextlib.suppress(TreeholdError):  # This is only a remark on an undo that is done.
        last_records = files.history(step=step, limit=1)
        if not last_records:
            return []
        newer = files.history(after=last_records[0].sequence, limit=_MAX_RECORDS, kinds="outside")
        paths = _changed_files(record for record in newer if record.step is None)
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


def _newest_records(files: "Workspace | Transaction") -> Iterator[Record]:
    """Yield the newest records first. Each takes time to build, so they are fetched a few at a time."""
    before = None
    for _ in range(_MAX_RECORDS // _RECORDS_PER_PAGE):
        page = files.history(before=before, limit=_RECORDS_PER_PAGE, newest_first=True)
        yield from page
        if len(page) < _RECORDS_PER_PAGE:
            return
        before = page[-1].sequence


def _as_changes(newest_first: list[Record]) -> Iterator[OutsideChanges]:
    """Yield what a run of records changed, unless that is nothing."""
    paths = _changed_files(reversed(newest_first))
    if paths:
        yield OutsideChanges(newest_first[0].time, paths)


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
