"""Edits that the library would make as they stand, but that a model almost never means."""

import contextlib
import re
from collections.abc import Iterator

from treehold import TreeholdError
from treehold._text.lines import split_lines
from treehold._text.notebook import is_notebook_name
from treehold._text.regex import Pattern
from treehold._workspace.tool_support import context_of, locate
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._notebook_view import FIRST_HEADING
from treehold.tools._read import CUT_MARK

_NUMBERED_LINE = re.compile(r" *(\d{1,9})\t(.*)", re.S)
_TABLE_SUFFIXES = (".tsv", ".tab", ".csv")
_MAX_FILES_COMPARED = 10
_MAX_BYTES_COMPARED = 4 << 20
_NEW_TEXT_KEYS = {"write_text": "text", "append_text": "text", "insert": "text", "replace": "new"}
_IF_MEANT = "If you do mean it, use a patch."


def check_for_slips(call: Call, op: str, options: Json) -> None:
    """Raise an error that says what to write instead, if an edit has a well-known slip."""
    if op == "replace_across":
        _check_group_references(options)
    elif op in _NEW_TEXT_KEYS:
        key = _NEW_TEXT_KEYS[op]
        problem = _copied_presentation(call, op, options, options[key])
        if problem is not None:
            raise ToolError("invalid_arguments", f"{key} {problem} {_IF_MEANT}", options["path"])


def has_line_numbers(text: str) -> bool:
    """Return whether most lines of a text begin as those that `workspace_read` shows do."""
    if "\t" not in text:
        return False
    lines = [line for line in split_lines(text) if line.strip()]
    return 2 * sum(bool(_NUMBERED_LINE.match(line)) for line in lines) > len(lines)


def _check_group_references(options: Json) -> None:
    if not options.get("regex") or "$" not in options["replacement"]:
        return
    pattern = Pattern(options["pattern"], is_regex=True, ignore_case=False)
    reference = pattern.dollar_reference_in(options["replacement"])
    if reference is not None:
        group = reference.strip("${}<>")
        spelling = f"\\{group}" if len(group) == 1 and group.isdigit() else f"\\g<{group}>"
        raise ToolError(
            "invalid_arguments",
            f"{reference} would be written as it stands. For the group, write {spelling}. "
            r"For a dollar sign, write \x24.",
        )


def _copied_presentation(call: Call, op: str, options: Json, text: str) -> str | None:
    """Return which part of the way that `workspace_read` shows a file has got into new text, if any has."""
    path = options["path"]
    if is_notebook_name(path) and FIRST_HEADING.match(text):
        return "is a notebook as workspace_read shows it, not its JSON. Use edit_cell."
    mark = CUT_MARK.search(text)
    if mark and not any(mark[0] in known for known in _known_texts(call, path)):
        return "has the mark of a place where workspace_read cut the file. Read the rest, or use replace."
    # If `old` has numbers too, either the file has them, or the edit will find no match.
    if has_line_numbers(text) and not has_line_numbers(options.get("old", "")):
        is_rewrite = op == "write_text" and not path.lower().endswith(_TABLE_SUFFIXES)
        if _numbers_were_added(call, path, text, is_rewrite=is_rewrite):
            return "has the line numbers that workspace_read shows. Leave out each number and its tab."
    return None


def _numbers_were_added(call: Call, path: str, text: str, *, is_rewrite: bool) -> bool:
    """Return whether numbered lines come from a read, and are not the rows of a table that has ids.

    They do if most are lines of a file that the model has read once their numbers are taken off, or if they
    replace the whole of a file that had no numbers.
    """
    numbered = [match for match in map(_NUMBERED_LINE.match, split_lines(text)) if match]
    bodies = [match[2].strip() for match in numbered if match[2].strip()]
    own_text = _known_text(call, _resolved(call, path))
    if has_line_numbers(own_text):
        texts = iter([own_text])
    elif is_rewrite and own_text and text.lstrip(" ").startswith("1\t"):
        return True
    else:
        texts = _known_texts(call, path)
    for known in texts:
        known_lines = {line.strip() for line in split_lines(known)}
        if bodies and 2 * sum(body in known_lines for body in bodies) >= len(bodies):
            return True
    return False


def _known_texts(call: Call, path: str) -> Iterator[str]:
    """Yield the text of a file and of those that were read last, since text is also copied between files."""
    latest = list(call.read_tracker.versions())[-_MAX_FILES_COMPARED:]
    for known in dict.fromkeys([_resolved(call, path), *latest]):
        yield _known_text(call, known)


def _known_text(call: Call, path: str) -> str:
    """Return the start of a file that the model has read, or nothing. Nobody is asked for approval."""
    if path in call.read_tracker.versions() and context_of(call.files).authorizer.may_read(path):
        with contextlib.suppress(TreeholdError):
            if call.files.info(path).size <= _MAX_BYTES_COMPARED:
                return call.files.read_text(path)
            return call.files.read_bytes(path, length=_MAX_BYTES_COMPARED).decode("utf-8", "replace")
    return ""


def _resolved(call: Call, path: str) -> str:
    resolved, _ = locate(call.files, path, follow=True)
    return resolved
