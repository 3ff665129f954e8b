"""A notebook as a model reads it: the source of each cell, followed by a short form of its outputs."""

import re
from collections.abc import Iterator

from treehold._text.lines import split_lines
from treehold._text.notebook import Notebook
from treehold.tools._definitions import Json

FIRST_HEADING = re.compile(r"\[cell 1: \w+\]\n")
"""How the view of a notebook begins."""

_LINES_AT_EACH_END = 6
_MAX_LINE_LENGTH = 200
_TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TEXT_TYPES = ("text/plain", "text/markdown", "text/latex")


def notebook_view(notebook: Notebook) -> str:
    """Return the text that stands for a notebook."""
    lines = []
    for index, cell in enumerate(notebook.cells):
        lines.append(f"[cell {index + 1}: {cell['cell_type']}]")
        lines += [line.removesuffix("\n") for line in split_lines(notebook.source(index))]
        outputs = cell.get("outputs")
        if isinstance(outputs, list) and outputs:
            texts = [text for output in outputs if isinstance(output, dict) for text in _texts_of(output)]
            lines.append("[output]")
            lines += _shortened([line for text in texts for line in _screen_lines(text)])
    return "\n".join(lines or ["[There are no cells.]"]) + "\n"


def _texts_of(output: Json) -> Iterator[str]:
    """Yield the texts of one output. An image, a table in HTML and the like are only named."""
    if output.get("output_type") == "error":
        yield _joined(output.get("traceback"), "\n") or f"{output.get('ename')}: {output.get('evalue')}"
        return
    data = output.get("data")
    if not isinstance(data, dict):
        yield _joined(output.get("text"))
        return
    shown_type = next((media_type for media_type in _TEXT_TYPES if media_type in data), None)
    yield _joined(data.get(shown_type))
    other_types = [media_type for media_type in data if media_type != shown_type]
    if other_types:
        yield f"[not shown: {', '.join(other_types)}]"


def _joined(value: object, separator: str = "") -> str:
    """Return a text that a notebook holds as one string or as a list of them."""
    if isinstance(value, list):
        return separator.join(map(str, value))
    return value if isinstance(value, str) else ""


def _screen_lines(text: str) -> list[str]:
    """Return the lines that a terminal would leave: without colours, and with a progress bar's last state only."""
    plain = _TERMINAL_ESCAPE.sub("", text)
    return [line.rstrip("\r\n").rpartition("\r")[2] for line in split_lines(plain)]


def _shortened(lines: list[str]) -> list[str]:
    omitted = len(lines) - 2 * _LINES_AT_EACH_END
    if omitted > 1:
        lines = [*lines[:_LINES_AT_EACH_END], f"[{omitted} more lines]", *lines[-_LINES_AT_EACH_END:]]
    return [line if len(line) <= _MAX_LINE_LENGTH else f"{line[:_MAX_LINE_LENGTH]} [cut]" for line in lines]
