"""Taking and listing checkpoints."""

from treehold._arguments import check_count
from treehold._context.context import Context
from treehold._errors import CorruptStoreError
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import check_label
from treehold._history.writing.history_writer import HistoryWriter
from treehold._results.history import Checkpoint
from treehold._store.tables.checkpoints import Origin


def take_checkpoint(context: Context, label: str | None) -> Checkpoint:
    """Save the tree as it is now. If the store turns out to be damaged, save all of it afresh."""
    check_label(label)
    try:
        return _take(context, label)
    except CorruptStoreError:
        context.snapshotter.mark_store_suspect()
        return _take(context, label)


def list_checkpoints(context: Context, limit: int | None) -> list[Checkpoint]:
    """Return all checkpoints, or the newest `limit`, oldest first."""
    check_count("limit", limit)
    results = ResultBuilder(context)
    return [results.checkpoint(row) for row in context.store.checkpoints.all(limit)]


def _take(context: Context, label: str | None) -> Checkpoint:
    results = ResultBuilder(context)
    with context.snapshotter.locked_snapshot(complete=True) as now:
        context.resources.record_data()
        # This is computed now so that it can still be read after the workspace is closed.
        omitted = results.omitted(now.tree)
        row = HistoryWriter(context).checkpoint(now, label, Origin.MANUAL, context.actor.author)
    return results.checkpoint(row, omitted)
