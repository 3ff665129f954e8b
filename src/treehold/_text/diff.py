"""Line diffs in bounded time and memory."""

import bisect
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from treehold._text.lines import split_lines

# An exact diff needs a bit for each pair of lines. Past this many (50 MB) the input is cut up first.
_MAX_PAIRS = 20_000**2
_SLICE = 4_000


class Hunk(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def diff_lines(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """The changes from `old` to `new`: as few lines as possible, unless the input is huge."""
    numbers: dict[str, int] = {}
    a = [numbers.setdefault(line, len(numbers)) for line in old]
    b = [numbers.setdefault(line, len(numbers)) for line in new]
    changed_a, changed_b = _changed_lines(a, b)
    _slide(a, changed_a, changed_b)
    _slide(b, changed_b, changed_a)
    hunks, i, j = [], 0, 0
    while i < len(a) or j < len(b):
        i_end, j_end = changed_a.index(0, i), changed_b.index(0, j)
        if i_end > i or j_end > j:
            hunks.append(Hunk(i, i_end, j, j_end))
        i, j = i_end + 1, j_end + 1
    return hunks


def _changed_lines(a: list[int], b: list[int]) -> tuple[bytearray, bytearray]:
    """A flag for each line of either side, and an unset one after the last."""
    from rapidfuzz.distance import Indel

    changed_a, changed_b = bytearray(b"\1" * len(a) + b"\0"), bytearray(b"\1" * len(b) + b"\0")
    head, tail, shorter = 0, 0, min(len(a), len(b))
    while head < shorter and a[head] == b[head]:
        changed_a[head] = changed_b[head] = 0
        head += 1
    while head + tail < shorter and a[-1 - tail] == b[-1 - tail]:
        changed_a[-2 - tail] = changed_b[-2 - tail] = 0
        tail += 1
    shared = set(a[head : len(a) - tail]) & set(b[head : len(b) - tail])
    places_a = [i for i in range(head, len(a) - tail) if a[i] in shared]
    places_b = [j for j in range(head, len(b) - tail) if b[j] in shared]
    left, right = [a[i] for i in places_a], [b[j] for j in places_b]
    for piece in _pieces(left, right):
        script = Indel.opcodes(left[piece.old_start : piece.old_end], right[piece.new_start : piece.new_end])
        for block in script.as_matching_blocks():
            for k in range(block.size):
                changed_a[places_a[piece.old_start + block.a + k]] = 0
                changed_b[places_b[piece.new_start + block.b + k]] = 0
    return changed_a, changed_b


def _pieces(a: list[int], b: list[int]) -> list[Hunk]:
    """Regions small enough to diff exactly: cut at lines that occur once, else in proportion."""
    if len(a) * len(b) <= _MAX_PAIRS:
        return [Hunk(0, len(a), 0, len(b))]
    pieces, i, j = [], 0, 0
    for next_i, next_j in [*_anchors(a, b), (len(a), len(b))]:
        wide, high = next_i - i, next_j - j
        if max(wide, high) < _SLICE // 4 and next_i < len(a):
            continue
        count = max(wide, high) // _SLICE + 1
        cuts = [(i + wide * k // count, j + high * k // count) for k in range(count + 1)]
        pieces += [Hunk(cuts[k][0], cuts[k + 1][0], cuts[k][1], cuts[k + 1][1]) for k in range(count)]
        i, j = next_i, next_j
    return pieces


def _anchors(a: list[int], b: list[int]) -> list[tuple[int, int]]:
    """The longest chain, in order on both sides, of lines that occur once on each."""
    count_a, count_b = Counter(a), Counter(b)
    place_b = {line: j for j, line in enumerate(b) if count_b[line] == 1 == count_a[line]}
    pairs = [(i, place_b[line]) for i, line in enumerate(a) if line in place_b]
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect.bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    chain, wanted = [], len(ends) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            chain.append(pair)
            wanted -= 1
    return chain[::-1]


def _slide(lines: list[int], changed: bytearray, other: bytearray) -> None:
    """Give each run of changed lines that could sit in several places the one that git gives it.

    That is the last place opposite a change on the other side, else the last place of all. Two
    diffs against one base then agree about where a change is, which a merge depends on.
    """
    # faces[k]: whether the other side has a change just before its k-th unchanged line.
    faces = [bool(other[j - 1]) if j else False for j, flag in enumerate(other) if not flag]
    start = kept = 0
    while (found := changed.find(1, start)) >= 0:
        kept += found - start
        start, end, size = found, changed.index(0, found), 0
        facing: int | None = None
        while size != end - start:
            size = end - start
            while start and lines[start - 1] == lines[end - 1]:
                start, end, kept = start - 1, end - 1, kept - 1
                changed[start], changed[end] = 1, 0
                start = changed.rfind(0, 0, start) + 1 if start and changed[start - 1] else start
            facing = end if faces[kept] else None
            while end < len(lines) and lines[start] == lines[end]:
                changed[start], changed[end] = 0, 1
                start, end, kept = start + 1, changed.index(0, end), kept + 1
                facing = end if faces[kept] else facing
        while facing is not None and end > facing:
            start, end, kept = start - 1, end - 1, kept - 1
            changed[start], changed[end] = 1, 0
        start = end


_CONTEXT = 3
_ESCAPES = dict(zip(b'\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))


class UnifiedDiff(NamedTuple):
    text: str
    added: int
    removed: int


def unified_diff(old_text: str, new_text: str) -> UnifiedDiff:
    old, new = split_lines(old_text), split_lines(new_text)
    hunks = diff_lines(old, new)
    groups: list[list[Hunk]] = []
    for hunk in hunks:
        if groups and hunk.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return UnifiedDiff(
        "".join(_render(group, old, new) for group in groups),
        sum(hunk.new_end - hunk.new_start for hunk in hunks),
        sum(hunk.old_end - hunk.old_start for hunk in hunks),
    )


def _render(group: list[Hunk], old: list[str], new: list[str]) -> str:
    first, last = group[0], group[-1]
    lead, trail = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
    old_range = _range(first.old_start - lead, last.old_end + trail)
    new_range = _range(first.new_start - lead, last.new_end + trail)
    lines, at = [f"@@ -{old_range} +{new_range} @@\n"], first.old_start - lead
    for hunk in group:
        lines += [" " + line for line in old[at : hunk.old_start]]
        lines += ["-" + line for line in old[hunk.old_start : hunk.old_end]]
        lines += ["+" + line for line in new[hunk.new_start : hunk.new_end]]
        at = hunk.old_end
    lines += [" " + line for line in old[at : at + trail]]
    return "".join(line if line[-1] == "\n" else line + "\n\\ No newline at end of file\n" for line in lines)


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + (end > start)},{end - start}"


def quote_name(path: str) -> str:
    """`path` as git writes it: in C quotes unless it is plain ASCII."""
    if path.isascii() and path.isprintable() and '"' not in path and "\\" not in path:
        return path
    return '"' + "".join(map(_quote_byte, os.fsencode(path))) + '"'


def _quote_byte(byte: int) -> str:
    if byte in _ESCAPES:
        return "\\" + _ESCAPES[byte]
    return chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}"


def blob_id(data: bytes) -> str:
    """git's name for some content."""
    import hashlib

    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()
