"""`workspace_apply`: turning a model's edits into `Edit` objects, and applying them."""

import base64
import contextlib
import json
from collections.abc import Callable, Iterator

from treehold import AmbiguousMatchError, ConflictError, Edit, Kind, NoMatchError, TreeholdError
from treehold._text.encoding import check_encoding
from treehold._workspace.tool_support import locate
from treehold.tools._call import Call
from treehold.tools._changes import applied_result
from treehold.tools._definitions import OPERATIONS, Json
from treehold.tools._errors import ToolError
from treehold.tools._overwrite_guard import OverwriteGuard
from treehold.tools._results import ToolResult

_EDIT_CONSTRUCTORS: dict[str, Callable[..., Edit]] = {
    "write_text": Edit.write_text,
    "write_bytes": Edit.write_bytes,
    "write_json": Edit.write_json,
    "append_text": Edit.append_text,
    "append_bytes": Edit.append_bytes,
    "replace": Edit.replace,
    "insert": Edit.insert,
    "replace_across": Edit.replace_across,
    "patch": Edit.patch,
    "mkdir": Edit.mkdir,
    "remove": Edit.remove,
    "copy": Edit.copy,
    "move": Edit.move,
    "symlink": Edit.symlink,
    "hardlink": Edit.hardlink,
    "chmod": Edit.chmod,
}
_PATH_PARAMETERS = {"copy": "source", "move": "source", "patch": "root", "replace_across": "root"}
"""The library's name for the tool's `path`, where the two differ."""


def apply(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_apply`."""
    dry_run = arguments.get("dry_run", False)
    with call.read_tracker.change_lock:
        edits = _guarded_edits(call, arguments["edits"])
        with _hiding_link_targets(call, edits):
            if dry_run:
                applied = call.files.preview(edits)
            else:
                applied = call.files.apply(edits, label=arguments.get("label") or None)
        if not dry_run:
            call.read_tracker.note_own_changes(applied, knows_new_files=True)
    return applied_result(call, applied, arguments, "Would apply" if dry_run else "Applied")


def _guarded_edits(call: Call, given: list[Json]) -> list[Edit]:
    """Return the library's edits for the model's, or raise if one would overwrite what it has not read."""
    if not given:
        raise ToolError("invalid_arguments", "edits is empty.")
    guard = OverwriteGuard(call)
    prepared: list[tuple[str, Json]] = []
    for index, fields in enumerate(given):
        index_in_errors = index if len(given) > 1 else None
        try:
            options = _edit_options(call, fields)
            guard.add(fields["op"], options)
        except TreeholdError as error:
            error.edit = index_in_errors
            raise
        prepared.append((fields["op"], options))
        if guard.refusal is not None:
            guard.refusal.edit = index_in_errors
            break

    # The edits are made only now, because the guard may add an `expect` to the options of an earlier one.
    edits = [_EDIT_CONSTRUCTORS[op](**options) for op, options in prepared]
    if guard.refusal is not None:
        # Reading the file would not help with another error, such as a rule's, so that one comes first.
        with _hiding_link_targets(call, edits), contextlib.suppress(ConflictError):
            call.files.preview(edits)
        raise guard.refusal
    return edits


@contextlib.contextmanager
def _hiding_link_targets(call: Call, edits: list[Edit]) -> Iterator[None]:
    """Keep a symlink's target out of the error of a patch that does not fit.

    Such an error quotes the nearest text, and a patch can be about a symlink itself.
    """
    try:
        yield
    except (NoMatchError, AmbiguousMatchError) as error:
        if edits[error.edit or 0].op == "patch" and error.path:
            _, kind = locate(call.files, call.path(error.path, from_model=False), follow=False)
            if kind is not Kind.FILE:
                error.message = "the patch does not fit it."
                error.hint = None
        raise


def _edit_options(call: Call, fields: Json) -> Json:
    """Return the keyword arguments for the constructor of one edit."""
    op = fields["op"]
    options = _fields_of_operation(op, fields)

    # A symlink's target is only text, but a hard link's is a path in the workspace.
    path_keys = ("path", "destination", "target") if op == "hardlink" else ("path", "destination")
    for key in path_keys:
        if key in options:
            options[key] = call.path(options[key])
    for key in ("include", "exclude"):
        if key in options:
            options[key] = [call.glob(pattern, options.get("path", ".")) for pattern in options[key]]
            if not options[key]:
                del options[key]
    if "encoding" in options:
        options["encoding"] = options["encoding"] or None
        check_encoding(options["encoding"])  # `Edit` checks it too, but its error would not say which edit.
    _decode_values(op, options)
    if op in _PATH_PARAMETERS and "path" in options:
        options[_PATH_PARAMETERS[op]] = options.pop("path")
    return options


def _fields_of_operation(op: str, fields: Json) -> Json:
    """Return the fields that an operation takes. Any other field is an error, unless it is empty or false."""
    signature = OPERATIONS[op].split()
    for name in signature:
        if not name.endswith("?") and name not in fields:
            raise ToolError("invalid_arguments", f"{op} needs {name}.")
    accepted = {name.removesuffix("?") for name in signature}
    for name, value in fields.items():
        if value and name != "op" and name not in accepted:
            raise ToolError("invalid_arguments", f"{op} takes no {name}. It takes: {', '.join(signature)}.")
    return {name: value for name, value in fields.items() if name in accepted}


def _decode_values(op: str, options: Json) -> None:
    """Replace the options that are sent as Base64, octal digits or JSON text with their values."""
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
