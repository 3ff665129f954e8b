"""Searching a file for a run of lines, in more or less strict forms."""

import functools
from collections.abc import Callable, Iterator

from treehold._text.replace import occurrences

_PLAIN_CHARACTERS = {
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " "),
}


def without_typography(line: str) -> str:
    """Return a line without the blanks at its ends, and with ASCII for typographic dashes, quotes and spaces."""
    return line.strip().translate(_PLAIN_CHARACTERS)


class LineIndex:
    """A file's lines, which can be searched for a run of lines in time linear in the file.

    Each line is replaced by a short code, the same for lines that count as equal, and the search is
    made in the string of codes. A code is a NUL and two other characters, so a match of codes
    always starts at the start of one.
    """

    _CODE_LENGTH = 3
    _CODE_BASE = 50_000

    def __init__(self, lines: list[str], normalize: Callable[[str], str]) -> None:
        self._lines = lines
        self._normalize = normalize
        self._codes: dict[str, str] = {}

    def is_at(self, wanted: list[str], line: int) -> bool:
        """Return whether a run of lines starts at this index."""
        return line >= 0 and self._coded.startswith(self._encode(wanted), self._CODE_LENGTH * line)

    def find(self, wanted: list[str], first: int) -> Iterator[int]:
        """Yield enough of the indexes, from `first` on, at which a run starts, to tell one from several."""
        offsets = occurrences(
            self._coded[self._CODE_LENGTH * first :], self._encode(wanted), overlapping=True
        )
        return (first + offset // self._CODE_LENGTH for offset in offsets)

    def first(self, wanted: list[str], start: int, end: int | None = None) -> int | None:
        """Return the lowest index, from `start` and below `end`, at which a run of lines starts."""
        stop = None if end is None else self._CODE_LENGTH * (end - 1 + len(wanted))
        offset = self._coded.find(self._encode(wanted), self._CODE_LENGTH * start, stop)
        return None if offset < 0 else offset // self._CODE_LENGTH

    def last(self, wanted: list[str], end: int) -> int | None:
        """Return the highest index below `end` at which a run of lines starts."""
        offset = self._coded.rfind(self._encode(wanted), 0, self._CODE_LENGTH * max(end - 1 + len(wanted), 0))
        return None if offset < 0 else offset // self._CODE_LENGTH

    @functools.cached_property
    def _coded(self) -> str:
        return self._encode(self._lines)

    def _encode(self, lines: list[str]) -> str:
        return "".join(map(self._code, lines))

    def _code(self, line: str) -> str:
        key = self._normalize(line)
        if key not in self._codes:
            high, low = divmod(len(self._codes), self._CODE_BASE)
            self._codes[key] = "\0" + chr(high + 1) + chr(low + 1)
        return self._codes[key]
