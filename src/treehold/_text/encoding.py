"""Telling text from binary, and decoding it so that encoding it again gives the same bytes."""

from typing import NamedTuple

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (b"\xff\xfe\0\0", "utf-32-le"),
    (b"\0\0\xfe\xff", "utf-32-be"),
    (b"\xff\xfe", "utf-16-le"),
    (b"\xfe\xff", "utf-16-be"),
    (b"\xef\xbb\xbf", "utf-8"),
)


class Decoded(NamedTuple):
    text: str
    codec: str
    mark: bytes
    """The byte order mark, which is not part of `text`."""

    @property
    def encoding(self) -> str:
        """The name that Python's own `bytes.decode` needs to give the same text."""
        if not self.mark:
            return self.codec
        return "utf-8-sig" if self.codec == "utf-8" else self.codec[:6]


def decode(data: bytes) -> Decoded | None:
    """The text in `data`, or None if it is binary."""
    for mark, codec in _MARKS:
        if data.startswith(mark):
            try:
                text = data[len(mark) :].decode(codec)
            except UnicodeDecodeError:
                continue
            return None if "\0" in text else Decoded(text, codec, mark)
    if b"\0" in data:
        return None
    for codec in ("utf-8", "cp1252"):
        try:
            return Decoded(data.decode(codec), codec, b"")
        except UnicodeDecodeError:
            continue
    return Decoded(data.decode("latin-1"), "latin-1", b"")


def is_text(data: bytes) -> bool:
    return b"\0" not in data or decode(data) is not None
