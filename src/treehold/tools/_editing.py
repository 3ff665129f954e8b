"""`workspace_apply`."""

import base64
import json

from treehold import ABSENT, Applied, Edit, TreeholdError
from treehold.tools._call import Call
from treehold.tools._changes import changes_result
from treehold.tools._definitions import OPERATIONS, Json
from treehold.tools._errors import ToolError
from treehold.tools._memory import version_of
from treehold.tools._results import ToolResult

_OVERWRITING = ("write_text", "write_bytes", "write_json")
_IN_PLACE = ("replace", "insert", "append_text", "append_bytes")
_MAX_TOUCHED = 200


def apply(call: Call, arguments: Json) -> ToolResult:
    with call.memory.changing:
        edits, is_dry = _edits(call, arguments["edits"]), arguments.get("dry_run", False)
        result = (
            call.files.preview(edits)
            if is_dry
            else call.files.apply(edits, label=arguments.get("label") or None)
        )
        if not is_dry:
            call.memory.follow(call.files, result)
    return applied(call, result, arguments, "Would apply" if is_dry else "Applied")


def applied(call: Call, result: Applied, arguments: Json, verb: str) -> ToolResult:
    by_directory = {path.rpartition("/")[0]: path for path in result.paths}
    for path in list(by_directory.values())[:_MAX_TOUCHED]:
        call.touch(path)
    step, is_dry = result.step and result.step.id, arguments.get("dry_run", False)
    advice = (
        "Raise max_bytes to see them."
        if is_dry
        else f"workspace_diff{f' with step={step}' if step else ''} has them."
    )
    fields = {"step": step} | ({"dry_run": True} if is_dry else {})
    return changes_result(
        call, result, arguments | {"cursor": None}, verb + f" as {step}" * bool(step), fields, advice
    )


def _edits(call: Call, given: list[Json]) -> list[Edit]:
    if not given:
        raise ToolError("invalid_arguments", "edits is empty.")
    edits: list[tuple[str, Json]] = []
    first: dict[str, tuple[str, Json]] = {}
    for number, each in enumerate(given):
        try:
            edits.append((op := each["op"], options := _options(call, each)))
            path = options.get("path") or options.get("source") or "."
            first_op, first_options = first.setdefault(path, (op, options))
            # The check belongs to the first edit of the file: later ones see what the batch has made of it.
            if op in _OVERWRITING and first_op in (*_OVERWRITING, *_IN_PLACE):
                first_options["expect"] = call.memory.version(path) or ABSENT
            elif op in _OVERWRITING and first_op not in ("move", "remove"):
                _check_was_read(call, path)
            if "destination" in options:
                if options["destination"] not in first and options.get("overwrite"):
                    _check_was_read(call, options["destination"])
                first.setdefault(options["destination"], (op, options))
        except TreeholdError as error:
            error.edit = number if len(given) > 1 else None
            raise
    return [getattr(Edit, op)(**options) for op, options in edits]


def _check_was_read(call: Call, path: str) -> None:
    if (version := version_of(call.files, path)) is not None and version != call.memory.version(path):
        raise ToolError("conflict", "It has changed since you read it, or you have not read it.", path)


def _options(call: Call, given: Json) -> Json:
    """The arguments of the method of `Edit`."""
    op, names = given["op"], OPERATIONS[given["op"]].split()
    if missing := [each for each in names if each[-1] != "?" and each not in given]:
        raise ToolError("invalid_arguments", f"{op} needs {missing[0]}.")
    options = {key: value for key, value in given.items() if key in names or f"{key}?" in names}
    if unknown := [key for key, value in given.items() if key not in options and key != "op" and value]:
        raise ToolError("invalid_arguments", f"{op} takes no {unknown[0]}. It takes: {', '.join(names)}.")
    for key in options.keys() & (
        {"path", "destination", "target"} if op == "hardlink" else {"path", "destination"}
    ):
        options[key] = call.path(options[key])
    try:
        if "data" in options:
            options["data"] = base64.b64decode("".join(options["data"].split()), validate=True)
        if "mode" in options:
            options["mode"] = int(options["mode"], 8)
        if op == "write_json":
            options["value"] = json.loads(options.pop("text"))
    except (ValueError, RecursionError):
        raise ToolError(
            "invalid_arguments", "data must be Base64, mode octal, and the text of write_json JSON."
        ) from None
    if "path" in options and (
        other := {"copy": "source", "move": "source", "patch": "root", "replace_across": "root"}.get(op)
    ):
        options[other] = options.pop("path")
    return {key: value for key, value in options.items() if value != [] or key == "value"}
