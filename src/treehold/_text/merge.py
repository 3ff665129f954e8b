"""The three-way merge of lines."""

from typing import NamedTuple

from treehold._text.diff import Block, diff_lines
from treehold._text.encoding import Decoded, as_latin1, decode
from treehold._text.lines import split_lines

MAX_MERGE_BYTES = 32 << 20


class LineConflict(NamedTuple):
    """The two versions of a stretch of lines that both sides changed, in different ways."""

    ours: list[str]
    theirs: list[str]


def merge_lines(base: list[str], ours: list[str], theirs: list[str]) -> list[list[str] | LineConflict]:
    """Return the stretches of merged lines, with the conflicts between them.

    As in git, changes that overlap or touch are a conflict unless they agree.
    """
    sides = (ours, theirs)
    changes = sorted((hunk, side) for side in (0, 1) for hunk in diff_lines(base, sides[side]))
    merged: list[list[str] | LineConflict] = []
    position = 0
    index = 0
    while index < len(changes):
        # Gather each side's hunks in the next run of changes that overlap or touch.
        start = end = changes[index][0].old_start
        touching: tuple[list[Block], list[Block]] = ([], [])
        while index < len(changes) and changes[index][0].old_start <= end:
            hunk, side = changes[index]
            touching[side].append(hunk)
            end = max(end, hunk.old_end)
            index += 1
        versions = [
            _version_of(lines, hunks, start, end)
            for lines, hunks in zip(sides, touching, strict=True)
            if hunks
        ]
        merged.append(base[position:start])
        merged.append(versions[0] if versions[0] == versions[-1] else LineConflict(*versions))
        position = end
    merged.append(base[position:])
    return merged


def _version_of(lines: list[str], hunks: list[Block], start: int, end: int) -> list[str]:
    """Return what one side, with these hunks, has in place of `base[start:end]`."""
    first = hunks[0].new_start - (hunks[0].old_start - start)
    last = hunks[-1].new_end + (end - hunks[-1].old_end)
    return lines[first:last]


def merge_bytes(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Merge three versions of a file. Return None if they conflict, or are not texts in one encoding."""
    texts = _decode_versions(base, ours, theirs)
    if texts is None:
        return None
    # Text that is all ASCII fits any single-byte or multi-byte codec.
    codecs = {text.codec for text in texts if text.mark or not text.exact.isascii()}
    if len(codecs) > 1:
        return None
    merged = _merge_cleanly(*(text.exact for text in texts))
    if merged is None:
        return None

    base_mark, our_mark, their_mark = (text.mark for text in texts)
    mark = our_mark if their_mark == base_mark else their_mark
    # The mark decides between a wide encoding and the ASCII that it was converted from or to.
    for text in texts:
        if text.mark == mark and text.codec in codecs:
            return text.encode(merged)
    if merged.isascii() or codecs <= {"utf-8"}:
        return merged.encode("utf-8", "surrogateescape")
    return None


def _decode_versions(*versions: bytes) -> list[Decoded] | None:
    """Decode the versions of a file so that their lines can be compared. Return None if one is binary."""
    texts = []
    for data in versions:
        text = decode(data)
        if text is None:
            return None
        texts.append(text)
    if not any(text.is_legacy and not text.exact.isascii() for text in texts):
        return texts
    # A guess can differ from one version to the next, so all that is not plainly Unicode is merged as bytes.
    return [
        as_latin1(data) if text.is_legacy or (text.is_guessed and text.exact != text.text) else text
        for data, text in zip(versions, texts, strict=True)
    ]


def _merge_cleanly(base: str, ours: str, theirs: str) -> str | None:
    """Return the merged text, or None if there is a conflict."""
    lines: list[str] = []
    for stretch in merge_lines(split_lines(base), split_lines(ours), split_lines(theirs)):
        if isinstance(stretch, LineConflict):
            return None
        lines += stretch
    # A line that has no ending would run into the next one.
    if not all(line[-1] == "\n" for line in lines[:-1]):
        return None
    return "".join(lines)


def with_markers(base: str, ours: str, theirs: str, names: tuple[str, str]) -> str:
    """Return the merged text, with git's markers around each conflict."""
    ending = "\r\n" if "\r\n" in ours else "\n"
    pieces = []
    for stretch in merge_lines(split_lines(base), split_lines(ours), split_lines(theirs)):
        if isinstance(stretch, LineConflict):
            pieces += [
                f"<<<<<<< {names[0]}{ending}",
                _whole_lines(stretch.ours, ending),
                f"======={ending}",
                _whole_lines(stretch.theirs, ending),
                f">>>>>>> {names[1]}{ending}",
            ]
        else:
            pieces += stretch
    return "".join(pieces)


def _whole_lines(lines: list[str], ending: str) -> str:
    """Join lines, and end the last one if it has no ending."""
    text = "".join(lines)
    return text + ending if text and not text.endswith("\n") else text
