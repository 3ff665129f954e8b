"""The tools that use the history: diff, checkpoint, history, undo and sync."""

from treehold import Applied, Checkpoint, NotPermittedError, Reason, Step, Transaction
from treehold.tools._call import Call
from treehold.tools._changes import applied_result, changes_result
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._fitting import clip, describe_gaps, describe_skipped, printable
from treehold.tools._results import ToolResult

_DEFAULT_HISTORY_LIMIT = 20
_MAX_HISTORY_LIMIT = 1000
_MAX_LABEL_BYTES = 60


def diff(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_diff`. In a draft, a call without revisions or a step shows the draft's changes."""
    options: Json = {"paths": _paths(call, arguments)}
    for key in ("step", "max_text_bytes"):
        if key in arguments:
            options[key] = arguments[key]
    if "old" in arguments:
        changes = call.files.diff(arguments["old"], arguments.get("new"), **options)
    elif "new" in arguments:
        raise ToolError("invalid_arguments", "new needs old.")
    else:
        changes = call.files.diff(**options)
    return changes_result(call, changes, arguments, "Changes")


def checkpoint(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_checkpoint`."""
    _check_not_in_a_draft(call)
    saved = call.workspace.checkpoint(arguments.get("label") or None)
    data, notes = describe_skipped(saved.omitted, call.budget)
    return ToolResult({"checkpoint": saved.id} | data, "\n".join([f"Saved as {saved.id}.", *notes]))


def history(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_history`. Its cursor is the id of the first step or checkpoint of a page."""
    limit = min(max(arguments.get("limit", _DEFAULT_HISTORY_LIMIT), 1), _MAX_HISTORY_LIMIT)
    cursor = arguments.get("cursor")
    # One more than the limit shows whether there is another page. A cursor could be anywhere.
    fetch_limit = None if cursor else limit + 1
    items: list[Step | Checkpoint] = [
        *call.workspace.steps(limit=fetch_limit),
        *call.workspace.checkpoints(limit=fetch_limit),
    ]
    if isinstance(call.files, Transaction):
        items += call.files.steps(limit=fetch_limit)
    items.sort(key=lambda item: item.time, reverse=True)
    if cursor:
        ids = [item.id for item in items]
        if cursor not in ids:
            raise ToolError("invalid_arguments", "That is not a cursor of this tool.")
        items = items[ids.index(cursor) :]

    def build(count: int) -> ToolResult:
        entries = [_history_entry(item) for item in items[:count]]
        data: Json = {"entries": entries}
        lines = [_history_line(entry) for entry in entries]
        if count < len(items):
            data |= {"truncated": True, "next_cursor": items[count].id}
            lines.append(f"[There are older ones: cursor={items[count].id}]")
        return ToolResult(data, "\n".join(lines) or "[No step or checkpoint yet.]")

    return build(call.count_that_fits(min(limit, len(items)), build))


def undo(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_undo`, which undoes a step or restores a revision."""
    if "restore" in arguments:
        _check_not_in_a_draft(call)
    paths = _paths(call, arguments, to_change=True)
    dry_run = arguments.get("dry_run", False)
    if "restore" in arguments and "step" in arguments:
        raise ToolError("invalid_arguments", "Give either step or restore.")
    if arguments.get("paths") == []:
        raise ToolError("invalid_arguments", "paths is empty. Leave it out to mean all.")

    with call.read_tracker.change_lock:
        if "restore" in arguments:
            applied = call.workspace.restore(arguments["restore"], paths=paths, dry_run=dry_run)
            title = "Restore"
        else:
            applied = _undo_step(call, arguments.get("step"), paths, dry_run=dry_run)
            title = _undo_title(applied)
        if dry_run:
            title += " (dry run)"
        else:
            call.read_tracker.note_own_changes(applied, knows_new_files=False)
    return applied_result(call, applied, arguments, title)


def sync(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_sync`."""
    _check_not_in_a_draft(call)
    report = call.workspace.sync(call.path(arguments.get("path", ".")))
    fields: Json = {"complete": not report.incomplete}
    stops = [gap.path for gap in report.incomplete if gap.reason is Reason.STOPPED_AFTER]
    if stops:
        # With several mounts there is a stop in each, and one is enough to show that there is more to do.
        stop = clip(stops[0], call.budget // 64)
        fields["resumes_after"] = stop
        lines = [
            f"[It stopped at its cap. The next call resumes after {printable(stop)}, and goes round to the top "
            "from the end. To finish in one call, give a smaller path.]"
        ]
    else:
        gap_fields, lines = describe_gaps((), report.incomplete, call.budget, call.memory.binaries)
        fields |= gap_fields
        if any(gap.reason is Reason.NOT_REACHED for gap in report.incomplete):
            lines.append("[It stopped at its cap. The next call resumes where it stopped.]")
    return changes_result(
        call,
        report.changes,
        {"patch": False},
        "Synced a part" if report.incomplete else "Synced",
        fields=fields,
        lines=lines,
        advice="workspace_diff has them.",
    )


def _undo_step(call: Call, step: str | None, paths: list[str] | None, *, dry_run: bool) -> Applied:
    """Undo a step, with errors that tell the model what it can do instead."""
    try:
        return call.files.undo(step, paths=paths, dry_run=dry_run)
    except NotPermittedError as error:
        if error.path is not None:
            raise
        raise ToolError(error.code, "That step is somebody else's. You can undo only your own.") from None


def _undo_title(applied: Applied) -> str:
    if applied.stopped_at is not None and not (applied or applied.kept_aside):
        return f"Failed undo of {applied.stopped_at.id}"
    return f"Undo of {applied.reverted[0].id}" if applied.reverted else "Nothing of yours to undo"


def _paths(call: Call, arguments: Json, *, to_change: bool = False) -> list[str] | None:
    """Return the `paths` argument as workspace paths, or None for the whole tree."""
    return [call.path(path, to_change=to_change) for path in arguments.get("paths", ())] or None


def _history_entry(item: Step | Checkpoint) -> Json:
    entry: Json = {
        "id": item.id,
        "kind": item.kind if isinstance(item, Step) else "checkpoint",
        "time": item.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
    if isinstance(item, Step) and item.undone:
        entry["undone"] = True
    if isinstance(item, Step) and item.draft:
        entry["in_draft"] = True
    if item.author:
        entry["author"] = clip(item.author, _MAX_LABEL_BYTES)
    if item.label:
        entry["label"] = clip(item.label, _MAX_LABEL_BYTES)
    return entry


def _history_line(entry: Json) -> str:
    """Return an entry's values on one line. A flag is shown by its name."""
    return " ".join(key if value is True else printable(str(value)) for key, value in entry.items())


def _check_not_in_a_draft(call: Call) -> None:
    if isinstance(call.files, Transaction):
        raise ToolError(
            "unsupported", "A draft has no checkpoints, restore or sync. Its steps can be undone."
        )
