"""Automatic compaction, which the commands that add to history run once their own work is done."""

import time

from treehold import Storage, TreeholdError, Workspace
from treehold._cli.output import report, terminal
from treehold._cli.session import Session

_RETRY_AFTER_SECONDS = 24 * 60 * 60
_RETRY_AFTER_GROWTH = 1.25
_MIN_REPORTED_BYTES = 1 << 20


def compact_if_large(session: Session, workspace: Workspace) -> None:
    """Compact the store if it is over the `compact_above` of `treehold.toml`.

    A failure is reported but not raised: the command's own work is done, and its exit status must say so.
    """
    limit = session.config.compact_above
    try:
        storage = workspace.storage()
        if limit is None or storage.bytes <= limit or _is_too_soon(storage):
            return
        result = workspace.compact()
    except TreeholdError as error:
        terminal.note(f"treehold: the store could not be compacted: {error.message}")
        return
    if result.checkpoints or result.steps or result.bytes >= _MIN_REPORTED_BYTES:
        terminal.note(
            f"treehold: the store was over {report.size(limit)}. Dropped {report.compaction(result)}."
        )


def _is_too_soon(storage: Storage) -> bool:
    """Return whether the store was compacted lately, and has not grown much since.

    A store may be large for good reason, and must not then be compacted after every command.
    """
    if storage.compacted_at is None:
        return False
    is_recent = time.time() - storage.compacted_at.timestamp() < _RETRY_AFTER_SECONDS
    return is_recent and storage.bytes < _RETRY_AFTER_GROWTH * storage.compacted_bytes
