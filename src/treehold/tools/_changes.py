"""A set of changes as a result: statistics of the whole, and as many paths and diffs as there is room for."""

import base64
import contextlib
import os
from collections.abc import Sequence

from treehold import Applied, ChangeSet, FileChange, Kind
from treehold._results.file_change import sides_of
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._results import ToolResult, clipped, gaps, most, name

_FILE_BYTES, _MAX_FILE_BYTES = 8192, 65_536
_COUNTS = ("added", "modified", "deleted", "moved", "directories", "lines_added", "lines_removed")


def after_cursor(paths: Sequence[str], cursor: str | None) -> int:
    """How many of these sorted paths come before a cursor."""
    start = b""
    with contextlib.suppress(ValueError):
        start = base64.urlsafe_b64decode((cursor or "").removeprefix("at-") + "==")
    if cursor and cursor != cursor_at(os.fsdecode(start)):
        raise ToolError("invalid_arguments", "That is not a cursor of this tool.")
    return sum(os.fsencode(path) < start for path in paths)


def cursor_at(path: str) -> str:
    return "at-" + base64.urlsafe_b64encode(os.fsencode(path)).decode().rstrip("=")


def changes_result(
    call: Call, changes: ChangeSet, arguments: Json, title: str, fields: Json, advice: str | None = None
) -> ToolResult:
    """Without `advice` on how to see the rest, it is a page, and has at least one path."""
    size = min(arguments.get("max_file_bytes", _FILE_BYTES), _MAX_FILE_BYTES) * arguments.get("patch", True)
    listed = sorted((*changes, *changes.kept_aside), key=lambda each: os.fsencode(each.path))
    listed = listed[after_cursor([each.path for each in listed], arguments.get("cursor")) :]
    statistics = {key: getattr(changes.statistics, key) for key in _COUNTS}
    counts = (
        ", ".join(f"{count} {key.replace('_', ' ')}" for key, count in statistics.items() if count)
        or "no changes"
    )
    extra, notes = gaps(changes.skipped, call.budget)
    for kind in dict.fromkeys(each.kind for each in changes.notes) if isinstance(changes, Applied) else ():
        extra.setdefault("notes", []).append(kind)
        notes.append(f"[note: {kind}]")

    def build(count: int, size: int) -> ToolResult:
        shown = [_change(each, size) for each in listed[:count]]
        left_out = sum(entry.get("omission") == "budget" or "diff_truncated" in entry for entry, _ in shown)
        left_out += sum(_has_diff(each) for each in listed[count:]) if count < len(listed) else 0
        data = (
            fields
            | {"statistics": statistics, "changes": [entry for entry, _ in shown], "diffs_omitted": left_out}
            | extra
        )
        lines = [f"{title}: {counts}", *(text for _, text in shown), *notes]
        if count < len(listed):
            cursor = cursor_at(listed[count].path)
            data |= {"truncated": True, "remaining": len(listed) - count} | (
                {} if advice else {"next_cursor": cursor}
            )
            lines.append(
                f"[{len(listed) - count} more paths. {advice or f'Repeat the call with cursor={cursor}'}]"
            )
        elif left_out and size:
            lines.append(
                f"[{left_out} diffs are cut. Raise max_file_bytes and max_bytes, or read the files.]"
            )
        return ToolResult(data, "\n".join(lines))

    total, could_fit = 0, 0
    while could_fit < len(listed) and total <= call.budget:
        total, could_fit = total + len(_change(listed[could_fit], size)[1]) + 10, could_fit + 1
    if (count := most(could_fit, lambda count: call.fits(build(count, size)))) > 0 or not listed:
        return build(max(count, 0), size)
    if (smaller := most(size, lambda size: call.fits(build(1, size)))) < 0 and advice is None:
        raise ToolError("limit_exceeded", "Not even one result fits. Raise max_bytes.")
    return build(int(smaller >= 0), max(smaller, 0))


def _has_diff(change: FileChange) -> bool:
    """A link's diff would show its target."""
    return change.diff is not None and all(side.kind is not Kind.SYMLINK for side in sides_of(change) if side)


def _change(change: FileChange, size: int) -> tuple[Json, str]:
    entry: Json = {"path": change.path, "effect": change.effect}
    entry |= {} if change.kind is Kind.FILE else {"kind": change.kind}
    entry |= {"moved_from": change.moved_from} if change.moved_from else {}
    source = f"{name(change.moved_from)} -> " if change.moved_from else ""
    text = f"{change.effect} {source}{name(change.path)}{'/' * (change.kind is Kind.DIRECTORY)}"
    if change.diff is None or not _has_diff(change):
        omission = change.omission or "metadata_only"
        return entry | {"omission": omission}, text + f" ({omission})" * (omission != "metadata_only")
    if not size:
        return entry | {"omission": "budget"}, text
    entry["diff"] = diff = clipped(change.diff, size)
    if is_cut := len(diff) < len(change.diff):
        entry["diff_truncated"] = True
    hunks = diff[diff.find("\n@@") + 1 :] if "\n@@" in diff else ""
    return entry, "\n".join(filter(None, (text, hunks.removesuffix("\n"), "[diff cut]" * is_cut)))
