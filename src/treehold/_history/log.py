"""Reading history: steps, records, and the differences between revisions."""

import itertools
from collections.abc import Iterable

from treehold._arguments import check_count, check_text
from treehold._context.context import Context
from treehold._errors import InvalidArgumentError
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import find_step, latest_revision, resolve_revision
from treehold._paths.names import PathArgument, Paths, is_within
from treehold._results.changeset import ChangeSet
from treehold._results.history import Record, Revision, Step
from treehold._store.tables.records import Recording, RecordKind, RecordRow
from treehold._store.tables.steps import StepKind

LATEST = "\0latest"
"""The default first revision of a diff. No label can be spelled so."""


def diff_revisions(
    context: Context,
    old: Revision,
    new: Revision,
    *,
    step: str | Step | None,
    paths: Paths,
    max_text_bytes: int,
) -> ChangeSet:
    """From `old` to `new`, or else what one `step` changed.

    `old` defaults to the latest checkpoint or the start of the latest step, whichever is newer.
    """
    check_count("max_text_bytes", -1 if max_text_bytes is None else max_text_bytes)
    store, named = context.store, context.layout.normalize_all(paths)
    if step is not None:
        if old != LATEST:
            raise InvalidArgumentError("give either a step or revisions.")
        context.snapshotter.catch_up()
        return ResultBuilder(context).step_changes(find_step(store, step).number, named, max_text_bytes)
    revisions = latest_revision(store) if old == LATEST else old, new
    stored = [None if revision is None else resolve_revision(store, revision).tree for revision in revisions]
    before, after = stored
    if before is None or after is None:
        now = context.snapshotter.snapshot().tree
        before, after = before or now, after or now
    return ResultBuilder(context).difference(before, after, named, max_text_bytes)


def list_steps(context: Context, limit: int | None) -> list[Step]:
    """All of them or the newest `limit`, oldest first. A step that is part of another names its `parent`."""
    check_count("limit", limit)
    context.snapshotter.catch_up()
    kinds = frozenset(StepKind)
    return [
        ResultBuilder(context).step(row)
        for row in context.store.steps.all(limit)
        if row.kind in kinds and row.recording != Recording.OFF
    ]


def list_records(
    context: Context,
    *,
    after: int | None,
    before: int | None,
    limit: int | None,
    path: PathArgument | None,
    by: str | None,
    step: str | Step | None,
    kinds: Iterable[RecordKind | str] | None,
) -> list[Record]:
    """Records, oldest first. With a `limit`: the first ones past `after`, or else the last ones."""
    for name, value in (("after", after), ("before", before), ("limit", limit)):
        check_count(name, value)
    check_text("by", by)
    store, wanted = context.store, _record_kinds(kinds)
    named = None if path is None else context.layout.normalize(path)
    family = None if step is None else set(store.steps.with_descendants(find_step(store, step).number))
    context.snapshotter.catch_up()

    def matches(row: RecordRow) -> bool:
        if row.recording == Recording.OFF:
            return False
        if (
            row.kind not in wanted
            or by not in (None, row.author)
            or not (family is None or row.step in family)
        ):
            return False
        return named is None or any(
            is_within(each.path, named) for each in store.records.body(row.sequence).deltas
        )

    rows = itertools.islice(filter(matches, store.records.scan(after, before, backward=after is None)), limit)
    return [ResultBuilder(context).record(row) for row in sorted(rows, key=lambda row: row.sequence)]


def _record_kinds(kinds: Iterable[RecordKind | str] | None) -> frozenset[RecordKind]:
    try:
        return frozenset(
            map(RecordKind, RecordKind if kinds is None else [kinds] if isinstance(kinds, str) else kinds)
        )
    except (ValueError, TypeError):
        raise InvalidArgumentError(f"kinds must be among {', '.join(RecordKind)}, not {kinds!r}.") from None
