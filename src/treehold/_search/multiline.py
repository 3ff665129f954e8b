"""Two questions about a regex and line feeds: whether it requires one, and whether it is blind to them."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from treehold._text.required_literals import parse

_FEED = r"\\?\n|\\n|\\x0[aA]|\\012|\\u000[aA]|\\U0000000[aA]|\\N\{(?i:LINE FEED|LF|NEW LINE|NL)\}"
"""The ways to write a line feed in a regex."""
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
"""One token of a regex. The last alternative takes a character class, an escape or any other character."""
_UNPARSED_SYNTAX = re.compile(r"\\[pP]|\[:")
"""Unicode properties and POSIX classes, which the `regex` package knows and Python's parser does not."""
_LINE_FEED = ord("\n")
_CATEGORIES_WITH_LINE_FEED = ("CATEGORY_SPACE", "CATEGORY_NOT_DIGIT", "CATEGORY_NOT_WORD")
_LINE_ANCHORS = ("AT_BEGINNING", "AT_END", "AT_BOUNDARY")
_HARMLESS_FLAGS = re.IGNORECASE | re.UNICODE


class _OpenGroup(NamedTuple):
    """A group whose closing parenthesis is still to come, with the state to go back to after it."""

    opening: str
    earlier_requires: bool
    is_verbose: bool


def requires_line_feed(pattern: str) -> bool:
    r"""Return whether a regex, or one of its alternatives, cannot match without a line feed.

    It reads the regex's source, because Python's parser turns `a|\n` into a class and does not know `\R`.
    """
    groups: list[_OpenGroup] = []
    # The last item is kept apart from the earlier ones of its group, because a quantifier may make it optional.
    earlier_requires = False
    last_requires = False
    last_has_quantifier = False
    is_verbose = False
    position = 0
    while token := _TOKEN.match(pattern, position):
        text = token[0]
        kind = token.lastgroup
        position = token.end()
        if is_verbose and text == "#":
            comment_end = pattern.find("\n", position)
            position = len(pattern) if comment_end < 0 else comment_end + 1
            continue
        if kind in ("optional", "repeat"):
            # After another quantifier, `?` only makes that one lazy.
            if kind == "optional" and not last_has_quantifier:
                last_requires = False
            last_has_quantifier = True
            continue
        if kind == "comment" or (is_verbose and text.isspace()):
            continue
        earlier_requires = earlier_requires or last_requires
        last_requires = kind == "feed"
        last_has_quantifier = False
        if kind == "open" or (kind == "flags" and text.endswith(":")):
            groups.append(_OpenGroup(text, earlier_requires, is_verbose))
            earlier_requires = False
        elif text == ")" and groups:
            group = groups.pop()
            is_negative_lookaround = group.opening.endswith("!")
            last_requires = earlier_requires and not is_negative_lookaround
            earlier_requires = group.earlier_requires
            is_verbose = group.is_verbose
        if kind == "flags" and "x" in text:
            turned_on, _, _ = text.partition("-")
            is_verbose = "x" in turned_on
    return earlier_requires or last_requires


def stays_within_lines(pattern: str) -> bool:
    """Return whether a regex surely finds the same in many lines at once as in each alone, and nothing empty."""
    if _UNPARSED_SYNTAX.search(pattern):
        return False
    parsed = parse(pattern)
    if parsed is None or parsed.state.flags & ~_HARMLESS_FLAGS:
        return False
    try:
        min_width, _ = parsed.getwidth()
        return min_width > 0 and _all_stay(parsed)
    except RecursionError:
        return False


def _all_stay(nodes: Iterable[tuple[Any, Any]]) -> bool:
    return all(_stays(str(operation), argument) for operation, argument in nodes)


def _stays(operation: str, argument: Any) -> bool:
    """Return whether a node from Python's regex parser can neither match a line feed nor tell one from the end."""
    if operation == "LITERAL":
        return bool(argument != _LINE_FEED)
    if operation == "NOT_LITERAL":
        return bool(argument == _LINE_FEED)
    if operation == "IN":
        is_negated = str(argument[0][0]) == "NEGATE"
        lists_line_feed = any(_includes_line_feed(str(kind), member) for kind, member in argument)
        return lists_line_feed if is_negated else not lists_line_feed
    if operation == "AT":
        return str(argument) in _LINE_ANCHORS
    if operation == "BRANCH":
        _, alternatives = argument
        return all(map(_all_stay, alternatives))
    if operation == "SUBPATTERN":
        _, flags_on, flags_off, body = argument
        return not (flags_on | flags_off) & ~_HARMLESS_FLAGS and _all_stay(body)
    if operation.endswith("_REPEAT") or operation in ("ASSERT", "ASSERT_NOT"):
        return _all_stay(argument[-1])
    return operation == "ANY"


def _includes_line_feed(kind: str, member: Any) -> bool:
    """Return whether one member of a character class includes the line feed."""
    if kind == "RANGE":
        low, high = member
        return bool(low <= _LINE_FEED <= high)
    if kind == "LITERAL":
        return bool(member == _LINE_FEED)
    return str(member) in _CATEGORIES_WITH_LINE_FEED
