"""Giving new text the file's indentation, after the text to replace was quoted with another."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from treehold._text.diff import diff_lines
from treehold._text.lines import BLANKS, indent_of

_TAB_WIDTH = 4
_MAX_LINES_SAMPLED = 5000


class _Indents(NamedTuple):
    """The indentation of one line, as the caller quoted it and as the file has it."""

    quoted: str
    found: str


def reindent(file_text: str, old: str, found: str, new: str, *, is_at_line_start: bool) -> str:
    """Return `new` as it would have been written by someone who had seen `found` instead of `old`.

    `old` and `found` must have the same lines, but for the blanks at their ends.
    """
    old_lines = old.split("\n")
    found_lines = found.split("\n")
    new_lines = new.split("\n")
    # A blank line says nothing about indentation, and nor does one that is quoted from its middle.
    indents = {
        number: _Indents(indent_of(line), indent_of(found_lines[number]))
        for number, line in enumerate(old_lines)
        if line.strip(BLANKS) and (number > 0 or is_at_line_start)
    }
    numbers = list(indents)
    reliable_numbers = numbers[1:] if _lacks_only_first_indent(indents) else numbers
    translator = _Translator(
        [indents[number] for number in reliable_numbers],
        [indent_of(line) for line in old_lines + new_lines if line.strip()],
        file_text,
    )

    result = []
    counterparts = _counterparts(old_lines, new_lines)
    for number, (line, counterpart) in enumerate(zip(new_lines, counterparts, strict=True)):
        if line == old_lines[counterpart] and (number == 0) == (counterpart == 0):
            result.append(found_lines[counterpart])
        elif not line.strip(BLANKS) or not indents or (number == 0 and not is_at_line_start):
            result.append(line)
        else:
            candidates = numbers if number == 0 else reliable_numbers
            nearest_above = candidates[max(bisect.bisect(candidates, counterpart) - 1, 0)]
            result.append(translator.translate(indent_of(line), indents[nearest_above]) + line.lstrip(BLANKS))
    return "\n".join(result)


def _lacks_only_first_indent(indents: dict[int, _Indents]) -> bool:
    """Return whether the first line was quoted without its indentation, and all the others with theirs."""
    if 0 not in indents or indents[0].quoted or len(indents) == 1:
        return False
    return all(quoted == found for number, (quoted, found) in indents.items() if number > 0)


def _counterparts(old: list[str], new: list[str]) -> list[int]:
    """Return, for each new line, the index of the old line that it keeps, replaces or follows."""
    counterparts: list[int] = []
    position = 0
    for block in diff_lines([line.strip(BLANKS) for line in old], [line.strip(BLANKS) for line in new]):
        counterparts += range(position, block.old_start)
        for offset in range(block.new_end - block.new_start):
            counterparts.append(max(min(block.old_start + offset, block.old_end - 1), 0))
        position = block.old_end
    counterparts += range(position, len(old))
    return counterparts


def _width(indent: str) -> int:
    return len(indent.expandtabs(_TAB_WIDTH))


def _level_width(indents: Iterable[str]) -> int:
    """Return the usual width of one level among consecutive lines, or 0 if none is deeper than the last."""
    widths = map(_width, indents)
    increases = Counter(after - before for before, after in itertools.pairwise(widths) if after > before)
    return increases.most_common(1)[0][0] if increases else 0


class _Translator:
    """A map from the caller's indentation to the file's, learnt from the lines that are known in both."""

    def __init__(self, pairs: list[_Indents], caller_indents: list[str], file_text: str) -> None:
        translation_counts = Counter(quoted for quoted, _ in set(pairs))
        self._known = {quoted: found for quoted, found in pairs if translation_counts[quoted] == 1}

        file_lines = file_text.split("\n", _MAX_LINES_SAMPLED)[:_MAX_LINES_SAMPLED]
        file_indents = [indent_of(line) for line in file_lines if line.strip()]
        # The matched lines are the best evidence of the style, and then the rest of the file.
        examples = (
            [found for _, found in pairs if found] or list(filter(None, file_indents)) or caller_indents
        )
        self._uses_tabs = 2 * sum(indent.startswith("\t") for indent in examples) > len(examples)
        self._caller_width, self._file_width = self._scale(pairs, caller_indents, file_indents)

    def translate(self, indent: str, reference: _Indents) -> str:
        """Return the file's form of an indentation, given both forms for a line nearby."""
        if indent == reference.quoted:
            return reference.found
        if indent in self._known:
            return self._known[indent]
        difference = (_width(indent) - _width(reference.quoted)) * self._file_width // self._caller_width
        width = max(_width(reference.found) + difference, 0)
        if self._uses_tabs:
            return "\t" * (width // _TAB_WIDTH) + " " * (width % _TAB_WIDTH)
        return " " * width

    def _scale(
        self, pairs: list[_Indents], caller_indents: list[str], file_indents: list[str]
    ) -> tuple[int, int]:
        """Return a width in the caller's text, and the width that stands for as many levels in the file."""
        widths = sorted({(_width(quoted), _width(found)) for quoted, found in pairs}) or [(0, 0)]
        shallowest_quoted, shallowest_found = widths[0]
        deepest_quoted, deepest_found = widths[-1]
        if deepest_quoted > shallowest_quoted and deepest_found > shallowest_found:
            return deepest_quoted - shallowest_quoted, deepest_found - shallowest_found
        if self._uses_tabs == any("\t" in indent for indent in caller_indents):
            return 1, 1

        # One side uses tabs and the other spaces, and the matched lines are all at one level.
        caller_level = _level_width(caller_indents)
        if not caller_level and shallowest_found:
            caller_level = shallowest_quoted * _TAB_WIDTH // shallowest_found
        file_level = _TAB_WIDTH if self._uses_tabs else _level_width(file_indents)
        return caller_level or _TAB_WIDTH, file_level or _TAB_WIDTH
