"""Telling text from binary, and decoding it so that encoding it again gives the same bytes.

`decode` is the only decoder of files' text. It takes the first of these that applies:

1. The encoding that the caller gives.
2. A byte order mark.
3. The file's own declaration, unless the bytes contradict it.
4. UTF-8.
5. chardet's guess.

Unless the caller gives the encoding, a line of ASCII bytes in a file without NUL reads as ASCII. In
other lines, a multi-byte encoding may take an ASCII byte as part of a character: Big5 reads cp1252's
`°C` as one. The reverse does not happen: each ASCII character of the text is that byte in the file,
except for `~`, which has a second code in EUC-JP. The search prefilter depends on both facts.
"""

import codecs
import functools
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from treehold._errors import EncodingError, InvalidArgumentError
from treehold._text.declared_encoding import declared_encoding

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = {
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-8": codecs.BOM_UTF8,
}
_WIDE_CODECS = tuple(codec for codec in _MARKS if codec != "utf-8")
WIDE_BYTE_ORDER_MARKS = tuple(_MARKS[codec] for codec in _WIDE_CODECS)
"""The marks of UTF-16 and UTF-32, whose text holds NUL bytes."""

_MARKED_ENCODINGS = {
    "utf-8-sig": ("utf-8",),
    "utf-16": ("utf-16-le", "utf-16-be"),
    "utf-32": ("utf-32-le", "utf-32-be"),
}
"""The encodings that write a mark, with the codecs that may follow it. The first is the default."""

_STRING_TRANSFORMS = ("idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape")
"""Python counts these as text encodings, but no file is saved in them."""

_GUESSABLE = (
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r", "koi8-u", "cp866"),
    *("cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"),
)
"""What chardet may answer. All keep ASCII text as it is. Rarer encodings would win on short samples by chance."""

_SAMPLE_SIZE = 1 << 16
_SAMPLE_HEAD = 128
_FIRST_PLACEHOLDER = 0xD800
_MAX_PLACEHOLDERS = 0x400
_MAX_CHARACTER_SIZE = 4
_STRAY = re.compile("[\udc80-\udcff]")
_STRAYS_SHOWN = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}
"""A stray byte is one that its encoding gives no meaning. It is shown as it would be in cp1252."""


class Decoded(NamedTuple):
    """The text of a file, with all that is needed to get its bytes back."""

    text: str
    """What a reader is shown."""
    codec: str
    """The codec of the bytes that follow the mark."""
    mark: bytes
    """The byte order mark, which is not part of `text`."""
    exact: str
    """`text`, with a lone surrogate in place of each character that would not encode to its own bytes."""
    is_guessed: bool = False
    """Whether the file leaves its encoding open to question, so that `codec` may be wrong."""
    placeholders: Mapping[str, bytes] = MappingProxyType({})
    """The bytes of each surrogate in `exact` that stands for more than one stray byte."""

    @property
    def is_legacy(self) -> bool:
        """Whether the encoding is not one of Unicode's."""
        return not self.codec.startswith("utf-")

    @property
    def encoding(self) -> str:
        """The name under which Python reads the whole file, with its mark."""
        if not self.mark:
            return self.codec
        return next(name for name, members in _MARKED_ENCODINGS.items() if self.codec in members)

    @property
    def has_stray_bytes(self) -> bool:
        """Whether the file has bytes that are not valid in its encoding."""
        return self.exact is not self.text and _STRAY.search(self.exact) is not None

    def encode(self, exact: str) -> bytes:
        """Return the bytes of a file that holds `exact`, or an edited copy of it."""
        if not self.placeholders:
            return self.mark + exact.encode(self.codec, "surrogateescape")
        pieces = re.split("([\ud800-\udbff])", exact)
        return self.mark + b"".join(
            self.placeholders.get(piece) or piece.encode(self.codec, "surrogateescape") for piece in pieces
        )


def decode(data: bytes, encoding: str | None = None) -> Decoded | None:
    """Return the text in a file's bytes, or None if the file is binary.

    With an `encoding` the file is never binary, and a byte order mark that matches it is kept.

    Raises:
        InvalidArgumentError: `encoding` is not a text encoding.
        EncodingError: The bytes do not fit `encoding`, and could not be written back as they are.
    """
    if encoding is not None:
        return _decode_given(data, encoding)
    if data.startswith(WIDE_BYTE_ORDER_MARKS):
        wide = _decode_wide(data)
        if wide is not None:
            return None if "\0" in wide.text else wide
    if b"\0" in data:
        return None
    if data.startswith(codecs.BOM_UTF8):
        return _decode_exactly(data, "utf-8", codecs.BOM_UTF8)

    declared = _declared_codec(data)
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return _decode_not_utf8(data, declared)
    if declared is None or declared == "utf-8":
        return Decoded(text, "utf-8", b"", text)
    if text.isascii():
        return Decoded(text, declared, b"", text)
    # Files are often converted to UTF-8 with their old declaration left in, and other text is
    # seldom valid UTF-8 by chance.
    return Decoded(text, "utf-8", b"", text, is_guessed=True)


def encode_new(text: str, encoding: str | None = None) -> bytes:
    """Return the bytes of a new file: in `encoding`, else in the one that the text declares, else in UTF-8.

    Raises:
        InvalidArgumentError: `encoding` is not a text encoding.
        EncodingError: The encoding cannot hold the text.
    """
    name = (codec_declared_in(text) or "utf-8") if encoding is None else _codec_name(encoding)
    if name not in _MARKED_ENCODINGS:
        return encode_strictly(text, name, name)
    codec = _MARKED_ENCODINGS[name][0]
    return _MARKS[codec] + encode_strictly(text.removeprefix("\ufeff"), codec, name)


def codec_declared_in(text: str) -> str | None:
    """Return the codec that a text declares, if it is one that a file may choose for itself."""
    return _declared_codec(text[:_SAMPLE_SIZE].encode("utf-8", "replace"))


def is_encoded_in(data: bytes, encoding: str) -> bool:
    """Return whether bytes are valid in an encoding, with the mark that it writes, and no mark of another."""
    name = _codec_name(encoding)
    marked_codec = next((codec for codec, mark in _MARKS.items() if data.startswith(mark)), None)
    if name in _MARKED_ENCODINGS:
        has_right_mark = marked_codec in _MARKED_ENCODINGS[name]
    else:
        has_right_mark = marked_codec in (None, name)
    return has_right_mark and _is_valid(data, name)


def encode_strictly(text: str, codec: str, shown_name: str) -> bytes:
    """Encode text, or raise `EncodingError` about `shown_name` if it would not read back the same."""
    try:
        data = text.encode(codec)
    except UnicodeEncodeError as error:
        raise unencodable_error(shown_name, text[error.start]) from None
    if codec not in _MARKS:
        # Some legacy codecs write the nearest character that they have.
        read_back = data.decode(codec, "replace")
        if read_back != text:
            changed = (given for given, read in zip(text, read_back, strict=False) if given != read)
            raise unencodable_error(shown_name, next(changed, text[-1]))
    return data


def unencodable_error(encoding: str, character: str) -> EncodingError:
    """Return the error for a character that a file's encoding lacks."""
    return EncodingError(
        f"its encoding, {encoding}, cannot hold {character!a} (U+{ord(character):04X}).",
        path="",
        hint="Leave that character out, or write the whole file as bytes in another encoding.",
    )


def check_encoding(encoding: object) -> None:
    """Check that a value is None or the name of a text encoding."""
    if encoding is not None:
        _codec_name(encoding)


def is_text(data: bytes) -> bool:
    """Return whether `decode` would find text in these bytes."""
    return b"\0" not in data or decode(data) is not None


def starts_like_text(start: bytes) -> bool:
    """Return whether a file that begins with these bytes can be text, so that the rest is worth reading."""
    return b"\0" not in start or start.startswith(WIDE_BYTE_ORDER_MARKS)


# Choosing the codec


def _codec_name(encoding: object) -> str:
    """Return Python's own name for an encoding that a caller gave, or raise `InvalidArgumentError`."""
    name = _look_up(encoding) if isinstance(encoding, str) else None
    if name is None:
        raise InvalidArgumentError(
            f"encoding must be the name of a text encoding, such as 'utf-8' or 'cp1252', not {encoding!r}."
        )
    return name


def _look_up(encoding: str) -> str | None:
    """Return Python's own name for a text encoding, or None if there is no such encoding."""
    try:
        name = codecs.lookup(encoding).name
        "".encode(name)  # This refuses codecs such as base64 and rot13.
    except (LookupError, ValueError):
        return None
    return None if name in _STRING_TRANSFORMS else name


def _declared_codec(data: bytes) -> str | None:
    """Return the codec that a file declares, if it is one that a file may choose for itself."""
    name = declared_encoding(data)
    return None if name is None else _ascii_compatible_codec(name)


@functools.lru_cache(maxsize=128)
def _ascii_compatible_codec(encoding: str) -> str | None:
    """Return Python's own name for an encoding, or None unless it reads and writes ASCII text as ASCII."""
    codec = _look_up(encoding)
    if codec is None:
        return None
    probe = bytes(range(128)) + b"\x1b$B0!"  # The escape sequence means something in ISO-2022.
    try:
        is_compatible = probe.decode(codec) == probe.decode() and probe.decode().encode(codec) == probe
    except UnicodeError:
        return None
    return codec if is_compatible else None


def _decode_given(data: bytes, encoding: str) -> Decoded:
    name = _codec_name(encoding)
    candidates = _MARKED_ENCODINGS.get(name, (name,))
    codec = candidates[0]
    mark = b""
    for candidate in candidates:
        if candidate in _MARKS and data.startswith(_MARKS[candidate]):
            codec = candidate
            mark = _MARKS[candidate]
    decoded = _decode_exactly(data, codec, mark)
    if decoded is None:
        raise EncodingError(
            f"its bytes do not fit the encoding {name}.",
            path="",
            hint="Give another encoding or none, or work on it as bytes.",
        )
    return decoded


def _decode_wide(data: bytes) -> Decoded | None:
    """Decode UTF-16 or UTF-32 by its mark. Return None if the bytes after the mark do not fit."""
    for codec in _WIDE_CODECS:
        if data.startswith(_MARKS[codec]):
            decoded = _decode_exactly(data, codec, _MARKS[codec])
            if decoded is not None:
                return decoded
    return None


def _decode_not_utf8(data: bytes, declared: str | None) -> Decoded:
    """Decode a file that has no mark and no NUL, and is not valid UTF-8."""
    if declared is not None and _is_valid(data, declared):
        decoded = _decode_exactly(data, declared)
        if decoded is not None:
            return decoded
    codec = "utf-8" if _is_damaged_utf8(data) else _guess_codec(data)
    decoded = _decode_exactly(data, codec) or as_latin1(data)
    return decoded._replace(is_guessed=True)


def _is_valid(data: bytes, codec: str) -> bool:
    try:
        data.decode(codec)
    except UnicodeError:
        return False
    return True


def _is_damaged_utf8(data: bytes) -> bool:
    """Return whether there are two well-formed non-ASCII characters for each stray byte.

    chardet rules out UTF-8 at the first stray byte, which would garble all the rest of such a file.
    """
    well_formed = data.decode("utf-8", "ignore")
    stray_count = len(data) - len(well_formed.encode())
    non_ascii_count = len(well_formed) - len(well_formed.encode("ascii", "ignore"))
    return non_ascii_count >= 2 * stray_count


def _guess_codec(data: bytes) -> str:
    import chardet

    # chardet scores only the start of its input, and source code can be ASCII for pages on end.
    non_ascii_lines = [line for line in data.splitlines(keepends=True) if not line.isascii()]
    sample = b"".join([*non_ascii_lines, data[:_SAMPLE_HEAD]])
    result = chardet.detect(sample, include_encodings=_GUESSABLE, compat_names=False)
    return result["encoding"] or "cp1252"  # chardet has no answer for what it takes to be binary.


# Keeping the bytes


def as_latin1(data: bytes) -> Decoded:
    """Return any bytes as text, with one character for each byte."""
    text = data.decode("latin-1")
    return Decoded(text, "latin-1", b"", text)


def _decode_exactly(data: bytes, codec: str, mark: bytes = b"") -> Decoded | None:
    """Decode what follows `mark`. Return None if the result could not be encoded to `data` again."""
    body = data[len(mark) :]
    try:
        if codec in _MARKS and (codec != "utf-8" or _is_valid(body, codec)):
            text = body.decode(codec)
            return Decoded(text, codec, mark, text)
        exact = body.decode(codec, "surrogateescape")
        text = exact.translate(_STRAYS_SHOWN) if _STRAY.search(exact) else exact
        if _encode_or_none(exact, codec) == body:
            return Decoded(text, codec, mark, exact)
        exact, placeholders = _with_placeholders(body, codec)
        decoded = Decoded(text, codec, mark, exact, placeholders=placeholders)
        return decoded if len(exact) == len(text) and decoded.encode(exact) == data else None
    except UnicodeError:
        return None


def _encode_or_none(exact: str, codec: str) -> bytes | None:
    try:
        return exact.encode(codec, "surrogateescape")
    except UnicodeError:
        return None


def _with_placeholders(data: bytes, codec: str) -> tuple[str, dict[str, bytes]]:
    """Decode bytes in which some characters have a second code, one that Python would not write.

    cp932 has hundreds of these. Each becomes a lone surrogate, which no new text can hold. Returns
    the text and the bytes of each surrogate. The caller must check that they give `data` back.
    """
    placeholder_for: dict[bytes, str] = {}
    pieces = []
    for line in data.splitlines(keepends=True):
        text = line.decode(codec, "surrogateescape")
        if _encode_or_none(text, codec) == line:
            pieces.append(text)
            continue
        position = 0
        for character in text:
            code = _code_at(line, position, character, codec)
            position += len(code)
            if code == _encode_or_none(character, codec) or len(placeholder_for) == _MAX_PLACEHOLDERS:
                pieces.append(character)
            else:
                unused = chr(_FIRST_PLACEHOLDER + len(placeholder_for))
                pieces.append(placeholder_for.setdefault(code, unused))
    return "".join(pieces), {placeholder: code for code, placeholder in placeholder_for.items()}


def _code_at(line: bytes, position: int, character: str, codec: str) -> bytes:
    """Return the bytes at a position that decode to a character, or no bytes if none do."""
    for size in range(1, _MAX_CHARACTER_SIZE + 1):
        code = line[position : position + size]
        if code.decode(codec, "surrogateescape") == character:
            return code
    return b""
