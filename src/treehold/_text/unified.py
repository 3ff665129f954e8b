"""Writing the hunks and file names of a unified diff."""

import os
from typing import NamedTuple

from treehold._text.diff import Hunk, diff_lines
from treehold._text.lines import split_lines

_CONTEXT = 3
_ESCAPES = dict(zip(b'\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))


class Unified(NamedTuple):
    text: str
    added: int
    removed: int


def unified(old_text: str, new_text: str) -> Unified:
    old, new = split_lines(old_text), split_lines(new_text)
    hunks = diff_lines(old, new)
    groups: list[list[Hunk]] = []
    for hunk in hunks:
        if groups and hunk.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return Unified(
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
