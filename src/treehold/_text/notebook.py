"""The cells of a Jupyter notebook, and the splices that change one of them in the notebook's JSON.

The notebook is never written out again as a whole, so everything outside a splice keeps its bytes.
"""

import itertools
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from treehold._text.document import Splice

_FIRST_MINOR_VERSION_WITH_IDS = 5
_BLANKS = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class _Item(NamedTuple):
    """A member of a JSON object, or an element of an array, with the offsets of its value."""

    key: str | None
    start: int
    end: int
    value: Any


class Notebook:
    """The text of a notebook in format 4. Its methods count cells from 0.

    Attributes:
        cells: Each cell, as JSON gives it.
    """

    def __init__(self, text: str, content: dict[str, Any]) -> None:
        self.cells: list[dict[str, Any]] = content["cells"]
        self._text = text
        minor_version = content.get("nbformat_minor")
        self._has_ids = isinstance(minor_version, int) and minor_version >= _FIRST_MINOR_VERSION_WITH_IDS
        first_indent = re.match(r"\s*\{\r?\n([ \t]*)", text)
        self._indent = first_indent[1] if first_indent else None
        """One level of indentation, or None if the JSON is all on one line."""
        self._array = _member(text, _after_blanks(text, 0), "cells")
        self._items = list(_items(text, self._array.start))

    @classmethod
    def of(cls, text: str) -> "Notebook | None":
        """Return the notebook in a text, or None if the text is not one."""
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            return None
        cells = content.get("cells") if isinstance(content, dict) else None
        if not isinstance(cells, list) or not all(map(_is_cell, cells)):
            return None
        return cls(text, content)

    def source(self, index: int) -> str:
        """Return the source of a cell."""
        return "".join(self.cells[index]["source"])

    def replacement(self, index: int, source: str, cell_type: str | None = None) -> Splice:
        """Return the splice that gives a cell another source. With another type, it keeps its id and metadata."""
        cell = self.cells[index]
        item = self._items[index]
        if cell_type is not None and cell_type != cell["cell_type"]:
            kept_keys = ["id", "metadata"] if cell_type == "code" else ["id", "metadata", "attachments"]
            changed = _new_cell(cell_type, source) | {key: cell[key] for key in kept_keys if key in cell}
            return Splice(item.start, item.end, self._json(changed, self._margin(item.start)))
        old = _member(self._text, item.start, "source")
        if source == self.source(index):
            return Splice(old.start, old.start, "")
        value = source if isinstance(old.value, str) else source.splitlines(keepends=True)
        return Splice(old.start, old.end, self._json(value, self._margin(old.start)))

    def insertion(self, index: int, source: str, cell_type: str) -> Splice:
        """Return the splice that adds a cell, which will have this index."""
        cell = _new_cell(cell_type, source)
        if self._has_ids:
            cell["id"] = self._unused_id()
        if not self._items:
            array = self._array
            return Splice(array.start, array.end, self._json([cell], self._margin(array.start)))
        first = self._items[0]
        separator = "," + self._text[self._array.start + 1 : first.start]
        written = self._json(cell, self._margin(first.start))
        if index == 0:
            return Splice(first.start, first.start, written + separator)
        end = self._items[index - 1].end
        return Splice(end, end, separator + written)

    def deletion(self, index: int) -> Splice:
        """Return the splice that removes a cell."""
        items = self._items
        if len(items) == 1:
            return Splice(self._array.start, self._array.end, "[]")
        if index == 0:
            return Splice(items[0].start, items[1].start, "")
        return Splice(items[index - 1].end, items[index].end, "")

    def _json(self, value: object, margin: str) -> str:
        """Return a value as Jupyter writes it, for a line that is indented by `margin`."""
        written = json.dumps(value, indent=self._indent, sort_keys=True, ensure_ascii=False)
        return written.replace("\n", "\n" + margin)

    def _margin(self, offset: int) -> str:
        """Return the indentation of the line that holds an offset."""
        start = self._text.rfind("\n", 0, offset) + 1
        return self._text[start : _after_blanks(self._text, start)]

    def _unused_id(self) -> str:
        """Return an id for a new cell. It is not random, because an edit that was approved is made a second time."""
        taken = [cell.get("id") for cell in self.cells]
        seed = zlib.crc32(self._text.encode("utf-8", "surrogatepass"))
        candidates = (f"{number:08x}" for number in itertools.count(seed))
        return next(candidate for candidate in candidates if candidate not in taken)


def is_notebook_name(path: str) -> bool:
    """Return whether a file is named as notebooks are."""
    return path.lower().endswith(".ipynb")


def _is_cell(cell: object) -> bool:
    if not isinstance(cell, dict) or not isinstance(cell.get("cell_type"), str):
        return False
    source = cell.get("source")
    return isinstance(source, str | list) and all(isinstance(line, str) for line in source)


def _new_cell(cell_type: str, source: str) -> dict[str, Any]:
    cell = {"cell_type": cell_type, "metadata": {}, "source": source.splitlines(keepends=True)}
    if cell_type == "code":
        return {**cell, "execution_count": None, "outputs": []}
    return cell


def _after_blanks(text: str, offset: int) -> int:
    blanks = _BLANKS.match(text, offset)
    assert blanks is not None
    return blanks.end()


def _items(text: str, start: int) -> Iterator[_Item]:
    """Yield what the object or array at `start` holds. The text must be valid JSON."""
    position = _after_blanks(text, start + 1)
    while text[position] not in "]}":
        key = None
        if text[start] == "{":
            key, position = _DECODER.raw_decode(text, position)
            colon = _after_blanks(text, position)
            position = _after_blanks(text, colon + 1)
        value, end = _DECODER.raw_decode(text, position)
        yield _Item(key, position, end, value)
        position = _after_blanks(text, end)
        if text[position] == ",":
            position = _after_blanks(text, position + 1)


def _member(text: str, start: int, key: str) -> _Item:
    """Return a member of the object at `start`. If a key is repeated, the last one counts, as it does in Jupyter."""
    return [item for item in _items(text, start) if item.key == key][-1]
