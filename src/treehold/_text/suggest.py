"""Explaining why some text was not found, by showing the nearest text that the file has."""

import unicodedata

from treehold._errors import NoMatchError
from treehold._text.document import Document

# What an error shows.
_MAX_WIDTH_SHOWN = 200
_MAX_LINES_SHOWN = 8
_LINES_SHOWN_BEFORE = 2
_CHARACTERS_SHOWN_BEFORE = 20

# Bounds on the work of finding the nearest text.
_MAX_LINES_SEARCHED = 200_000
_MAX_LINES_SEARCHED_WITHIN = 20_000
_MAX_LINES_COMPARED = 200
_MAX_WIDTH_COMPARED = 300
_MAX_WIDTH_SEARCHED = 10_000
_MAX_FRAGMENT_WIDTH = 64
_KEY_LINES = 4
_CANDIDATES_PER_KEY_LINE = 10

# Scores are out of 100.
_MIN_LINE_SCORE = 55
_MIN_FRAGMENT_SCORE = 75

_HARD_TO_SEE_CATEGORIES = ("Zs", "Zl", "Zp", "Cf", "Cc", "Mn", "Pd", "Pi", "Pf")
"""Unicode's categories of spaces, invisible characters, combining accents, dashes and quotes."""


def already_applied_error(document: Document, offset: int) -> NoMatchError:
    """Return the error for an edit whose new text is already at this offset."""
    return NoMatchError(
        f"the text to replace was not found, but the new text is already on line {document.line_of(offset)}.",
        path="",
        hint="This edit may have been applied already.",
    )


def no_match_error(document: Document, old: str, new: str, what: str = "the text to replace") -> NoMatchError:
    """Return the error for text that is not in a document, with the likeliest reason."""
    lines = document.text.split("\n")
    wanted = old.strip("\n").split("\n")
    first = _nearest_start(lines[:_MAX_LINES_SEARCHED], wanted)

    new_offset = document.text.find(new) if new.strip() else -1
    # Short new text is found anywhere, and what a deletion would leave is there before it is made.
    is_in_position = first is None or abs(document.line_of(new_offset) - first - 1) <= len(wanted)
    if new_offset >= 0 and is_in_position and new.strip() not in old:
        return already_applied_error(document, new_offset)
    if first is None:
        return NoMatchError(
            f"{what} was not found, nor anything like it.", path="", hint="Read the file again."
        )

    nearest = lines[first : first + len(wanted)]
    differing = _first_difference(nearest, wanted)
    line_number = first + differing + 1
    cause = _hidden_difference(nearest[differing], wanted[differing], line_number)
    if cause is None:
        cause = f"The nearest text differs on line {line_number}."
    start = max(0, min(differing - _LINES_SHOWN_BEFORE, len(nearest) - _MAX_LINES_SHOWN))
    shown = [
        f"{first + index + 1:6} | {_clipped(line, wanted[index])}"
        for index, line in enumerate(nearest[start : start + _MAX_LINES_SHOWN], start)
    ]
    return NoMatchError(f"{what} was not found. {cause}", path="", hint="\n".join(["The file has:", *shown]))


def _first_difference(lines: list[str], wanted: list[str]) -> int:
    """Return the index of the first line that differs, or 0. The wanted text may start and end in mid-line."""
    for index, (line, wanted_line) in enumerate(zip(lines, wanted, strict=False)):
        if index == 0:
            agrees = line.endswith(wanted_line)
        elif index == len(wanted) - 1:
            agrees = line.startswith(wanted_line)
        else:
            agrees = line == wanted_line
        if not agrees:
            return index
    return 0


def _nearest_start(lines: list[str], wanted: list[str]) -> int | None:
    """Return the index at which the most similar stretch of lines starts, or None if none is similar.

    The few longest of the wanted lines suggest candidates, and only those are scored in full.
    """
    from rapidfuzz import fuzz, process

    stripped = [line.strip()[:_MAX_WIDTH_COMPARED] for line in lines]
    needles = [line.strip()[:_MAX_WIDTH_COMPARED] for line in wanted]
    longest_first = sorted(range(len(needles)), key=lambda index: -len(needles[index]))
    candidates: set[int] = set()
    for key_index in longest_first[:_KEY_LINES]:
        similar = process.extract(
            needles[key_index],
            stripped,
            scorer=fuzz.ratio,
            limit=_CANDIDATES_PER_KEY_LINE,
            score_cutoff=_MIN_LINE_SCORE,
        )
        candidates.update(max(index - key_index, 0) for _, _, index in similar)
    if not candidates and len(wanted) == 1:
        return _line_with_fragment(lines, needles[0])

    def score(start: int) -> float:
        return sum(map(fuzz.ratio, stripped[start : start + _MAX_LINES_COMPARED], needles))

    return max(sorted(candidates), key=score, default=None)


def _line_with_fragment(lines: list[str], fragment: str) -> int | None:
    """Return the index of the line with the part that is most like `fragment`, or None if none is like it."""
    from rapidfuzz import fuzz, process

    long_enough = {
        index: line[:_MAX_WIDTH_SEARCHED]
        for index, line in enumerate(lines[:_MAX_LINES_SEARCHED_WITHIN])
        if len(line) >= len(fragment)
    }
    best = process.extractOne(
        fragment[:_MAX_FRAGMENT_WIDTH],
        long_enough,
        scorer=fuzz.partial_ratio,
        score_cutoff=_MIN_FRAGMENT_SCORE,
    )
    if best is None:
        return None
    _, _, index = best
    return index


def _clipped(line: str, wanted: str) -> str:
    """Return a line, or only the part around what resembles `wanted` if the line is long."""
    if len(line) <= _MAX_WIDTH_SHOWN:
        return line
    start = max(_similar_part_start(line, wanted) - _CHARACTERS_SHOWN_BEFORE, 0)
    end = start + _MAX_WIDTH_SHOWN
    prefix = "..." if start > 0 else ""
    suffix = "..." if end < len(line) else ""
    return prefix + line[start:end] + suffix


def _similar_part_start(line: str, wanted: str) -> int:
    from rapidfuzz import fuzz

    if len(line) <= len(wanted):
        return 0
    alignment = fuzz.partial_ratio_alignment(wanted[:_MAX_WIDTH_COMPARED], line[:_MAX_WIDTH_SEARCHED])
    return 0 if alignment is None else alignment.dest_start


def _hidden_difference(line: str, wanted: str, number: int) -> str | None:
    """Describe a difference that reading the two lines would not show, if there is one."""
    if unicodedata.normalize("NFC", wanted) in unicodedata.normalize("NFC", line) and wanted not in line:
        return f"Line {number} spells an accented letter in another Unicode form (composed or decomposed)."
    if character := _hard_to_see_extra(line, wanted):
        return f"Line {number} has {character}, and your text does not."
    if character := _hard_to_see_extra(wanted, line):
        return f"Your text has {character}, and line {number} does not."
    if line.strip() == wanted.strip():
        return f"Line {number} differs in its indentation or its trailing spaces."
    return None


def _hard_to_see_extra(text: str, other: str) -> str | None:
    """Name the first character that is hard to see, and that `text` has and `other` lacks."""
    for character in text[:_MAX_WIDTH_SEARCHED]:
        if _is_hard_to_see(character) and character not in other:
            name = "tabs" if character == "\t" else unicodedata.name(character, "a control character")
            return f"{name} (U+{ord(character):04X})"
    return None


def _is_hard_to_see(character: str) -> bool:
    if character.isascii():
        return not character.isprintable()
    return unicodedata.category(character) in _HARD_TO_SEE_CATEGORIES
