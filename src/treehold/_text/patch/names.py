"""Reading the paths in the headers of a diff: their quotes, their dates and their prefixes."""

import os
import re

_MAX_SEARCHED_NAME = 20_000
"""Searching a name takes quadratic time, so a longer one is taken as it is."""
_QUOTED_NAME = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)", re.S)
_ESCAPED_BYTES = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))
_TRAILING_DATE = re.compile(
    r"\s+((\d\d)?\d\d-\d\d-\d\d( \d\d:\d\d:\d\d[.\d]*)?( [-+]\d\d:?\d\d)?\s*)?$",
)
_DATE_AFTER_TAB = re.compile(r"\t.*\d\d:\d\d:\d\d")
_EPOCH = re.compile(r"\t(1970-01-01|1969-12-31) (\d\d):(\d\d):00(?:\.0+)?(?: ([-+])(\d\d):?(\d\d))?\s*$")
_REPEATED_SLASHES = re.compile("//+")

Names = tuple[str | None, str | None]
"""A file's old and new paths. None means that it does not exist on that side, or is not known."""


def parse_name(text: str, *, may_be_dated: bool = False) -> str | None:
    """Return the path that a header gives, without its quotes or its date. Return None for /dev/null."""
    quoted = _QUOTED_NAME.match(text)
    if quoted:
        return os.fsdecode(_ESCAPE.sub(_unescape, quoted[1].encode("utf-8", "surrogatepass")))
    date = _TRAILING_DATE.search(text) if may_be_dated and len(text) < _MAX_SEARCHED_NAME else None
    # A date shows where the name ends, so such a name can hold a tab.
    if date and date[1] and not text.endswith("\t"):
        name = text[: date.start()] if "\t" not in date[0] else text[: text.rindex("\t")]
    elif "\t" in text:
        name = text.partition("\t")[0]
    else:
        name = text[: date.start()] if date else text
    return None if name == "/dev/null" else _REPEATED_SLASHES.sub("/", name)


def is_dated(line: str) -> bool:
    """Return whether a `---` or `+++` line gives a time after its name."""
    return _DATE_AFTER_TAB.search(line[-100:]) is not None


def is_dated_at_epoch(line: str) -> bool:
    """Return whether a `---` or `+++` line gives the start of 1970, by which `diff -N` means a missing file."""
    date = _EPOCH.search(line)
    if date is None:
        return False
    day, hours, minutes, sign, zone_hours, zone_minutes = date.groups()
    if sign is None:
        return True
    local = int(hours) * 60 + int(minutes) - (24 * 60 if day == "1969-12-31" else 0)
    return local == int(sign + "1") * (int(zone_hours) * 60 + int(zone_minutes))


def _unescape(match: re.Match[bytes]) -> bytes:
    """Return the byte that a C escape stands for: three octal digits, or one character."""
    escaped = match[1]
    if len(escaped) > 1:
        return bytes([int(escaped, 8)])
    return bytes([_ESCAPED_BYTES.get(escaped[0], escaped[0])])


def diff_line_names(line: str) -> Names:
    """Return the paths in a `diff --git` line, with their prefixes.

    Paths can hold spaces, so the line can be split only if one is quoted or both are the same but for a prefix.
    Otherwise they are None, and other headers give them.
    """
    names = line.removeprefix("diff --git ")
    quoted = _QUOTED_NAME.match(names)
    if quoted:
        return parse_name(names), parse_name(names[quoted.end() :].lstrip())
    old, separator, new = names.partition(' "')
    if separator and _QUOTED_NAME.fullmatch('"' + new):
        return old, parse_name('"' + new)
    for blank in re.finditer("[ \t]", names[:_MAX_SEARCHED_NAME]):
        old = names[: blank.start()]
        new = names[blank.end() :]
        if old == new or (split_prefix(old)[1] and split_prefix(old)[1] == split_prefix(new)[1]):
            return _REPEATED_SLASHES.sub("/", old), _REPEATED_SLASHES.sub("/", new)
    return None, None


def split_prefix(path: str) -> tuple[str, str]:
    """Return a path's first directory with its slash, and the rest. Both are empty if it has no such directory."""
    first, _, rest = path.partition("/")
    return (first + "/", rest) if first and rest else ("", "")


def differing_prefixes(old: str | None, new: str | None) -> tuple[str, str] | None:
    """Return the first directories of two paths, if both have one and they differ."""
    old_prefix, _ = split_prefix(old or "")
    new_prefix, _ = split_prefix(new or "")
    return (old_prefix, new_prefix) if old_prefix and new_prefix and old_prefix != new_prefix else None


def without_prefixes(names: Names, prefixes: tuple[str, str] = ("a/", "b/")) -> Names:
    """Remove the prefixes, unless a path that is given lacks its own."""
    old, new = names
    old_prefix, new_prefix = prefixes
    if (old and not old.startswith(old_prefix)) or (new and not new.startswith(new_prefix)):
        return names
    return (
        None if old is None else old.removeprefix(old_prefix),
        None if new is None else new.removeprefix(new_prefix),
    )
