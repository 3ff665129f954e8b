"""What any text that a pattern matches must hold. Where there is doubt it asks for less, never for more."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

_MAX_WAYS = 24
# These are the only other letters that match an ASCII one when case is ignored.
_LIKE_ASCII = {0x130: "i", 0x131: "i", 0x17F: "s", 0x212A: "k"}
_CLASS_OF_REGEX = re.compile(r"\\[pP]\{[^{}]*\}|\[:\^?[\w=]+:\](?=[^\]]*\])|(\\.)", re.S)
_FUZZY = re.compile(r"(?<!\\)(?:\\\\)*\{(?!\d*,?\d*\})[^{}]*[eids][^{}]*\}")

Clause = frozenset[str]
"""One of these is there."""


class RequiredLiterals(NamedTuple):
    clauses: list[Clause]
    """The most telling first."""
    folds: bool
    """Whether they hold only of text that has been folded."""


def fold(text: str) -> str:
    """With ASCII in lower case, and as long as it was."""
    if text.isascii():
        return text.lower()
    for letter, plain in _LIKE_ASCII.items():
        text = text.replace(chr(letter), plain)
    return text.encode("utf-8", "surrogatepass").lower().decode("utf-8", "surrogatepass")


def required_literals(pattern: str, *, is_regex: bool, ignore_case: bool) -> RequiredLiterals:
    reader = _Reader(ignore_case)
    if not is_regex:
        clauses = reader.clauses(("LITERAL", ord(character)) for character in pattern)
    elif (parsed := parse(pattern)) is None:
        clauses = []
    else:
        reader.folds |= bool(parsed.state.flags & re.IGNORECASE) or bool(re.search(r"\(\?[a-z]*i", pattern))
        clauses = reader.clauses(parsed)
    return RequiredLiterals(sorted(set(clauses), key=_worth, reverse=True), reader.folds)


def parse(pattern: str) -> Any:
    """By Python's own parser, unless the pattern has something that `regex` reads otherwise."""
    plain = _CLASS_OF_REGEX.sub(lambda match: match[1] or r"\w", pattern)
    if _FUZZY.search(plain) or re.search(r"\(\?[a-z]*x|\[:", pattern.replace("[[:", "")):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            return re._parser.parse(plain)  # type: ignore[attr-defined]
    except (re.error, Warning, AttributeError, RecursionError, OverflowError, ValueError):
        return None


def _worth(clause: Clause) -> tuple[int, int, list[str]]:
    return min(12, *map(len, clause)), -len(clause), sorted(clause)


class _Reader:
    def __init__(self, folds: bool) -> None:
        self.folds = folds

    def clauses(self, items: Iterable[tuple[Any, Any]]) -> list[Clause]:
        ways, clauses = self._sequence(items)
        return clauses if ways is None else [frozenset(ways)] * ("" not in ways)

    def _sequence(self, items: Iterable[tuple[Any, Any]]) -> tuple[set[str] | None, list[Clause]]:
        """Every text that it matches, if they are few; else what they all hold."""
        run, clauses, is_exact = {""}, [], True
        for operation, argument in items:
            ways, inner = self._item(str(operation), argument)
            if ways is not None and len(run) * len(ways) <= _MAX_WAYS:
                run = {start + rest for start in run for rest in ways}
            else:
                clauses += [frozenset(run), *inner]
                run, is_exact = ways or {""}, False
        return (
            (run, []) if is_exact else (None, [each for each in (*clauses, frozenset(run)) if "" not in each])
        )

    def _item(self, operation: str, argument: Any) -> tuple[set[str] | None, list[Clause]]:
        if operation == "LITERAL":
            return self._letters([argument]), []
        if operation == "IN" and all(str(kind) == "LITERAL" for kind, _ in argument):
            return self._letters([code for _, code in argument]), []
        if operation == "AT":
            return {""}, []
        if operation in ("SUBPATTERN", "ATOMIC_GROUP"):
            return self._sequence(argument[3] if operation == "SUBPATTERN" else argument)
        if operation == "BRANCH":
            return self._branch(argument[1])
        if operation.endswith("_REPEAT"):
            least, most, body = argument
            if least:
                return None, self.clauses(body)
            ways, _ = self._sequence(body)
            return (ways | {""} if ways is not None and most == 1 else None), []
        return None, []

    def _branch(self, branches: list[Any]) -> tuple[set[str] | None, list[Clause]]:
        read = [self._sequence(each) for each in branches]
        best = [ways or max(clauses, key=_worth, default=frozenset({""})) for ways, clauses in read]
        together = set[str]().union(*best)
        if all(ways is not None for ways, _ in read) and len(together) <= _MAX_WAYS:
            return together, []
        return None, [frozenset(together)] * ("" not in together)

    def _letters(self, codes: list[int]) -> set[str] | None:
        """Line endings differ from file to file, and only ASCII is folded."""
        letters = set(map(chr, codes))
        for letter in letters:
            is_cased = not letter.isascii() and unicodedata.category(letter) != "Lo"
            if letter in "\r\n\0" or (self.folds and is_cased) or len(letters) > _MAX_WAYS:
                return None
        return set(map(str.lower, letters)) if self.folds else letters
