"""The timeline: steps, checkpoints and outside changes, newest first, a page at a time."""

import itertools
import math
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple, TypeVar

from starlette.responses import Response

from treehold import ChangeSet, Checkpoint, Record, Step, StepKind, Workspace
from treehold._authors import SETUP_AUTHOR
from treehold._ui.reading import count_lines, listed_changes, lost_paths
from treehold._ui.visit import Visit

T = TypeVar("T", Step, Checkpoint)

_PAGE_SIZE = 40
_RECORDS_PER_READ = 50
_RECENT_STEPS = 100
_MAX_RECORDS_PER_PAGE = 1000
_MAX_COUNTED_FILES = 150
"""The lines of this many files are counted while a page is drawn. The page asks for the other counts afterwards."""
_FILTERS = ("agent", "path", "text", "in")


class ListedStep(NamedTuple):
    """A step, with what the timeline says of it."""

    time: datetime
    step: Step
    paths: list[str]
    lost: list[str]
    counts: tuple[int, int] | None


class ListedCheckpoint(NamedTuple):
    """A checkpoint."""

    time: datetime
    checkpoint: Checkpoint


class ListedRecords(NamedTuple):
    """A run of changes that belong to no step."""

    time: datetime
    first: int
    last: int
    paths: list[str]
    lost: list[str]


class _Page(NamedTuple):
    rows: list[ListedStep | ListedCheckpoint | ListedRecords]
    more: str | None
    """The address of the next page."""


def page(visit: Visit) -> Response:
    """Show the newest rows, or how to start if there are none."""
    is_filtered = any(visit.query.get(name) for name in _FILTERS[:3])
    found = _find_rows(visit) if visit.project.has_store else _Page([], None)
    if not (found.rows or found.more or is_filtered):
        return visit.html("start.html")
    return visit.html(
        "timeline.html",
        **found._asdict(),
        conversations=_conversations(visit.workspace),
        is_filtered=is_filtered,
        newest=visit.url("timeline/rows", **_filters(visit)),
        reviewed_through=visit.project.notes.read().reviewed_through,
    )


def rows(visit: Visit) -> Response:
    """Give one page of rows."""
    reviewed_through = visit.project.notes.read().reviewed_through
    return visit.html("timeline_rows.html", **_find_rows(visit)._asdict(), reviewed_through=reviewed_through)


def conversations(visit: Visit) -> Response:
    """Give the list of recent conversations."""
    return visit.html("conversations.html", conversations=_conversations(visit.workspace))


def counts(visit: Visit) -> Response:
    """Give a step's counts of lines."""
    return visit.html(
        "counts.html", totals=count_lines(visit.workspace.diff(step=visit.query.get("step", "")))
    )


def _filters(visit: Visit) -> dict[str, str | None]:
    return {name: visit.query.get(name) for name in _FILTERS}


def _find_rows(visit: Visit) -> _Page:
    """Return the rows from before the address's cursor, which is a time and the number of a record."""
    workspace = visit.workspace
    before = visit.number("before") or math.inf
    agent, path, text = (visit.query.get(name) or None for name in _FILTERS[:3])
    containing = text if visit.query.get("in") == "changes" else None

    def is_wanted(step: Step) -> bool:
        if text and not containing and text.casefold() not in (step.label or "").casefold():
            return False
        return step.kind is not StepKind.RECORDING or step.recording or _has_news(step.changes)

    items: list[Step | Checkpoint] = []
    items += _newest(
        lambda limit: workspace.steps(limit=limit, by=agent, path=path, containing=containing),
        is_wanted,
        before,
    )
    if not (agent or path or text):
        items += _newest(lambda limit: workspace.checkpoints(limit=limit), lambda _: True, before)
    items.sort(key=lambda item: item.time, reverse=True)
    floor = _microseconds(items[_PAGE_SIZE - 1].time) if len(items) > _PAGE_SIZE else 0

    records: list[Record] = []
    if not (agent or text):
        for record in _records(workspace, path, visit.number("record") or None):
            if _microseconds(record.time) < floor:
                break
            records.append(record)
            if len(records) == _MAX_RECORDS_PER_PAGE:
                floor = _microseconds(record.time)
                break

    found: list[ListedStep | ListedCheckpoint | ListedRecords] = list(_outside_rows(records))
    budget = _MAX_COUNTED_FILES
    for item in items:
        if _microseconds(item.time) < floor:
            break
        if isinstance(item, Checkpoint):
            found.append(ListedCheckpoint(item.time, item))
            continue
        totals = None
        if len(item.changes) <= budget:
            budget -= len(item.changes)
            totals = count_lines(item.changes)
        found.append(ListedStep(item.time, item, _paths(item.changes), lost_paths(item.changes), totals))
    found.sort(key=lambda row: row.time, reverse=True)
    last_record = records[-1].sequence if records else visit.query.get("record")
    more = visit.url("timeline/rows", before=floor, record=last_record, **_filters(visit))
    return _Page(found, more if floor else None)


def _newest(read: Callable[[int], list[T]], is_wanted: Callable[[T], bool], before: float) -> list[T]:
    """Return one more than a page of the wanted items from before a time, given a way to read the newest so many."""
    limit = _PAGE_SIZE + 1
    while True:
        items = read(limit)
        older = (item for item in reversed(items) if _microseconds(item.time) < before)
        wanted = list(itertools.islice(filter(is_wanted, older), _PAGE_SIZE + 1))
        if len(wanted) > _PAGE_SIZE or len(items) < limit:
            return wanted
        limit *= 4


def _records(workspace: Workspace, path: str | None, before: int | None) -> Iterator[Record]:
    while records := workspace.history(before=before, limit=_RECORDS_PER_READ, path=path, newest_first=True):
        yield from records
        before = records[-1].sequence


def _outside_rows(newest_first: list[Record]) -> Iterator[ListedRecords]:
    for is_outside, group in itertools.groupby(newest_first, key=lambda record: record.step is None):
        if not is_outside:
            continue
        run = list(group)
        paths = sorted({path for record in run for path in _paths(record.changes)})
        lost = sorted({path for record in run for path in lost_paths(record.changes)})
        if paths or lost:
            yield ListedRecords(run[0].time, run[-1].sequence, run[0].sequence, paths, lost)


def _conversations(workspace: Workspace) -> list[Step]:
    """Return the latest step of each author who has been active lately, newest first."""
    latest: dict[str | None, Step] = {}
    for step in reversed(workspace.steps(limit=_RECENT_STEPS)):
        if step.author not in (None, SETUP_AUTHOR):
            latest.setdefault(step.author, step)
    return list(latest.values())


def _paths(changes: ChangeSet) -> list[str]:
    return [change.path for change in listed_changes(changes)]


def _has_news(changes: ChangeSet) -> bool:
    return bool(changes or changes.kept_aside or changes.skipped)


def _microseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6)
