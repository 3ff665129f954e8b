"""What a model should know about a batch that succeeded, and would not see in its diff."""

from collections.abc import Iterator

from treehold import Applied, TreeholdError
from treehold._history.applied import idle_edits_of
from treehold._results.file_change import sides_of
from treehold._text.lines import split_lines
from treehold._text.notebook import is_notebook_name
from treehold._text.syntax import MAX_SIZES, language_of
from treehold.tools._call import Call
from treehold.tools._definitions import Json
from treehold.tools._empty_results import explain_replacement, narrow_include_hints, shallow_exclude_hints
from treehold.tools._fitting import printable

Batch = list[tuple[str, Json]]
"""The operation and the library's options of each edit."""

_PARSING_ALLOWANCE = 2
"""How much one call parses, in files of the largest size that is checked."""
_MAX_EXPLAINED_EDITS = 2
_SEARCH_OPTIONS = ("pattern", "root", "include", "exclude", "regex", "ignore_case")


def syntax_warnings(applied: Applied) -> Iterator[str]:
    """Yield a sentence for each file whose syntax the batch broke, and one for those that were not checked."""
    allowance = float(_PARSING_ALLOWANCE)
    unchecked = 0
    for change in applied:
        language = language_of(change.path)
        before, after = sides_of(change)
        if language is None or before is None or after is None or before.id == after.id:
            continue
        cost = max(before.size, after.size) / MAX_SIZES[language]
        if cost > min(allowance, 1):
            unchecked += 1
            continue
        allowance -= cost
        try:
            error = change.syntax_error
        except TreeholdError:  # The batch has been written, so the call must not seem to have failed.
            unchecked += 1
            continue
        if error is not None:
            advice = " Use edit_cell for a notebook." if is_notebook_name(change.path) else ""
            yield f"{printable(change.path)} was valid, and is now {printable(error)}.{advice}"
    if unchecked:
        yield f"The syntax of {unchecked} changed files was not checked, because that would take too long."


def batch_hints(call: Call, batch: Batch, applied: Applied) -> Iterator[str]:
    """Yield a sentence for each edit that may not have done what the model expects."""
    idle = [index for index in idle_edits_of(applied) if batch[index][0] == "replace_across"]
    for index in idle:
        yield f"edit {index + 1}: replace_across matched nothing, and changed no file."
    yield from _moved_positions(batch)
    for index in idle[:_MAX_EXPLAINED_EDITS]:
        for cause in explain_replacement(call, _as_search(batch[index][1])):
            yield f"edit {index + 1}: {cause}"
    for index, (op, options) in enumerate(batch):
        if op == "replace_across":
            hints = list(shallow_exclude_hints(options, applied.paths))
            if index not in idle:
                hints += narrow_include_hints(call, _as_search(options))
            for hint in hints:
                yield f"edit {index + 1}: {hint}"


def _as_search(options: Json) -> Json:
    """Return the options that a `replace_across` shares with a search."""
    return {key: options[key] for key in _SEARCH_OPTIONS if key in options}


def _moved_positions(batch: Batch) -> Iterator[str]:
    """Yield a sentence for each edit that gives the number of a line or a cell that an earlier edit has moved."""
    earlier_by_path: dict[str | None, list[int]] = {}
    for index, (op, options) in enumerate(batch):
        path = options.get("path")
        unit = {"insert": "line", "edit_cell": "cell"}.get(op)
        if unit is not None:
            # A patch has no path, and may be about any file.
            for earlier in earlier_by_path.get(path, []) + earlier_by_path.get(None, []):
                effect = _effect_on_position(*batch[earlier], later=options)
                if effect is not None:
                    yield (
                        f"edit {index + 1}: edit {earlier + 1} {effect} the {unit}s of {printable(options['path'])}, "
                        f"and {unit} {options[unit]} was counted after that. "
                        "To use the numbers that you read, order the edits from the bottom up."
                    )
                    break
        if op == "write_text":
            earlier_by_path.pop(path, None)
        elif path is not None or op == "patch":
            earlier_by_path.setdefault(path, []).append(index)


def _effect_on_position(op: str, options: Json, *, later: Json) -> str | None:
    """Return whether an edit "moved" or "may have moved" the line or cell of a later one, or None if it did not."""
    if op == "edit_cell" and "cell" in later:
        action = options.get("action", "replace")
        is_at_same_place = options["cell"] == later["cell"]
        is_shifted = options["cell"] < later["cell"] or (
            is_at_same_place and (action == "delete" or later.get("action") == "insert")
        )
        return "moved" if action != "replace" and is_shifted else None
    if not later.get("line"):
        return None
    if op == "insert":
        return "moved" if split_lines(options["text"]) and options["line"] <= later["line"] else None
    if op == "replace":
        return "may have moved" if options["old"].count("\n") != options["new"].count("\n") else None
    if op == "patch" and later["path"].rpartition("/")[2] in options["text"]:
        return "may have moved"
    return None
