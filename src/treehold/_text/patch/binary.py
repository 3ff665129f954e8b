"""git's binary patch format: deflated data in base 85, which is either a whole file or a delta against the old one."""

import base64
import string
import zlib

from treehold._errors import InvalidArgumentError, LimitError
from treehold._text.git_delta import apply_delta, result_size
from treehold._text.patch.model import BinaryHunk

BINARY_MARKER = "GIT binary patch"
MAX_BINARY_FILE = 256 << 20
_LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase
"""A line starts with a letter that says how many bytes it holds, from 1 to 52."""


def format_binary(old: bytes, new: bytes) -> str:
    """Return the body of a binary patch. It holds both sides, so that git can also apply it in reverse."""
    lines = [BINARY_MARKER]
    for data in (new, old):
        lines.append(f"literal {len(data)}")
        deflated = zlib.compress(data)
        for start in range(0, len(deflated), len(_LENGTH_LETTERS)):
            piece = deflated[start : start + len(_LENGTH_LETTERS)]
            lines.append(_LENGTH_LETTERS[len(piece) - 1] + base64.b85encode(piece, pad=True).decode())
        lines.append("")
    return "\n".join(lines) + "\n"


def decode_line(line: str) -> bytes:
    """Return the bytes in one line of a binary hunk, or raise `ValueError` if it is no such line."""
    size = _LENGTH_LETTERS.index(line[0]) + 1
    if len(line) - 1 != 5 * ((size + 3) // 4):
        raise ValueError("the line has the wrong length")
    return base64.b85decode(line[1:])[:size]


def apply_binary(old: bytes, hunk: BinaryHunk) -> bytes:
    """Return the content that a binary hunk gives a file."""
    _check_size(hunk.size)
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(hunk.deflated, hunk.size + 1)
    except zlib.error:
        raise damaged_error() from None
    if len(data) != hunk.size or not inflater.eof:
        raise damaged_error()
    if not hunk.is_delta:
        return data
    try:
        _check_size(result_size(data))
        return apply_delta(old, data)
    except (IndexError, ValueError):
        raise damaged_error() from None


def damaged_error() -> InvalidArgumentError:
    """Return the error for binary data that does not give what the patch says."""
    return InvalidArgumentError(
        "its binary data in the patch is damaged or cut short.", path="", hint="Make the patch again."
    )


def _check_size(size: int) -> None:
    if size > MAX_BINARY_FILE:
        raise LimitError(f"it would be over {MAX_BINARY_FILE >> 20} MiB, too large to patch.", path="")
