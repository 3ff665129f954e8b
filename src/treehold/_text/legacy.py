"""Guessing the encoding of text that is not Unicode.

A wrong guess shows wrong letters but loses nothing: a codec is only chosen if it gives the same bytes
back. A right guess matters for the multi-byte ones, whose second bytes can look like ASCII.
"""

import codecs
import re

_DECLARED = re.compile(rb"(?:coding|charset)[ \t]*[:=][ \t]*[\"']?([A-Za-z][-\w.]{1,30})")
_DECLARABLE = re.compile(
    r"cp(8|9|12)\d+|iso8859-\d+|koi8-\w|shift_jis|euc_\w\w|gb\w+|big5\w*|mac-\w+|tis-620"
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_KANA = re.compile("[\u3041-\u30ff]")
_COMMON_HANGUL = re.compile("[이다는을를의에가하고한지서로기사자리어니수도시정대요은세안글]")
_HALF_WIDTH_WORD = re.compile("[\uff61-\uff9f]{2,}")
_IN_A_LATIN_WORD = re.compile(r"[A-Za-z][^\x00-\x7f](?![^\x00-\x7f])|(?<![^\x00-\x7f])[^\x00-\x7f][A-Za-z]")
_NOT_ASCII_BYTES = {
    "cp932": re.compile("[\x81-\x9f\xe0-\xfc].|[\x80-\xff]", re.S),
    "cp950": re.compile("[\x81-\xfe].", re.S),
}
_PRIVATE = 0xF0000
AS_IT_WAS = "treehold-as-it-was"
_SAMPLE = 1 << 16
# For each codec: the first bytes of its everyday characters, and a sign of its language if it needs one.
_MULTI_BYTE = (
    ("euc_jp", range(0xA1, 0xD0), _KANA),
    ("cp949", range(0xA1, 0xC9), _COMMON_HANGUL),
    ("cp932", range(0x81, 0x99), None),
    ("gbk", range(0xA1, 0xD8), None),
    ("gb18030", range(0xA1, 0xD8), None),
    ("cp950", range(0xA1, 0xC7), None),
)


def decode_legacy(data: bytes) -> tuple[str, str, str]:
    """The codec, the text, and the text in a form that `AS_IT_WAS` encodes to the same bytes."""
    declared = _declared(data)
    if declared is not None and (texts := _decoded(data, declared)):
        return declared, *texts
    for codec, everyday, sign in _MULTI_BYTE:
        if (texts := _decoded(data, codec)) and _is_plausible(texts[0], codec, everyday, sign):
            return codec, *texts
    if (texts := _decoded(data, "cp932")) and _is_sparse_japanese(texts[0]):
        return "cp932", *texts
    codec = "cp1252" if _decoded(data, "cp1252") else "latin-1"
    return codec, (text := data.decode(codec)), text


def _declared(data: bytes) -> str | None:
    match = _DECLARED.search(data, 0, 1024)
    try:
        name = codecs.lookup(match[1].decode()).name if match else ""
    except LookupError:
        return None
    return name if _DECLARABLE.fullmatch(name) else None


def _decoded(data: bytes, codec: str) -> tuple[str, str] | None:
    try:
        exact = text = data.decode(codec)
        if text.encode(codec) != data and codec in _NOT_ASCII_BYTES:
            exact = _NOT_ASCII_BYTES[codec].sub(
                lambda match: _exactly(match[0], codec), data.decode("latin-1")
            )
        return (text, exact) if len(exact) == len(text) and exact.encode(codec, AS_IT_WAS) == data else None
    except UnicodeError:
        return None


def _exactly(as_latin1: str, codec: str) -> str:
    """Some characters have two codes. The one that Python would not write is kept as a private character."""
    raw = as_latin1.encode("latin-1")
    letter = raw.decode(codec)
    return letter if letter.encode(codec) == raw else chr(_PRIVATE + int.from_bytes(raw))


def _as_it_was(error: UnicodeError) -> tuple[bytes, int]:
    if (
        not isinstance(error, UnicodeEncodeError)
        or not 0 <= (code := ord(error.object[error.start]) - _PRIVATE) < 1 << 16
    ):
        raise error
    return code.to_bytes(2), error.start + 1


codecs.register_error(AS_IT_WAS, _as_it_was)


def _is_sparse_japanese(text: str) -> bool:
    """Half-width kana among kanji, or a lone kanji. Curly quotes decode as kanji too, but within Latin words."""
    start = next(_NOT_ASCII.finditer(text)).start()
    sample = text[max(start - 1, 0) : start + _SAMPLE]
    letters = "".join(_NOT_ASCII.findall(sample))
    wide = sum(len(pair := letter.encode("cp932")) == 2 and pair[0] < 0x99 for letter in letters)
    narrow = sum(map(len, _HALF_WIDTH_WORD.findall(sample)))
    in_latin_words = len(_IN_A_LATIN_WORD.findall(sample))
    return wide > 2 * in_latin_words and wide + narrow >= 0.7 * len(letters)


def _is_plausible(text: str, codec: str, everyday: range, sign: re.Pattern[str] | None) -> bool:
    """Accented Latin text decodes too, but as lone and rare characters."""
    start = next(_NOT_ASCII.finditer(text)).start()
    runs = _NOT_ASCII.findall(text, start, start + _SAMPLE)
    letters = "".join(runs)
    pairs = [letter.encode(codec) for letter in letters]
    # GBK gives a meaning to nearly any pair, but everyday ones have a high second byte.
    lowest = 0xA1 if codec.startswith("gb") else 0
    common = sum(len(pair) == 2 and pair[0] in everyday and pair[1] >= lowest for pair in pairs)
    in_words = sum(len(run) for run in runs if len(run) > 1)
    has_sign = sign is None or len(sign.findall(letters)) >= 0.2 * len(letters)
    return has_sign and common >= 0.85 * len(letters) and in_words >= 0.6 * len(letters)
