"""Explaining why some text was not found."""

import unicodedata

from treehold._errors import NoMatchError
from treehold._text.document import Document

_MAX_COMPARED = 300
_MAX_SHOWN = 200
_MAX_LINES_SHOWN = 8
_MAX_LINES_SEARCHED = 200_000
_SIMILAR = 55


def already_applied(document: Document, at: int) -> NoMatchError:
    return NoMatchError(
        f"the text to replace was not found, but the new text is already on line {document.line_of(at)}.",
        path="",
        hint="This edit may have been applied already.",
    )


def explain_miss(
    document: Document, old: str, new: str = "", what: str = "the text to replace"
) -> NoMatchError:
    lines, wanted = document.text.split("\n"), old.strip("\n").split("\n")
    first = _nearest(lines[:_MAX_LINES_SEARCHED], wanted)
    near = [] if first is None else lines[first : first + len(wanted)]
    at = document.text.find(new) if new.strip() else -1
    # Short new text is found anywhere, and what a deletion would leave is there before it is made.
    is_in_place = first is None or abs(document.line_of(at) - first - 1) <= len(wanted)
    if at >= 0 and is_in_place and new.strip() not in old:
        return already_applied(document, at)
    if first is None:
        return NoMatchError(
            f"{what} was not found, nor anything like it.", path="", hint="Read the file again."
        )
    differing = next(
        (n for n, (a, b) in enumerate(zip(near, wanted, strict=False)) if not _agrees(a, b, n, len(wanted))),
        0,
    )
    cause = _hidden_difference(near[differing], wanted[differing], first + differing + 1)
    start = max(0, min(differing - 2, len(near) - _MAX_LINES_SHOWN))
    shown = [
        f"{first + n + 1:6} | {_clipped(line, wanted[n])}"
        for n, line in enumerate(near[start : start + _MAX_LINES_SHOWN], start)
    ]
    return NoMatchError(
        f"{what} was not found. {cause or f'The nearest text differs on line {first + differing + 1}.'}",
        path="",
        hint="\n".join(["The file has:", *shown]),
    )


def _agrees(line: str, wanted: str, number: int, count: int) -> bool:
    if count == 1:
        return wanted in line
    return (
        line.endswith(wanted)
        if number == 0
        else line.startswith(wanted)
        if number == count - 1
        else line == wanted
    )


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """The first line of the most similar stretch. A few telling lines suggest places, and those are scored."""
    from rapidfuzz import fuzz, process

    bare, needles = ([line.strip()[:_MAX_COMPARED] for line in side] for side in (lines, wanted))
    places = set()
    for number in sorted(range(len(needles)), key=lambda n: -len(needles[n]))[:4]:
        for _, _, index in process.extract(
            needles[number], bare, scorer=fuzz.ratio, limit=10, score_cutoff=_SIMILAR
        ):
            places.add(max(index - number, 0))
    if not places and len(wanted) == 1:
        # It may be a small part of a long line.
        longer = {n: line[:10_000] for n, line in enumerate(lines[:20_000]) if len(line) >= len(needles[0])}
        best = process.extractOne(needles[0][:64], longer, scorer=fuzz.partial_ratio, score_cutoff=75)
        return None if best is None else best[2]

    def score(first: int) -> float:
        return sum(
            fuzz.ratio(line, needle) for line, needle in zip(bare[first : first + 200], needles, strict=False)
        )

    return max(sorted(places), key=score, default=None)


def _part_like(line: str, wanted: str) -> tuple[int, int]:
    from rapidfuzz import fuzz

    found = (
        fuzz.partial_ratio_alignment(wanted[:_MAX_COMPARED], line[:10_000])
        if len(line) > len(wanted)
        else None
    )
    return (0, len(line)) if found is None else (found.dest_start, found.dest_end)


def _clipped(line: str, wanted: str) -> str:
    start = max(_part_like(line, wanted)[0] - 20, 0) if len(line) > _MAX_SHOWN else 0
    return "..." * (start > 0) + line[start : start + _MAX_SHOWN] + "..." * (len(line) > start + _MAX_SHOWN)


def _hidden_difference(line: str, wanted: str, number: int) -> str | None:
    """A difference that reading the two would not show."""
    if unicodedata.normalize("NFC", wanted) in unicodedata.normalize("NFC", line) and wanted not in line:
        return f"Line {number} spells an accented letter in another Unicode form (composed or decomposed)."
    sides = (line, wanted, f"Line {number}", "your text"), (wanted, line, "Your text", f"line {number}")
    for one, other, holder, other_holder in sides:
        for character in one[:10_000]:
            if _is_hard_to_see(character) and character not in other:
                name = "tabs" if character == "\t" else unicodedata.name(character, "a control character")
                return f"{holder} has {name} (U+{ord(character):04X}), and {other_holder} does not."
    if line.strip() == wanted.strip():
        return f"Line {number} differs in its indentation or its trailing spaces."
    return None


def _is_hard_to_see(character: str) -> bool:
    if character.isascii():
        return not character.isprintable()
    return unicodedata.category(character) in ("Zs", "Zl", "Zp", "Cf", "Cc", "Mn", "Pd", "Pi", "Pf")
