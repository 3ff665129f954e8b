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


def legacy_codec(data: bytes) -> str:
    declared = _declared(data)
    if declared is not None and _round_trip(data, declared) is not None:
        return declared
    for codec, everyday, sign in _MULTI_BYTE:
        text = _round_trip(data, codec)
        if text is not None and _is_plausible(text, codec, everyday, sign):
            return codec
    return "latin-1" if _round_trip(data, "cp1252") is None else "cp1252"


def _declared(data: bytes) -> str | None:
    match = _DECLARED.search(data, 0, 1024)
    try:
        name = codecs.lookup(match[1].decode()).name if match else ""
    except LookupError:
        return None
    return name if _DECLARABLE.fullmatch(name) else None


def _round_trip(data: bytes, codec: str) -> str | None:
    try:
        text = data.decode(codec)
        return text if text.encode(codec) == data else None
    except UnicodeError:
        return None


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
