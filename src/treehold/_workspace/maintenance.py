"""Looking after a workspace's store: compacting, indexing, verifying and measuring it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from treehold._arguments import check_count
from treehold._context.context import Context
from treehold._disk.progress import ProgressMeter
from treehold._errors import InvalidArgumentError
from treehold._history.revisions import resolve_revision
from treehold._history.writing.history_writer import HistoryWriter
from treehold._plain_data import PlainData
from treehold._results.history import Checkpoint

if TYPE_CHECKING:
    from treehold._remote.access import RemoteAccess
    from treehold._store.maintenance.gc import Compaction
    from treehold._store.maintenance.verify import Verification

_MAX_INDEX_HELPERS = 3


@dataclass(frozen=True)
class Storage(PlainData):
    """The place and the size of a store."""

    directory: Path | None
    """Its directory, or None if it is in memory."""
    bytes: int
    """The size of its database."""
    checkpoints: int
    """How many checkpoints it holds."""
    steps: int
    """How many steps it holds."""
    compacted_at: datetime | None
    """When it was last compacted, if it ever was."""
    compacted_bytes: int
    """Its size just after that compaction."""


def compact_store(
    context: Context,
    *,
    keep_latest: int | None,
    keep_steps: int | None,
    keep_days: float,
    keep: Iterable[str | Checkpoint],
    dry_run: bool,
) -> "Compaction":
    """Drop old checkpoints and old history, as `Workspace.compact` describes."""
    from treehold._store.maintenance.gc import Retention, compact

    check_count("keep_latest", keep_latest)
    check_count("keep_steps", keep_steps)
    if isinstance(keep_days, bool) or not isinstance(keep_days, int | float) or not keep_days >= 0:
        raise InvalidArgumentError(f"keep_days must be a number, 0 or more, not {keep_days!r}.")
    if not isinstance(keep, Iterable | Checkpoint):
        raise InvalidArgumentError(f"keep must be a list of checkpoints, not {keep!r}.")
    context.snapshotter.catch_up()
    with context.store.write_lock():
        context.resources.writer.drop_finished_batches()
        retention = Retention(keep_latest, _checkpoint_numbers(context, keep), keep_steps, keep_days)
        result = compact(context.store, retention, HistoryWriter(context).summary, dry_run=dry_run)
    if not dry_run:
        context.resources.index.prune()
    return result


def build_search_index(context: Context) -> int:
    """Index the present tree and the drafts, and return how many contents were new to the index."""
    from treehold._index.build import build_index
    from treehold._posix.workers import usable_cores

    context.snapshotter.snapshot()
    meter = ProgressMeter(context.resources.progress, "indexing")
    spare_cores = max(usable_cores() - 1, 0)
    return build_index(context.resources.index, meter, extra_workers=min(spare_cores, _MAX_INDEX_HELPERS))


def verify_store(context: Context, remote: "RemoteAccess") -> "Verification":
    """Check every object. If one is damaged, have the next snapshot store the whole tree afresh."""
    result = remote.verify(context.store)
    if not result.ok and not result.problems:
        context.snapshotter.mark_store_suspect()
    return result


def describe_storage(context: Context) -> Storage:
    """Return the place and the size of the store."""
    store = context.store
    state = store.state.get()
    return Storage(
        directory=None if store.directory is None else Path(store.directory),
        bytes=store.database.size(),
        checkpoints=store.checkpoints.count(),
        steps=store.steps.count(),
        compacted_at=datetime.fromtimestamp(state.gc_time, UTC) if state.gc_count else None,
        compacted_bytes=state.size_after_gc,
    )


def _checkpoint_numbers(context: Context, keep: Iterable[str | Checkpoint] | Checkpoint) -> set[int]:
    revisions = [keep] if isinstance(keep, str | Checkpoint) else keep
    numbers = set()
    for revision in revisions:
        number = resolve_revision(context.store, revision).checkpoint
        if number is None:
            raise InvalidArgumentError("keep takes checkpoints, not steps.")
        numbers.add(number)
    return numbers
