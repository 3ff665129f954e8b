"""git's binary patch format: deflated data in base 85, which is either a whole file or a delta against the old one."""

import base64
import string
import zlib

from treehold._errors import InvalidArgumentError, LimitError
from treehold._text.patch.model import BinaryHunk

BINARY_MARKER = "GIT binary patch"
MAX_BINARY_FILE = 256 << 20
_LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase
"""A line starts with a letter that says how many bytes it holds, from 1 to 52."""
_COPY_FLAG = 0x80
_DEFAULT_COPY_SIZE = 0x10000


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
    try:
        return _apply_delta(old, data) if hunk.is_delta else data
    except IndexError:
        raise damaged_error() from None


def damaged_error() -> InvalidArgumentError:
    """Return the error for binary data that does not give what the patch says."""
    return InvalidArgumentError(
        "its binary data in the patch is damaged or cut short.", path="", hint="Make the patch again."
    )


def _apply_delta(old: bytes, delta: bytes) -> bytes:
    """Follow a delta: the two sizes, and then instructions that copy from `old` or insert new bytes."""
    old_size, position = _read_size(delta, 0)
    new_size, position = _read_size(delta, position)
    _check_size(new_size)
    new = bytearray()
    while position < len(delta) and len(new) <= new_size:
        instruction = delta[position]
        position += 1
        if instruction & _COPY_FLAG:
            # The other seven bits say which bytes follow, of a 4-byte offset and a 3-byte size.
            fields = bytearray(7)
            for bit in range(len(fields)):
                if instruction >> bit & 1:
                    fields[bit] = delta[position]
                    position += 1
            offset = int.from_bytes(fields[:4], "little")
            size = int.from_bytes(fields[4:], "little") or _DEFAULT_COPY_SIZE
            piece = old[offset : offset + size]
        else:
            size = instruction
            piece = delta[position : position + size]
            position += size
        if not size or len(piece) != size:
            raise damaged_error()
        new += piece
    if old_size != len(old) or new_size != len(new):
        raise damaged_error()
    return bytes(new)


def _read_size(delta: bytes, position: int) -> tuple[int, int]:
    """Return a number that is written seven bits to a byte, lowest first, and the position after it."""
    size = 0
    for shift in range(0, 64, 7):
        byte = delta[position]
        position += 1
        size |= (byte & 0x7F) << shift
        if not byte & 0x80:
            return size, position
    raise damaged_error()


def _check_size(size: int) -> None:
    if size > MAX_BINARY_FILE:
        raise LimitError(f"it would be over {MAX_BINARY_FILE >> 20} MiB, too large to patch.", path="")
