"""How a regex stands to line feeds: whether it spells one out, and whether it could tell that they are there."""

import re
from collections.abc import Iterable
from typing import Any

from treehold._text.literals import parse

_FEED = r"\\?\n|\\n|\\x0[aA]|\\012|\\u000[aA]|\\U0000000[aA]|\\N\{(?i:LINE FEED|LF|NEW LINE|NL)\}"
_TOKEN = re.compile(
    rf"""(?P<feed>{_FEED}|\\R|\[(?:{_FEED})\])
    |(?P<comment>\(\?\#[^)]*\))
    |(?P<flags>\(\?[\w-]+[:)])
    |(?P<open>\((?:\?<?!|[?*])?)
    |(?P<optional>[?*]|\{{(?:0+(?:,\d*)?|,\d*|[^{{}}]*[eids][^{{}}]*)\}})
    |(?P<repeat>\+|\{{[\d,]+\}})
    |\[\^?\]?(?:\[:\^?[\w=]+:\]|\\.|[^\]\\])*\]|\\[NpP]\{{[^{{}}]*\}}|\\.|.""",
    re.S | re.X,
)
_CLASSES_WITH_FEED = ("CATEGORY_SPACE", "CATEGORY_NOT_DIGIT", "CATEGORY_NOT_WORD")
_LINE_ANCHORS = ("AT_BEGINNING", "AT_END", "AT_BOUNDARY")
_HARMLESS_FLAGS = re.IGNORECASE | re.UNICODE


def spells_line_feed(pattern: str) -> bool:
    """Whether it, or one of its alternatives, cannot match without one.

    It reads the source, because Python's parser turns `a|\\n` into a class and does not know `\\R`.
    """
    # For each open group: how it opened, and what held outside it.
    groups: list[tuple[str, bool, bool]] = []
    earlier = latest = is_verbose = is_repeated = False
    at = 0
    while token := _TOKEN.match(pattern, at):
        text, kind, at = token[0], token.lastgroup, token.end()
        if is_verbose and text == "#":
            at = pattern.find("\n", at) + 1 or len(pattern)
        elif kind in ("optional", "repeat"):
            latest, is_repeated = latest and (kind == "repeat" or is_repeated), True
        elif kind != "comment" and not (is_verbose and text.isspace()):
            earlier, latest, is_repeated = earlier or latest, kind == "feed", False
            if kind == "open" or (kind == "flags" and text[-1] == ":"):
                groups.append((text, earlier, is_verbose))
                earlier = False
            elif text == ")" and groups:
                inside, (opening, earlier, is_verbose) = earlier, groups.pop()
                latest = inside and opening[-1] != "!"
            if kind == "flags" and "x" in text:
                is_verbose = "x" in text.partition("-")[0]
    return earlier or latest


def keeps_to_a_line(pattern: str) -> bool:
    """Whether many lines at once surely give the same matches as each line alone, and none of them is empty."""
    parsed = None if re.search(r"\\[pP]|\[:", pattern) else parse(pattern)
    if parsed is None or parsed.state.flags & ~_HARMLESS_FLAGS:
        return False
    try:
        return bool(parsed.getwidth()[0]) and _all_keep(parsed)
    except RecursionError:
        return False


def _all_keep(items: Iterable[tuple[Any, Any]]) -> bool:
    return all(_keeps(str(operation), argument) for operation, argument in items)


def _keeps(operation: str, argument: Any) -> bool:
    if operation in ("LITERAL", "NOT_LITERAL"):
        return bool(argument == 10) is (operation == "NOT_LITERAL")
    if operation == "IN":
        is_negated = str(argument[0][0]) == "NEGATE"
        return any(_holds_feed(str(kind), member) for kind, member in argument) is is_negated
    if operation == "AT":
        return str(argument) in _LINE_ANCHORS
    if operation == "BRANCH":
        return all(map(_all_keep, argument[1]))
    if operation == "SUBPATTERN":
        return not (argument[1] | argument[2]) & ~_HARMLESS_FLAGS and _all_keep(argument[3])
    if operation.endswith("_REPEAT") or operation in ("ASSERT", "ASSERT_NOT"):
        return _all_keep(argument[-1])
    return operation == "ANY"


def _holds_feed(kind: str, member: Any) -> bool:
    if kind == "RANGE":
        return bool(member[0] <= 10 <= member[1])
    return member == 10 if kind == "LITERAL" else str(member) in _CLASSES_WITH_FEED
