"""Taking and listing checkpoints."""

from treehold._arguments import check_count
from treehold._context.context import Context
from treehold._errors import CorruptStoreError
from treehold._history.history_writer import HistoryWriter
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import check_label
from treehold._results.history import Checkpoint
from treehold._store.tables.checkpoints import Origin


def take_checkpoint(context: Context, label: str | None) -> Checkpoint:
    """Save the tree as it is now. The checkpoint is durable when this returns."""
    check_label(label)
    try:
        return _checkpoint(context, label)
    except CorruptStoreError:
        context.snapshotter.mark_store_suspect()
        return _checkpoint(context, label)


def _checkpoint(context: Context, label: str | None) -> Checkpoint:
    with context.snapshotter.locked_snapshot(complete=True) as now:
        omitted = ResultBuilder(context).omitted(now.tree)  # now, so that it outlives the workspace
        row = HistoryWriter(context).checkpoint(now, label, Origin.MANUAL, context.actor.author)
    return ResultBuilder(context).checkpoint(row, omitted)


def list_checkpoints(context: Context, limit: int | None) -> list[Checkpoint]:
    """All of them or the newest `limit`, oldest first."""
    check_count("limit", limit)
    return [ResultBuilder(context).checkpoint(row) for row in context.store.checkpoints.all(limit)]
