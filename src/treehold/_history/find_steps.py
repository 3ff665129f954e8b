"""Finding the steps that match some filters."""

import itertools
from collections.abc import Iterator
from datetime import datetime

from treehold._arguments import check_count, check_text
from treehold._context.context import Context
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import find_step, resolve_revision
from treehold._paths.names import PathArgument, is_within
from treehold._results.file_change import alters_occurrences
from treehold._results.history import Revision, Step
from treehold._store.store import Store
from treehold._store.tables.records import Recording
from treehold._store.tables.steps import StepKind, StepRow

_PAGE_SIZE = 200


def list_steps(
    context: Context,
    *,
    limit: int | None,
    by: str | None,
    path: PathArgument | None,
    since: Revision | datetime,
    containing: str | None,
    under: str | Step | None,
) -> list[Step]:
    """Return the steps that pass every filter, oldest first, as `Workspace.steps` describes."""
    check_count("limit", limit)
    check_text("by", by)
    check_text("containing", containing)
    store = context.store
    named = None if path is None else context.layout.normalize(path)
    context.tree.catch_up()
    results = ResultBuilder(context)
    # A later version may have stored kinds of step that this one does not know.
    known_kinds = frozenset(StepKind)

    def matches(row: StepRow) -> bool:
        if row.kind not in known_kinds or row.recording == Recording.OFF:
            return False
        if by is not None and not is_by(row.author, by):
            return False
        if containing is None:
            return True
        changes = results.step_changes(row.number, None if named is None else {named})
        return any(alters_occurrences(change, containing) for change in changes)

    rows: Iterator[StepRow]
    if under is not None:
        rows = reversed(store.steps.merged_by(find_step(store, under).number))
        if named is not None:
            rows = (row for row in rows if results.step_changes(row.number, {named}))
    elif named is None:
        rows = _all_newest_first(store, limit)
    elif context.authorizer.may_show(named):
        rows = _at_path_newest_first(context, named)
    else:
        rows = iter(())
    if isinstance(since, datetime):
        rows = itertools.takewhile(lambda row: row.time >= since.timestamp(), rows)
    elif since is not None:
        start = resolve_revision(store, since)
        rows = (row for row in rows if row.sequence >= start.sequence and f"s{row.number}" != start.name)
    found = list(itertools.islice(filter(matches, rows), limit))
    return [results.step(row) for row in reversed(found)]


def get_step(context: Context, step: str | Step) -> Step:
    """Return one step of any history, as it is now."""
    context.tree.catch_up()
    return ResultBuilder(context).step(find_step(context.store, step))


def is_by(author: str | None, wanted: str) -> bool:
    """Return whether an author is the wanted one, or is one of that agent's conversations."""
    return author is not None and (author == wanted or author.startswith(f"{wanted}:"))


def _all_newest_first(store: Store, expected_count: int | None) -> Iterator[StepRow]:
    """Yield every step, without reading many more of them than the caller takes."""
    rows = store.steps.all(expected_count)
    while rows:
        yield from reversed(rows)
        rows = store.steps.all(_PAGE_SIZE, before=rows[0].number)


def _at_path_newest_first(context: Context, path: str) -> Iterator[StepRow]:
    """Yield the steps that changed something at or beneath a path, with the steps that they are part of."""
    store = context.store
    authorizer = context.authorizer
    numbers = set()
    for record in store.records.at_path(path, beneath=True):
        if authorizer.policy.allows_everything or any(
            is_within(delta.path, path)
            for delta in authorizer.visible_deltas(store.records.body(record.sequence).deltas)
        ):
            numbers.add(record.step)
    rows = {row.number: row for number in numbers for row in store.steps.with_ancestors(number)}
    for number in sorted(rows, reverse=True):
        yield rows[number]
