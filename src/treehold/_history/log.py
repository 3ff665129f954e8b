"""Reading history: steps, records, and the differences between revisions."""

import itertools
from collections.abc import Iterable

from treehold._arguments import check_count, check_text, choose_several
from treehold._context.context import Context
from treehold._errors import InvalidArgumentError
from treehold._history.protected_data import data_changes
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
    """Return the changes between two revisions, or those of one step, as `Workspace.diff` describes."""
    check_count("max_text_bytes", max_text_bytes, required=True)
    store = context.store
    results = ResultBuilder(context)
    named = context.layout.normalize_all(paths)
    if step is not None:
        if old != LATEST:
            raise InvalidArgumentError("give either a step or revisions.")
        context.snapshotter.catch_up()
        return results.step_changes(find_step(store, step).number, named, max_text_bytes)

    if old == LATEST:
        old = latest_revision(store)
    before = None if old is None else resolve_revision(store, old)
    after = None if new is None else resolve_revision(store, new)
    now = context.snapshotter.snapshot().tree if before is None or after is None else None
    old_tree = now if before is None else before.tree
    new_tree = now if after is None else after.tree
    assert old_tree is not None and new_tree is not None
    data = None
    if before is not None:
        data = data_changes(store, before.sequence, None if after is None else after.sequence)
    return results.difference(old_tree, new_tree, named, max_text_bytes, data=data)


def list_steps(context: Context, limit: int | None) -> list[Step]:
    """Return all steps, or the newest `limit`, oldest first."""
    check_count("limit", limit)
    context.snapshotter.catch_up()
    results = ResultBuilder(context)
    # A later version may have stored kinds of step that this one does not know.
    known_kinds = frozenset(StepKind)
    return [
        results.step(row)
        for row in context.store.steps.all(limit)
        if row.kind in known_kinds and row.recording != Recording.OFF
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
    """Return the records that pass every filter, oldest first, as `Workspace.history` describes."""
    check_count("after", after)
    check_count("before", before)
    check_count("limit", limit)
    check_text("by", by)
    store = context.store
    wanted_kinds = choose_several("kinds", RecordKind, kinds)
    named = None if path is None else context.layout.normalize(path)
    wanted_steps = None if step is None else set(store.steps.with_descendants(find_step(store, step).number))
    context.snapshotter.catch_up()

    def matches(row: RecordRow) -> bool:
        if row.recording == Recording.OFF or row.kind not in wanted_kinds:
            return False
        if by is not None and row.author != by:
            return False
        if wanted_steps is not None and row.step not in wanted_steps:
            return False
        if named is None:
            return True
        return any(is_within(delta.path, named) for delta in store.records.body(row.sequence).deltas)

    scanned = store.records.scan(after, before, backward=after is None, with_superseded=True)
    rows = itertools.islice(filter(matches, scanned), limit)
    results = ResultBuilder(context)
    return [results.record(row) for row in sorted(rows, key=lambda row: row.sequence)]
