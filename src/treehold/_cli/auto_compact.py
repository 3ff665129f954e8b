"""Compacting without being asked."""

import time

from treehold import TreeholdError, Workspace
from treehold._cli import report, terminal
from treehold._cli.session import Session

_DAY = 86_400


def compact_if_large(session: Session, workspace: Workspace) -> None:
    """A store that is large for good reason is tried again only when it has grown by a quarter, or a day later."""
    limit = session.config.compact_above
    try:
        storage = workspace.storage()
        if limit is None or storage.bytes <= limit:
            return
        is_recent = storage.compacted_at is not None and time.time() - storage.compacted_at.timestamp() < _DAY
        if is_recent and storage.bytes < 1.25 * storage.compacted_bytes:
            return
        result = workspace.compact()
    except TreeholdError as error:
        # The command's own work is done, and its exit status must say so.
        terminal.note(f"treehold: the store could not be compacted: {error.message}")
        return
    if result.checkpoints or result.steps or result.bytes >= 1 << 20:
        terminal.note(
            f"treehold: the store was over {report.size(limit)}. Dropped {report.compaction(result)}."
        )
