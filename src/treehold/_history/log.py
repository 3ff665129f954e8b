"""Reading history: its records, and the differences between revisions."""

import itertools
import math
from collections.abc import Iterable

from treehold._arguments import check_count, check_flags, check_text, choose_several
from treehold._context.context import Context
from treehold._errors import InvalidArgumentError
from treehold._history.find_steps import is_by
from treehold._history.protected_data import data_changes
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import find_step, latest_revision, resolve_revision
from treehold._objects.entry import Delta, Entry, ExclusionReason, is_saved_file
from treehold._paths.names import PathArgument, Paths
from treehold._results.changeset import ChangeSet
from treehold._results.history import Record, Revision, Step
from treehold._store.store import Store
from treehold._store.tables.records import PULL_RECORD, Recording, RecordKind, RecordRow

LATEST = "\0latest"
"""The default first revision of a diff. No label can be spelled so."""


def diff_revisions(
    context: Context,
    old: Revision,
    new: Revision,
    *,
    step: str | Step | None,
    by: str | None,
    paths: Paths,
    max_text_bytes: int,
) -> ChangeSet:
    """Return the changes between two revisions, or those of one step, as `Workspace.diff` describes."""
    check_count("max_text_bytes", max_text_bytes, required=True)
    store = context.store
    results = ResultBuilder(context)
    named = context.layout.normalize_all(paths)
    if by is not None:
        check_text("by", by)
        if old != LATEST or step is not None:
            raise InvalidArgumentError("give no step or revision with by.")
        context.tree.catch_up()
        return results.net_changes(_records_by(store, by), [], named, max_text_bytes)
    if step is not None:
        if old != LATEST:
            raise InvalidArgumentError("give either a step or revisions.")
        context.tree.catch_up()
        return results.step_changes(find_step(store, step).number, named, max_text_bytes)

    if old == LATEST:
        old = latest_revision(store)
    before = None if old is None else resolve_revision(store, old)
    after = None if new is None else resolve_revision(store, new)
    now = context.tree.snapshot().tree if before is None or after is None else None
    old_tree = now if before is None else before.tree
    new_tree = now if after is None else after.tree
    assert old_tree is not None and new_tree is not None
    data = None
    if before is not None:
        data = data_changes(store, before.sequence, None if after is None else after.sequence)
    return results.difference(old_tree, new_tree, named, max_text_bytes, data=data)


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
    follow: bool,
    newest_first: bool,
) -> list[Record]:
    """Return the records that pass every filter, oldest first, as `Workspace.history` describes."""
    check_count("after", after)
    check_count("before", before)
    check_count("limit", limit)
    check_text("by", by)
    check_flags(follow=follow, newest_first=newest_first)
    if follow and path is None:
        raise InvalidArgumentError("follow needs the path of a file.")
    store = context.store
    wanted_kinds = choose_several("kinds", RecordKind, kinds)
    named = None if path is None else context.layout.normalize(path)
    wanted_steps = None if step is None else set(store.steps.with_descendants(find_step(store, step).number))
    context.tree.catch_up()

    def matches(row: RecordRow) -> bool:
        if row.recording == Recording.OFF or row.kind not in wanted_kinds:
            return False
        if by is not None and row.author != by:
            return False
        return wanted_steps is None or row.step in wanted_steps

    scanned: Iterable[RecordRow]
    if named is None:
        scanned = store.records.scan(after, before, backward=after is None, with_superseded=True)
    else:
        if follow:
            from treehold._history.file_history import trace_file

            scanned = (
                edit.record
                for edit in trace_file(store, named)
                if edit.record.sequence < (math.inf if before is None else before)
            )
        else:
            scanned = store.records.at_path(named, beneath=True, before=before, with_superseded=True)
        if after is not None:
            scanned = list(itertools.takewhile(lambda row: row.sequence > after, scanned))[::-1]
    rows = itertools.islice(filter(matches, scanned), limit)
    results = ResultBuilder(context)
    return [results.record(row) for row in sorted(rows, key=lambda row: row.sequence, reverse=newest_first)]


def _records_by(store: Store, author: str) -> list[list[Delta]]:
    """Return the deltas of an author's records, and what undos and redos of them did to the same paths."""
    numbers = set()
    for row in store.steps.all():
        if is_by(row.author, author) or row.parent in numbers:
            numbers.add(row.number)
    # An author's own undo of somebody else's step is left out, like any other undo that is no reaction to this work.
    own = [
        row
        for row in store.records.of_steps(sorted(numbers))
        if row.kind not in (RecordKind.UNDO, RecordKind.REDO, PULL_RECORD)
    ]
    deltas = {row.sequence: store.records.body(row.sequence).deltas for row in own}
    paths = {delta.path for listed in deltas.values() for delta in listed}
    for record, reversing in store.records.all_reversals():
        if record in deltas and reversing not in deltas:
            deltas[reversing] = [
                delta for delta in store.records.body(reversing).deltas if delta.path in paths
            ]
    return [
        [Delta(path, _set_aside(before), _set_aside(after)) for path, before, after in deltas[sequence]]
        for sequence in sorted(deltas)
    ]


def _set_aside(entry: Entry | None) -> Entry | None:
    """Mark as kept aside a file that an edit saved in an ignored directory, so that no diff shows its content."""
    if entry is not None and is_saved_file(entry) and entry.exclusion is ExclusionReason.IGNORED:
        return entry.with_exclusion(ExclusionReason.KEPT_ASIDE)
    return entry
