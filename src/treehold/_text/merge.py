"""The three-way merge of lines."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from treehold._text.diff import Block, diff_lines
from treehold._text.encoding import Decoded, as_latin1, decode
from treehold._text.lines import split_lines

MAX_MERGE_BYTES = 32 << 20


class LineConflict(NamedTuple):
    """The two versions of a stretch of lines that both sides changed, in different ways."""

    ours: list[str]
    theirs: list[str]
    start: int
    """The index at which it begins in our version of the file."""
    follows_crlf: bool = False
    """Whether the line before it ends with CRLF."""


Decide = Callable[[LineConflict], list[str]]
"""Returns the lines that are to stand in place of a conflict."""


class _Run(NamedTuple):
    """The changes of both sides to `base[start:end]`, which overlap or touch one another."""

    start: int
    end: int
    our_blocks: list[Block]
    their_blocks: list[Block]


def merge_lines(base: list[str], ours: list[str], theirs: list[str]) -> list[list[str] | LineConflict]:
    """Return the stretches of merged lines, with the conflicts between them.

    As in git, changes that overlap or touch are a conflict unless they agree.
    """
    merged: list[list[str] | LineConflict] = []
    position = 0
    for run in _runs(base, ours, theirs):
        merged += [base[position : run.start], _merge_run(run, ours, theirs)]
        position = run.end
    merged.append(base[position:])
    return merged


def decided_lines(stretches: Iterable[list[str] | LineConflict], decide: Decide) -> list[str]:
    """Return the lines of a merge, with what `decide` gives in place of each conflict."""
    lines: list[str] = []
    for stretch in stretches:
        lines += decide(stretch) if isinstance(stretch, LineConflict) else stretch
    return lines


def missing_clean_changes(
    base: list[str], ours: list[str], theirs: list[str], result: list[str]
) -> Iterator[tuple[bool, Block]]:
    """Yield each change that merges without a conflict and that `result` lacks, after whether it is ours."""
    made = diff_lines(base, result)
    for run in _runs(base, ours, theirs):
        if isinstance(_merge_run(run, ours, theirs), LineConflict):
            continue
        is_ours = bool(run.our_blocks)
        for block in run.our_blocks or run.their_blocks:
            first = bisect_left(made, block.old_start, key=lambda other: other.old_end)
            last = bisect_right(made, block.old_end, key=lambda other: other.old_start)
            added = (ours if is_ours else theirs)[block.new_start : block.new_end]
            if not _includes(made[first:last], result, block, added):
                yield is_ours, block


def _includes(blocks: list[Block], lines: list[str], change: Block, added: list[str]) -> bool:
    """Return whether blocks that led to `lines` remove all that a change removes, and add its lines in order."""
    removed = {index for block in blocks for index in range(block.old_start, block.old_end)}
    new_lines = (line for block in blocks for line in lines[block.new_start : block.new_end])
    removes_all = removed.issuperset(range(change.old_start, change.old_end))
    # Each search goes on from where the last one ended.
    return removes_all and all(line in new_lines for line in added)


def _runs(base: list[str], ours: list[str], theirs: list[str]) -> list[_Run]:
    changes = [(block, True) for block in diff_lines(base, ours)]
    changes += [(block, False) for block in diff_lines(base, theirs)]
    runs: list[_Run] = []
    for block, is_ours in sorted(changes):
        if not runs or block.old_start > runs[-1].end:
            runs.append(_Run(block.old_start, block.old_end, [], []))
        run = runs[-1]
        (run.our_blocks if is_ours else run.their_blocks).append(block)
        runs[-1] = run._replace(end=max(run.end, block.old_end))
    return runs


def _merge_run(run: _Run, ours: list[str], theirs: list[str]) -> list[str] | LineConflict:
    if not run.their_blocks:
        return ours[_extent(run, run.our_blocks)]
    their_lines = theirs[_extent(run, run.their_blocks)]
    if not run.our_blocks:
        return their_lines
    extent = _extent(run, run.our_blocks)
    if ours[extent] == their_lines:
        return their_lines
    follows_crlf = extent.start > 0 and ours[extent.start - 1].endswith("\r\n")
    return LineConflict(ours[extent], their_lines, extent.start, follows_crlf)


def _extent(run: _Run, blocks: list[Block]) -> slice:
    """Return where the side that has these blocks holds its version of a run's lines."""
    first = blocks[0].new_start - (blocks[0].old_start - run.start)
    last = blocks[-1].new_end + (run.end - blocks[-1].old_end)
    return slice(first, last)


def merge_bytes(base: bytes, ours: bytes, theirs: bytes, decide: Decide | None = None) -> bytes | None:
    """Merge three versions of a file.

    Return None if they are not texts in one encoding, or if they conflict and there is no `decide`.
    """
    texts = _decode_versions(base, ours, theirs)
    if texts is None:
        return None
    # Text that is all ASCII fits any single-byte or multi-byte codec.
    codecs = {text.codec for text in texts if text.mark or not text.exact.isascii()}
    if len(codecs) > 1:
        return None
    base_text, our_text, their_text = (text.exact for text in texts)
    merged = _merge_texts(base_text, our_text, their_text, decide)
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


def _merge_texts(base: str, ours: str, theirs: str, decide: Decide | None) -> str | None:
    """Return the merged text, or None if a conflict is left."""
    stretches = merge_lines(split_lines(base), split_lines(ours), split_lines(theirs))
    if decide is None and any(isinstance(stretch, LineConflict) for stretch in stretches):
        return None
    lines = decided_lines(stretches, decide or (lambda conflict: conflict.ours))
    # A line that has no ending would run into the next one.
    if not all(line[-1] == "\n" for line in lines[:-1]):
        return None
    return "".join(lines)
