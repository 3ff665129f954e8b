"""Making a version of a file that has only some of the changes between two others, byte for byte."""

from collections.abc import Collection

import msgspec

from treehold._text.diff import Block, diff_lines
from treehold._text.encoding import Decoded, as_latin1, decode
from treehold._text.lines import split_lines

_WIDE_CODECS = ("utf-16", "utf-32")


class LineChanges(msgspec.Struct, frozen=True):
    """The blocks of lines that differ between two versions of a text file. A block is known by its `old_start`."""

    blocks: list[Block]
    old_lines: list[str]
    """The lines as a reader is shown them."""
    new_lines: list[str]
    old: Decoded
    """The form in which the lines were compared, which gives back their bytes whatever the encoding."""
    new: Decoded

    def without(self, reverted: Collection[int]) -> bytes:
        """Return the new version, with the old lines in place of some blocks."""
        old_lines = split_lines(self.old.exact)
        lines = split_lines(self.new.exact)
        for block in reversed(self.blocks):
            if block.old_start in reverted:
                lines[block.new_start : block.new_end] = old_lines[block.old_start : block.old_end]
        return self.new.encode("".join(lines))


def line_changes(old_data: bytes, new_data: bytes) -> LineChanges | None:
    """Compare two versions. Return None if their lines cannot be mixed: one is binary, or the encoding changed."""
    old = decode(old_data)
    new = decode(new_data)
    if old is None or new is None or not _can_mix(old, new):
        return None
    old_lines = split_lines(old.text)
    new_lines = split_lines(new.text)
    if not new.codec.startswith(_WIDE_CODECS):
        # A guess at the encoding may differ between versions or releases, and the blocks must not.
        old = as_latin1(old_data)
        new = as_latin1(new_data)
    old_exact = split_lines(old.exact)
    new_exact = split_lines(new.exact)
    if (len(old_exact), len(new_exact)) != (len(old_lines), len(new_lines)):
        return None
    return LineChanges(diff_lines(old_exact, new_exact), old_lines, new_lines, old, new)


def _can_mix(old: Decoded, new: Decoded) -> bool:
    if old.mark != new.mark:
        return False
    if old.codec.startswith(_WIDE_CODECS) or new.codec.startswith(_WIDE_CODECS):
        return old.codec == new.codec and not (old.placeholders or new.placeholders)
    return old.is_legacy == new.is_legacy or old.text.isascii() or new.text.isascii()
