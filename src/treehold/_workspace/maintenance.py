"""Looking after the store."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from treehold._arguments import check_count
from treehold._context.context import Context
from treehold._disk.progress import ProgressMeter
from treehold._errors import InvalidArgumentError
from treehold._history.history_writer import HistoryWriter
from treehold._history.revisions import resolve_revision
from treehold._results.history import Checkpoint
from treehold._store.gc import Compaction, Retention, compact
from treehold._store.verify import Verification, verify


@dataclass(frozen=True)
class Storage:
    directory: Path | None
    """None for a store in memory."""
    bytes: int
    checkpoints: int
    steps: int
    compacted_at: datetime | None
    compacted_bytes: int
    """Its size just after that."""


def compact_store(
    context: Context,
    *,
    keep_latest: int | None,
    keep_steps: int | None,
    keep_days: float,
    keep: Iterable[str | Checkpoint],
    dry_run: bool,
) -> Compaction:
    """Drop old checkpoints and old history, and give their space back. None keeps all.

    Checkpoints that are labelled or in `keep` stay, as does all history of the last `keep_days`.
    """
    check_count("keep_latest", keep_latest)
    check_count("keep_steps", keep_steps)
    if isinstance(keep_days, bool) or not isinstance(keep_days, int | float) or not keep_days >= 0:
        raise InvalidArgumentError(f"keep_days must be a number, 0 or more, not {keep_days!r}.")
    if not isinstance(keep, Iterable | Checkpoint):
        raise InvalidArgumentError(f"keep must be a list of checkpoints, not {keep!r}.")
    context.snapshotter.catch_up()
    with context.store.write_lock():
        context.resources.writer.end_cleaned_up()
        listed = [
            resolve_revision(context.store, each).checkpoint
            for each in ([keep] if isinstance(keep, str | Checkpoint) else keep)
        ]
        if None in listed:
            raise InvalidArgumentError("keep takes checkpoints, not steps.")
        retention = Retention(keep_latest, set(filter(None, listed)), keep_steps, keep_days)
        result = compact(context.store, retention, HistoryWriter(context).summary, dry_run=dry_run)
    if not dry_run:
        context.resources.index.prune()
    return result


def build_search_index(context: Context) -> int:
    """Index the tree as it is now, and the drafts. Returns how many contents were new to the index."""
    from treehold._index.build import build
    from treehold._posix.workers import usable_cores

    context.snapshotter.snapshot()
    return build(
        context.resources.index,
        ProgressMeter(context.resources.progress, "indexing"),
        helpers=min(max(usable_cores() - 1, 0), 3),
    )


def verify_store(context: Context) -> Verification:
    """Read every object. If any is damaged, the next checkpoint stores the whole tree afresh."""
    result = verify(context.store)
    if not result.ok and not result.problems:
        context.snapshotter.mark_store_suspect()
    return result


def describe_storage(context: Context) -> Storage:
    store, state = context.store, context.store.state.get()
    return Storage(
        None if store.directory is None else Path(store.directory),
        store.database.size(),
        store.checkpoints.count(),
        store.steps.count(),
        datetime.fromtimestamp(state.gc_time, UTC) if state.gc_count else None,
        state.size_after_gc,
    )
