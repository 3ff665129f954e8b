"""Telling text from binary, and decoding it so that encoding it again gives the same bytes."""

import re
from typing import NamedTuple

_UTF8_MARK = b"\xef\xbb\xbf"
# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_WIDE_MARKS = (
    (b"\xff\xfe\0\0", "utf-32-le"),
    (b"\0\0\xfe\xff", "utf-32-be"),
    (b"\xff\xfe", "utf-16-le"),
    (b"\xfe\xff", "utf-16-be"),
)
WIDE_BYTE_ORDER_MARKS = tuple(mark for mark, _ in _WIDE_MARKS)
"""The marks of UTF-16 and UTF-32, whose text holds NUL bytes."""
_STRAY = re.compile("[\udc80-\udcff]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_STRAYS_SHOWN = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}


class Decoded(NamedTuple):
    text: str
    codec: str
    mark: bytes
    """The byte order mark, which is not part of `text`."""
    exact: str
    """As long as `text`, and the same but for bytes that would not come back, such as strays in UTF-8."""
    errors: str = "surrogateescape"

    @property
    def is_legacy(self) -> bool:
        return not self.codec.startswith("utf-")

    @property
    def encoding(self) -> str:
        """The name that Python knows it by, mark and all."""
        if not self.mark:
            return self.codec
        return "utf-8-sig" if self.codec == "utf-8" else self.codec[:6]

    def encode(self, exact: str) -> bytes:
        return self.mark + exact.encode(self.codec, self.errors)


def decode(data: bytes) -> Decoded | None:
    """The text in `data`, or None if it is binary."""
    for mark, codec in _WIDE_MARKS:
        if data.startswith(mark):
            try:
                text = data[len(mark) :].decode(codec)
            except UnicodeDecodeError:
                continue
            return None if "\0" in text else Decoded(text, codec, mark, text)
    if b"\0" in data:
        return None
    mark = _UTF8_MARK if data.startswith(_UTF8_MARK) else b""
    try:
        text = data[len(mark) :].decode()
        return Decoded(text, "utf-8", mark, text)
    except UnicodeDecodeError:
        exact = data[len(mark) :].decode("utf-8", "surrogateescape")
    if mark or _is_mostly_utf8(exact):
        return Decoded(exact.translate(_STRAYS_SHOWN), "utf-8", mark, exact)
    from treehold._text.legacy import AS_IT_WAS, decode_legacy

    codec, text, exact = decode_legacy(data)
    return Decoded(text, codec, b"", exact, AS_IT_WAS)


def _is_mostly_utf8(exact: str) -> bool:
    strays = _STRAY.subn("", exact)[1]
    return _NOT_ASCII.subn("", exact)[1] - strays >= 2 * strays


def is_text(data: bytes) -> bool:
    return b"\0" not in data or decode(data) is not None


def starts_like_text(start: bytes) -> bool:
    """Return whether a file that begins with these bytes can be text, so that the rest is worth reading."""
    return b"\0" not in start or start.startswith(WIDE_BYTE_ORDER_MARKS)
