"""`workspace_apply`."""

import base64
import contextlib
import json
from collections.abc import Iterator

from treehold import Applied, ConflictError, Edit, Kind, TreeholdError
from treehold._errors import AmbiguousMatchError, NoMatchError
from treehold._workspace.internal import locate
from treehold.tools._call import Call
from treehold.tools._changes import changes_result
from treehold.tools._definitions import OPERATIONS, Json
from treehold.tools._errors import ToolError
from treehold.tools._overwrite_guard import Overwrites
from treehold.tools._results import ToolResult

_MAX_TOUCHED = 200


def apply(call: Call, arguments: Json) -> ToolResult:
    with call.memory.changing:
        edits, is_dry = _edits(call, arguments["edits"]), arguments.get("dry_run", False)
        with _hiding_link_targets(call, edits):
            result = (
                call.files.preview(edits)
                if is_dry
                else call.files.apply(edits, label=arguments.get("label") or None)
            )
        if not is_dry:
            call.memory.follow(result, wrote_the_new=True)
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
    listed, overwrites = list[tuple[str, Json]](), Overwrites(call)
    for number, each in enumerate(given):
        try:
            listed.append((each["op"], options := _options(call, each)))
            overwrites.add(each["op"], options)
        except TreeholdError as error:
            error.edit = number if len(given) > 1 else None
            raise
        if overwrites.refusal is not None:
            overwrites.refusal.edit = number if len(given) > 1 else None
            break
    edits = [getattr(Edit, op)(**options) for op, options in listed]
    if overwrites.refusal is not None:
        # Reading the file would not help with another error, such as a rule's, so that comes first.
        with _hiding_link_targets(call, edits), contextlib.suppress(ConflictError):
            call.files.preview(edits)
        raise overwrites.refusal
    return edits


@contextlib.contextmanager
def _hiding_link_targets(call: Call, edits: list[Edit]) -> Iterator[None]:
    """A patch can be about a link itself, and one that does not fit is shown the nearest text."""
    try:
        yield
    except (NoMatchError, AmbiguousMatchError) as error:
        if edits[error.edit or 0].op == "patch" and error.path:
            kind = locate(call.files, call.path(error.path, is_given=False), follow=False)[1]
            if kind is not Kind.FILE:
                error.message, error.hint = "the patch does not fit it.", None
        raise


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
    for key in options.keys() & {"include", "exclude"}:
        options[key] = [call.glob(each, options.get("path", ".")) for each in options[key]]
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
