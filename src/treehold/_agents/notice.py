"""Telling a model which files an undo or a restore has changed since it last looked."""

import json

from treehold._history.file_history import REVERTING_KINDS
from treehold._store.store import Store

_MAX_NAMED_FILES = 30


def notice_of_reverts(store: Store, root: str, *, after: int, through: int) -> str:
    """Return the notice for the records with `after < sequence <= through`, or nothing if none reverted a file."""
    exists: dict[str, bool] = {}
    for record in store.records.scan(after, through + 1, backward=False):
        if record.kind not in REVERTING_KINDS:
            continue
        for path, before, now in store.records.body(record.sequence).deltas:
            if any(entry is not None and not entry.is_directory for entry in (before, now)):
                exists[path] = now is not None
    if not exists:
        return ""

    # The names are quoted, so that none can pass for a part of the notice.
    names = [
        json.dumps(path, ensure_ascii=not path.isprintable()) + ("" if exists[path] else " (deleted)")
        for path in sorted(exists)[:_MAX_NAMED_FILES]
    ]
    if len(exists) > len(names):
        names.append(f"and {len(exists) - len(names):,} more")
    return (
        f"treehold: since your last turn, an undo or a restore has changed these files in {root}: {', '.join(names)}. "
        "What you remember of them is out of date, so read them again before you rely on them."
    )
