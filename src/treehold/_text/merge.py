"""The three-way merge of lines."""

from typing import NamedTuple

from treehold._text.diff import Hunk, diff_lines
from treehold._text.encoding import Decoded, decode
from treehold._text.lines import split_lines

MAX_MERGE_BYTES = 32 << 20


class LineConflict(NamedTuple):
    ours: list[str]
    theirs: list[str]


def merge_lines(base: list[str], ours: list[str], theirs: list[str]) -> list[list[str] | LineConflict]:
    """Stretches of merged lines, and clashes. As in git, changes that overlap or touch clash unless they agree."""
    sides = ours, theirs
    changes = sorted((hunk, side) for side in (0, 1) for hunk in diff_lines(base, sides[side]))
    merged: list[list[str] | LineConflict] = []
    at = taken = 0
    while taken < len(changes):
        start = end = changes[taken][0].old_start
        group: tuple[list[Hunk], list[Hunk]] = [], []
        while taken < len(changes) and changes[taken][0].old_start <= end:
            hunk, side = changes[taken]
            group[side].append(hunk)
            end, taken = max(end, hunk.old_end), taken + 1
        versions = [
            lines[
                hunks[0].new_start - (hunks[0].old_start - start) : hunks[-1].new_end
                + (end - hunks[-1].old_end)
            ]
            for lines, hunks in zip(sides, group, strict=True)
            if hunks
        ]
        merged += [base[at:start], versions[0] if versions[0] == versions[-1] else LineConflict(*versions)]
        at = end
    return [*merged, base[at:]]


def merge_bytes(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """None if the changes clash, or if these are not three texts in one encoding."""
    decoded = [decode(data) for data in (base, ours, theirs)]
    texts = [each for each in decoded if each is not None]
    if any(each.is_legacy for each in texts):
        # The guess can differ from one version to the next, so these are merged as bytes.
        texts = [_as_bytes(each) if each.is_legacy else each for each in texts]
    # Text that is all ASCII fits any single-byte or multi-byte codec.
    codecs = {each.codec for each in texts if each.mark or not each.exact.isascii()}
    if len(texts) < 3 or len(codecs) > 1:
        return None
    marks = [each.mark for each in texts]
    result = merge_lines(*(split_lines(each.exact) for each in texts))
    lines = [line for stretch in result if isinstance(stretch, list) for line in stretch]
    if any(isinstance(stretch, LineConflict) for stretch in result) or not all(
        line[-1] == "\n" for line in lines[:-1]
    ):
        return None
    mark = marks[1] if marks[2] == marks[0] else marks[2]
    # The mark decides between a wide encoding and the ASCII that it was converted from or to.
    model = next((each for each in texts if each.mark == mark and each.codec in codecs), None)
    if model is None and not all(map(str.isascii, lines)):
        return None if codecs - {"utf-8"} else "".join(lines).encode("utf-8", "surrogateescape")
    return "".join(lines).encode() if model is None else model.encode("".join(lines))


def with_markers(base: str, ours: str, theirs: str, names: tuple[str, str]) -> str:
    """The merged text, with git's markers around each clash."""
    ending = "\r\n" if "\r\n" in ours else "\n"
    pieces = []
    for stretch in merge_lines(*map(split_lines, (base, ours, theirs))):
        if isinstance(stretch, LineConflict):
            one, other = ("".join(side) + ending * bool(side and side[-1][-1] != "\n") for side in stretch)
            pieces.append(f"<<<<<<< {names[0]}{ending}{one}======={ending}{other}>>>>>>> {names[1]}{ending}")
        else:
            pieces += stretch
    return "".join(pieces)


def _as_bytes(decoded: Decoded) -> Decoded:
    text = decoded.encode(decoded.exact).decode("latin-1")
    return Decoded(text, "latin-1", b"", text)
