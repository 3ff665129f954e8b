"""The difference between two versions of a Jupyter notebook, cell by cell."""

import difflib
import itertools
import re
from typing import Any, NamedTuple

import msgspec

from treehold._text.diff import unified_diff
from treehold._ui.diffs.rows import FileDiff, Segment, bare_lines

_MAX_ROWS = 5000
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


class _Output(msgspec.Struct):
    text: str | list[str] = ""
    data: dict[str, Any] = {}
    traceback: list[str] = []


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[_Cell]
    metadata: dict[str, Any] = {}


class _Content(NamedTuple):
    kind: str
    source: str
    output: str


class CellChange(NamedTuple):
    """A cell that was added, deleted or modified."""

    number: int
    """Its position in the new version, or in the old one if it was deleted."""
    kind: str
    effect: str
    source: list[Segment]
    output: list[Segment]


def changed_cells(old_lines: list[str], new_lines: list[str]) -> list[CellChange] | None:
    """Return the cells that differ, or None if a version is no notebook or there is too much to draw at once."""
    try:
        versions = [
            msgspec.json.decode("\n".join(lines), type=_Notebook) if lines else _Notebook([])
            for lines in (old_lines, new_lines)
        ]
    except (msgspec.DecodeError, RecursionError):
        return None
    old, new = ([_content_of(cell) for cell in notebook.cells] for notebook in versions)
    language = (versions[1].metadata or versions[0].metadata).get("language_info")
    suffix = str(language.get("file_extension", ".py")) if isinstance(language, dict) else ".py"

    changes = []
    row_count = 0
    matcher = difflib.SequenceMatcher(
        None, [cell[:2] for cell in old], [cell[:2] for cell in new], autojunk=False
    )
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for old_index, new_index in itertools.zip_longest(
            range(old_start, old_end), range(new_start, new_end)
        ):
            before = _Content("", "", "") if old_index is None else old[old_index]
            after = _Content("", "", "") if new_index is None else new[new_index]
            if before == after:
                continue
            kind = after.kind or before.kind
            source = _diff(f"cell{suffix if kind == 'code' else '.md'}", before.source, after.source)
            output = _diff("output.txt", before.output, after.output)
            row_count += source.row_count + output.row_count
            if row_count > _MAX_ROWS:
                return None
            effect = "added" if old_index is None else "deleted" if new_index is None else "modified"
            number = (old_index if new_index is None else new_index) + 1
            changes.append(
                CellChange(number, kind, effect, source.piece(0, _MAX_ROWS), output.piece(0, _MAX_ROWS))
            )
    return changes


def _content_of(cell: _Cell) -> _Content:
    lines = []
    for output in cell.outputs:
        lines += bare_lines("".join(output.text))
        lines += bare_lines(_COLOUR_CODE.sub("", "\n".join(output.traceback)))
        for media_type, value in output.data.items():
            text = "".join(map(str, value)) if isinstance(value, list) else str(value)
            lines += (
                bare_lines(text) if media_type == "text/plain" else [f"[{media_type}, {len(text):,} bytes]"]
            )
    return _Content(cell.cell_type, "".join(cell.source), "\n".join(lines))


def _diff(name: str, old: str, new: str) -> FileDiff:
    old, new = (text.removesuffix("\n") + "\n" if text else "" for text in (old, new))
    hunks = re.split(r"(?m)^(?=@@ )", unified_diff(old, new).text)
    return FileDiff(name, hunks, lambda is_new: new if is_new else old)
