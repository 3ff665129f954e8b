"""Noticing what a step destroys among the ignored data of a checkout, which no draft holds and nothing saves."""

import contextlib
import stat
from collections import deque
from collections.abc import Mapping

from treehold._fs.errors import stat_or_none
from treehold._fs.protocol import FileSystem, Stat
from treehold._objects.entry import Delta, Entry, ExclusionReason, kind_of
from treehold._paths.names import join
from treehold._protect.rebuildable import Rebuildable
from treehold._results.skipped import Reason
from treehold._transaction.state import TransactionState

_MAX_ENTRIES = 1000
"""Deeper entries than the first so many are not noted. Their directory is still listed as omitted."""


def list_unsaved_data(state: TransactionState) -> dict[str, Entry]:
    """Return the ignored entries that the last scan left out, and those beneath them, unless they are rebuildable."""
    if state.checkout is None:
        return {}
    filesystem = state.checkout.filesystem
    rebuildable = Rebuildable(filesystem, state.context.store.state.get().protection.rebuildable)
    tops = sorted(path for path, reason in state.left_out.items() if reason is Reason.IGNORED)
    pending = deque(tops)
    found: dict[str, Entry] = {}
    while pending and len(found) < _MAX_ENTRIES:
        path = pending.popleft()
        with contextlib.suppress(OSError):
            status = filesystem.stat(path)
            is_directory = stat.S_ISDIR(status.mode)
            if rebuildable.matches(path, is_directory=is_directory, is_top=path in state.left_out):
                continue
            found[path] = _omitted_entry(status)
            if is_directory:
                pending += [join(path, name) for name in sorted(filesystem.scan(path))]
    return found


def losses(filesystem: FileSystem, before: Mapping[str, Entry]) -> list[Delta]:
    """Return a delta for each of these entries that has gone or been overwritten."""
    deltas = []
    for path, entry in before.items():
        with contextlib.suppress(OSError):
            status = stat_or_none(filesystem, path)
            delta = Delta(path, entry, None if status is None else _omitted_entry(status))
            if delta.has_vanished or delta.is_overwritten:
                deltas.append(delta)
    return deltas


def _omitted_entry(status: Stat) -> Entry:
    mode = stat.S_IMODE(status.mode)
    kind = kind_of(status.mode)
    return Entry(kind, mode, status.size, exclusion=ExclusionReason.IGNORED, modified=status.mtime_ns)
