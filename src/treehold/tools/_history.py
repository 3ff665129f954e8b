"""The tools of history."""

from treehold import Applied, Checkpoint, ConflictError, Step, Transaction
from treehold._errors import NotPermittedError
from treehold.tools._call import Call
from treehold.tools._changes import changes_result
from treehold.tools._definitions import Json
from treehold.tools._edit import applied
from treehold.tools._errors import ToolError
from treehold.tools._results import ToolResult, clipped, gaps, name

_LABEL = 60


def diff(call: Call, arguments: Json) -> ToolResult:
    options: Json = {"paths": _paths(call, arguments)}
    options |= {key: arguments[key] for key in arguments.keys() & {"step", "max_text_bytes"}}
    if "new" in arguments and "old" not in arguments:
        raise ToolError("invalid_arguments", "new needs old.")
    if "old" in arguments:
        changes = call.workspace.diff(arguments["old"], arguments.get("new"), **options)
    else:
        changes = (call.workspace if "step" in arguments else call.files).diff(**options)
    return changes_result(call, changes, arguments, "Changes", {})


def checkpoint(call: Call, arguments: Json) -> ToolResult:
    _check_not_in_a_draft(call)
    made = call.workspace.checkpoint(arguments.get("label") or None)
    data, notes = gaps(made.omitted, call.budget)
    return ToolResult({"checkpoint": made.id} | data, "\n".join([f"Saved as {made.id}.", *notes]))


def history(call: Call, arguments: Json) -> ToolResult:
    limit, start = min(max(arguments.get("limit", 20), 1), 1000), arguments.get("cursor")
    found: list[Step | Checkpoint] = [
        *call.workspace.steps(limit=None if start else limit + 1),
        *call.workspace.checkpoints(limit=None if start else limit + 1),
    ]
    found.sort(key=lambda each: each.time, reverse=True)
    if start and start not in (ids := [each.id for each in found]):
        raise ToolError("invalid_arguments", "That is not a cursor of this tool.")
    found = found[ids.index(start) :] if start else found

    def build(count: int) -> ToolResult:
        entries = list(map(_entry, found[:count]))
        lines = [
            " ".join(name(str(value)) if value is not True else key for key, value in each.items())
            for each in entries
        ]
        data: Json = {"entries": entries}
        if count < len(found):
            data |= {"truncated": True, "next_cursor": found[count].id}
            lines.append(f"[There are older ones: cursor={found[count].id}]")
        return ToolResult(data, "\n".join(lines) or "[No step or checkpoint yet.]")

    return build(call.fitting(min(limit, len(found)), build))


def undo(call: Call, arguments: Json) -> ToolResult:
    _check_not_in_a_draft(call)
    options: Json = {"paths": _paths(call, arguments), "dry_run": arguments.get("dry_run", False)}
    if "restore" in arguments and "step" in arguments:
        raise ToolError("invalid_arguments", "Give either step or restore.")
    if arguments.get("paths") == []:
        raise ToolError("invalid_arguments", "paths is empty. Leave it out to mean all.")
    with call.memory.changing:
        if "restore" in arguments:
            result, verb = call.workspace.restore(arguments["restore"], **options), "Restore"
        else:
            result = _undo(call, arguments.get("step"), options)
            verb = f"Undo of {result.reverted[0].id}" if result.reverted else "Nothing of yours to undo"
        if not options["dry_run"]:
            call.memory.follow(result, wrote_the_new=False)
    return applied(call, result, arguments, verb + " (dry run)" * options["dry_run"])


def _undo(call: Call, step: str | None, options: Json) -> Applied:
    try:
        return call.workspace.undo(step, **options)
    except NotPermittedError as error:
        if error.path is not None:
            raise
        raise ToolError(error.code, "That step is somebody else's. You can undo only your own.") from None
    except ConflictError:
        raise ToolError(
            "conflict", "A later change is in the way. Nothing was written. Give paths to undo the rest."
        ) from None


def sync(call: Call, arguments: Json) -> ToolResult:
    _check_not_in_a_draft(call)
    report = call.workspace.sync(call.path(arguments.get("path", ".")))
    title = "Synced a part; call again for more" if report.incomplete else "Synced"
    fields = {"complete": not report.incomplete}
    return changes_result(call, report.changes, {"patch": False}, title, fields, "workspace_diff has them.")


def _paths(call: Call, arguments: Json) -> list[str] | None:
    return list(map(call.path, arguments["paths"])) if arguments.get("paths") else None


def _entry(item: Step | Checkpoint) -> Json:
    fields: Json = {"id": item.id, "kind": item.kind if isinstance(item, Step) else "checkpoint"}
    fields |= {
        "time": item.time.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "undone": isinstance(item, Step) and item.undone,
    }
    fields |= {key: clipped(value, _LABEL) for key in ("author", "label") if (value := getattr(item, key))}
    return {key: value for key, value in fields.items() if value}


def _check_not_in_a_draft(call: Call) -> None:
    if isinstance(call.files, Transaction):
        raise ToolError(
            "unsupported",
            "A draft has no steps or checkpoints. To drop a change, resolve it with take=parent.",
        )
