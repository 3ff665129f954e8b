"""Line diffs in bounded time and memory, and the parts of git's diff format."""

import bisect
import itertools
import operator
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from treehold._text.lines import split_lines

_MAX_PAIRS = 20_000**2
"""An exact diff needs a bit for each pair of lines. Past this many (50 MB) the input is cut up first."""
_MAX_REGION_LINES = 4_000
_MIN_REGION_LINES = _MAX_REGION_LINES // 4
_CONTEXT_LINES = 3
_ESCAPES = dict(zip(b'\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))


class Block(NamedTuple):
    """One run of changed lines: `old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class UnifiedDiff(msgspec.Struct, frozen=True):
    """The hunks of a unified diff, without its header, and how many lines they add and remove."""

    text: str
    added: int
    removed: int


def diff_lines(old: Sequence[str], new: Sequence[str]) -> list[Block]:
    """Return the changes from `old` to `new`. They have as few lines as possible, unless the input is huge."""
    # From here on a line is a number, which is the same for equal lines.
    ids: dict[str, int] = {}
    old_ids = [ids.setdefault(line, len(ids)) for line in old]
    new_ids = [ids.setdefault(line, len(ids)) for line in new]
    old_changed, new_changed = _changed_flags(old_ids, new_ids)
    _slide_changes(old_ids, old_changed, new_changed)
    _slide_changes(new_ids, new_changed, old_changed)

    blocks = []
    old_start = new_start = 0
    while old_start < len(old_ids) or new_start < len(new_ids):
        old_end = old_changed.index(0, old_start)
        new_end = new_changed.index(0, new_start)
        if old_end > old_start or new_end > new_start:
            blocks.append(Block(old_start, old_end, new_start, new_end))
        old_start = old_end + 1
        new_start = new_end + 1
    return blocks


def common_start(one: Sequence[str], other: Sequence[str]) -> int:
    """Return how many lines, or characters, two sequences share at their start."""
    differences = itertools.compress(itertools.count(), map(operator.ne, one, other))
    return next(differences, min(len(one), len(other)))


def _changed_flags(old: list[int], new: list[int]) -> tuple[bytearray, bytearray]:
    """Return a flag for each line of either side, set if it changed, and an unset one after the last."""
    old_changed = bytearray(b"\1" * len(old) + b"\0")
    new_changed = bytearray(b"\1" * len(new) + b"\0")
    shorter = min(len(old), len(new))
    head = tail = 0
    while head < shorter and old[head] == new[head]:
        old_changed[head] = new_changed[head] = 0
        head += 1
    while head + tail < shorter and old[-1 - tail] == new[-1 - tail]:
        old_changed[-2 - tail] = new_changed[-2 - tail] = 0
        tail += 1

    # A line that only one side has is certainly changed, so only the others are compared.
    shared = set(old[head : len(old) - tail]) & set(new[head : len(new) - tail])
    if not shared:
        return old_changed, new_changed
    from rapidfuzz.distance import Indel

    old_indexes = [i for i in range(head, len(old) - tail) if old[i] in shared]
    new_indexes = [j for j in range(head, len(new) - tail) if new[j] in shared]
    old_shared = [old[i] for i in old_indexes]
    new_shared = [new[j] for j in new_indexes]
    for old_start, old_end, new_start, new_end in _regions(old_shared, new_shared):
        script = Indel.opcodes(old_shared[old_start:old_end], new_shared[new_start:new_end])
        for block in script.as_matching_blocks():
            for offset in range(block.size):
                old_changed[old_indexes[old_start + block.a + offset]] = 0
                new_changed[new_indexes[new_start + block.b + offset]] = 0
    return old_changed, new_changed


def _regions(old: list[int], new: list[int]) -> list[Block]:
    """Cut both sides into regions small enough to diff exactly: at unique lines, or else in proportion."""
    if len(old) * len(new) <= _MAX_PAIRS:
        return [Block(0, len(old), 0, len(new))]
    regions = []
    old_start = new_start = 0
    for old_end, new_end in [*_unique_matches(old, new), (len(old), len(new))]:
        old_size = old_end - old_start
        new_size = new_end - new_start
        if max(old_size, new_size) < _MIN_REGION_LINES and old_end < len(old):
            continue
        count = max(old_size, new_size) // _MAX_REGION_LINES + 1
        cuts = [
            (old_start + old_size * n // count, new_start + new_size * n // count) for n in range(count + 1)
        ]
        for (old_from, new_from), (old_to, new_to) in itertools.pairwise(cuts):
            regions.append(Block(old_from, old_to, new_from, new_to))
        old_start, new_start = old_end, new_end
    return regions


def _unique_matches(old: list[int], new: list[int]) -> list[tuple[int, int]]:
    """Return the indexes of the longest chain, in order on both sides, of lines that occur once on each."""
    old_counts = Counter(old)
    new_counts = Counter(new)
    new_index_of = {line: j for j, line in enumerate(new) if new_counts[line] == 1 == old_counts[line]}
    pairs = [(i, new_index_of[line]) for i, line in enumerate(old) if line in new_index_of]

    # This is the longest increasing subsequence. `ends[n]` is the lowest end of a chain of n + 1 pairs.
    ends: list[int] = []
    ranks = []
    for _, j in pairs:
        rank = bisect.bisect_left(ends, j)
        ends[rank : rank + 1] = [j]
        ranks.append(rank)
    chain = []
    wanted_rank = len(ends) - 1
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == wanted_rank:
            chain.append(pair)
            wanted_rank -= 1
    return chain[::-1]


def _slide_changes(lines: list[int], changed: bytearray, other_changed: bytearray) -> None:
    """Move each run of changed lines that could sit in several positions to the one that git gives it.

    That is the last position opposite a change on the other side, or else the last of all. Two
    diffs against one base then agree about where a change is, which a merge depends on.
    """
    # Whether the other side has a change just before each of its unchanged lines.
    is_opposite_change = [j > 0 and other_changed[j - 1] for j, flag in enumerate(other_changed) if not flag]
    start = 0
    unchanged_before = 0
    while (found := changed.find(1, start)) >= 0:
        unchanged_before += found - start
        start = found
        end = changed.index(0, found)
        size = 0
        opposite_end: int | None = None
        # A run that slides into another one joins it, and the larger run may slide further.
        while size != end - start:
            size = end - start
            # Slide up as far as possible.
            while start and lines[start - 1] == lines[end - 1]:
                start -= 1
                end -= 1
                unchanged_before -= 1
                changed[start] = 1
                changed[end] = 0
                if start and changed[start - 1]:
                    start = changed.rfind(0, 0, start) + 1
            opposite_end = end if is_opposite_change[unchanged_before] else None
            # Slide down as far as possible.
            while end < len(lines) and lines[start] == lines[end]:
                changed[start] = 0
                changed[end] = 1
                start += 1
                end = changed.index(0, end)
                unchanged_before += 1
                if is_opposite_change[unchanged_before]:
                    opposite_end = end
        # Slide back up to the last position that was opposite a change.
        while opposite_end is not None and end > opposite_end:
            start -= 1
            end -= 1
            unchanged_before -= 1
            changed[start] = 1
            changed[end] = 0
        start = end


def unified_diff(old_text: str, new_text: str) -> UnifiedDiff:
    """Return the changes between two texts as git shows them, with three lines of context."""
    old = split_lines(old_text)
    new = split_lines(new_text)
    blocks = diff_lines(old, new)
    return UnifiedDiff(
        text="".join(format_hunk(group, old, new) for group in group_blocks(blocks)),
        added=sum(block.new_end - block.new_start for block in blocks),
        removed=sum(block.old_end - block.old_start for block in blocks),
    )


def group_blocks(blocks: Sequence[Block]) -> list[list[Block]]:
    """Return the blocks of each hunk: those that are close enough to share their context."""
    groups: list[list[Block]] = []
    for block in blocks:
        if groups and block.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT_LINES:
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups


def hunk_extent(group: Sequence[Block], unchanged_from: int, unchanged_to: int) -> Block:
    """Return the lines that a hunk spans with its context, which stays within these two lines of the old text."""
    first, last = group[0], group[-1]
    before = min(_CONTEXT_LINES, first.old_start - unchanged_from)
    after = min(_CONTEXT_LINES, unchanged_to - last.old_end)
    return Block(
        first.old_start - before, last.old_end + after, first.new_start - before, last.new_end + after
    )


def format_hunk(group: Sequence[Block], old: list[str], new: list[str], extent: Block | None = None) -> str:
    """Format some blocks under one `@@` line. By default, they get all the context that the text has for them."""
    extent = extent or hunk_extent(group, 0, len(old))
    old_range = _format_range(extent.old_start, extent.old_end)
    new_range = _format_range(extent.new_start, extent.new_end)
    lines = [f"@@ -{old_range} +{new_range} @@\n"]
    position = extent.old_start
    for block in group:
        lines += [" " + line for line in old[position : block.old_start]]
        lines += ["-" + line for line in old[block.old_start : block.old_end]]
        lines += ["+" + line for line in new[block.new_start : block.new_end]]
        position = block.old_end
    lines += [" " + line for line in old[position : extent.old_end]]
    return "".join(line if line[-1] == "\n" else line + "\n\\ No newline at end of file\n" for line in lines)


def _format_range(start: int, end: int) -> str:
    count = end - start
    if count == 0:
        return f"{start},0"  # An empty range names the line before it.
    if count == 1:
        return str(start + 1)
    return f"{start + 1},{count}"


def quote_name(path: str) -> str:
    """Return a path as git writes it: in C quotes unless it is plain ASCII."""
    if path.isascii() and path.isprintable() and '"' not in path and "\\" not in path:
        return path
    return '"' + "".join(map(_quote_byte, os.fsencode(path))) + '"'


def _quote_byte(byte: int) -> str:
    if byte in _ESCAPES:
        return "\\" + _ESCAPES[byte]
    return chr(byte) if ord(" ") <= byte <= ord("~") else f"\\{byte:03o}"


def blob_id(data: bytes, algorithm: str = "sha1") -> str:
    """Return git's id for a file with this content."""
    import hashlib

    return hashlib.new(algorithm, b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()
