"""`workspace_apply`: turning a model's edits into `Edit` objects, and applying them."""

import base64
import contextlib
import json
from collections.abc import Callable, Iterator

from treehold import AmbiguousMatchError, ConflictError, Edit, Kind, NoMatchError, TreeholdError
from treehold._edit.edit import in_cells
from treehold._text.encoding import check_encoding
from treehold._text.notebook import is_notebook_name
from treehold._workspace.tool_support import locate
from treehold.tools._call import Call
from treehold.tools._changes import applied_result
from treehold.tools._definitions import OPERATIONS, Json
from treehold.tools._edit_remarks import Batch, batch_hints, syntax_warnings
from treehold.tools._errors import ToolError
from treehold.tools._overwrite_guard import OverwriteGuard
from treehold.tools._results import ToolResult
from treehold.tools._slips import check_for_slips, has_line_numbers

_EDIT_CONSTRUCTORS: dict[str, Callable[..., Edit]] = {
    "write_text": Edit.write_text,
    "write_bytes": Edit.write_bytes,
    "write_json": Edit.write_json,
    "append_text": Edit.append_text,
    "append_bytes": Edit.append_bytes,
    "replace": Edit.replace,
    "insert": Edit.insert,
    "edit_cell": Edit.edit_cell,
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
_CREATING_OPERATIONS = (
    "write_text",
    "write_bytes",
    "write_json",
    "append_text",
    "append_bytes",
    "mkdir",
    "symlink",
    "hardlink",
)
"""The operations that can create their `path`."""
_LINK_PLACING_OPERATIONS = ("symlink", "hardlink", "copy", "move", "patch")


def apply(call: Call, arguments: Json) -> ToolResult:
    """Run `workspace_apply`."""
    dry_run = arguments.get("dry_run", False)
    with call.read_tracker.change_lock:
        batch, edits = _guarded_edits(call, arguments["edits"])
        with _hiding_link_targets(call, edits), _pointing_out_line_numbers(batch):
            if dry_run:
                applied = call.files.preview(edits)
            else:
                applied = call.files.apply(edits, label=arguments.get("label") or None)
        if not dry_run:
            call.read_tracker.note_own_changes(applied, knows_new_files=True)
    remarks = call.remarks(warnings=syntax_warnings(applied), hints=batch_hints(call, batch, applied))
    return applied_result(call, applied, arguments, "Would apply" if dry_run else "Applied", remarks)


def _guarded_edits(call: Call, given: list[Json]) -> tuple[Batch, list[Edit]]:
    """Return the options and the library's edits for the model's, or raise if one must not be made."""
    if not given:
        raise ToolError("invalid_arguments", "edits is empty.")
    guard = OverwriteGuard(call)
    call.may_add_links = any(fields["op"] in _LINK_PLACING_OPERATIONS for fields in given)
    prepared: Batch = []
    for index, fields in enumerate(given):
        index_in_errors = index if len(given) > 1 else None
        try:
            options = _edit_options(call, fields)
            check_for_slips(call, fields["op"], options)
            guard.add(fields["op"], options)
        except TreeholdError as error:
            error.edit = index_in_errors
            raise
        prepared.append((fields["op"], options))
        if guard.refusal is not None:
            guard.refusal.edit = index_in_errors
            break

    # The edits are made only now, because the guard may add an `expect` to the options of an earlier one.
    edits = [_edit_for(op, options) for op, options in prepared]
    if guard.refusal is not None:
        # Reading the file would not help with another error, such as a rule's, so that one comes first.
        with _hiding_link_targets(call, edits), contextlib.suppress(ConflictError):
            call.files.preview(edits)
        raise guard.refusal
    return prepared, edits


def _edit_for(op: str, options: Json) -> Edit:
    edit = _EDIT_CONSTRUCTORS[op](**options)
    return in_cells(edit) if op == "replace" and is_notebook_name(options["path"]) else edit


@contextlib.contextmanager
def _pointing_out_line_numbers(batch: Batch) -> Iterator[None]:
    """Add the likely cause to the error of a `replace` whose `old` was copied with its line numbers."""
    try:
        yield
    except NoMatchError as error:
        _, options = batch[error.edit or 0]
        if has_line_numbers(options.get("old", "")):
            error.message = (
                f"old seems to have line numbers: leave out each number and its tab.\n{error.message}"
            )
        raise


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
            spelled = options[key]
            options[key] = call.path(spelled, to_change=True)
            if key == "destination" or (key == "path" and op in _CREATING_OPERATIONS):
                call.check_spelling(spelled, options[key])
    for key in ("include", "exclude"):
        if key in options:
            options[key] = [call.glob(pattern, options.get("path", ".")) for pattern in options[key]]
            if not options[key]:
                del options[key]
    if "encoding" in options:
        options["encoding"] = options["encoding"] or None
        check_encoding(options["encoding"])  # `Edit` checks it too, but its error would not say which edit.
    _decode_values(op, options)
    if op == "edit_cell":
        # Its arguments are checked now, so that an error says which edit it is about.
        Edit.edit_cell(**options)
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
