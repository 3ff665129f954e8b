"""Finding the literal text that every match of a pattern must hold, so that a search can rule files out.

Where the analysis is unsure it requires less, never more, so it cannot rule out a file that matches.
"""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

_MAX_ALTERNATIVES = 24
_LONG_ENOUGH = 12
"""A literal that is longer than this is hardly any more selective."""
_FOLDS_TO_ASCII = {0x130: "i", 0x131: "i", 0x17F: "s", 0x212A: "k"}
"""The only other letters that match an ASCII one when case is ignored."""
_CLASS_OR_ESCAPE = re.compile(r"\\[pP]\{[^{}]*\}|\[:\^?[\w=]+:\](?=[^\]]*\])|(\\.)", re.S)
"""A character class that only the `regex` package knows or, in group 1, any other escape."""
_FUZZY_REPEAT = re.compile(r"(?<!\\)(?:\\\\)*\{(?!\d*,?\d*\})[^{}]*[eids][^{}]*\}")

Clause = frozenset[str]
"""Literals of which every match holds at least one."""


class RequiredLiterals(NamedTuple):
    """What a text must hold for a pattern to match in it."""

    clauses: list[Clause]
    """All of these must be met. The most selective comes first."""
    is_case_folded: bool
    """Whether the clauses apply to the text only after `fold`."""


def fold(text: str) -> str:
    """Return a text of the same length, with ASCII letters and those that match them in lower case."""
    if text.isascii():
        return text.lower()
    for code, letter in _FOLDS_TO_ASCII.items():
        text = text.replace(chr(code), letter)
    # `bytes.lower` leaves all but ASCII alone.
    return text.encode("utf-8", "surrogatepass").lower().decode("utf-8", "surrogatepass")


def required_literals(pattern: str, *, is_regex: bool, ignore_case: bool) -> RequiredLiterals:
    """Return what a text must hold for a pattern to match in it. There may be no clauses at all."""
    if is_regex:
        items = parse(pattern)
        if items is None:
            return RequiredLiterals([], is_case_folded=ignore_case)
        has_flag = bool(items.state.flags & re.IGNORECASE) or bool(re.search(r"\(\?[a-z]*i", pattern))
        folds = ignore_case or has_flag
    else:
        items = (("LITERAL", ord(character)) for character in pattern)
        folds = ignore_case
    clauses = _Analyzer(folds=folds).clauses(items)
    return RequiredLiterals(sorted(set(clauses), key=_selectivity, reverse=True), folds)


def parse(pattern: str) -> Any:
    """Parse a pattern with Python's own parser. Return None if the `regex` package may read it otherwise."""
    plain = _CLASS_OR_ESCAPE.sub(lambda match: match[1] or r"\w", pattern)
    if _FUZZY_REPEAT.search(plain) or re.search(r"\(\?[a-z]*x|\[:", pattern.replace("[[:", "")):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            return re._parser.parse(plain)  # type: ignore[attr-defined]
    except (re.error, Warning, AttributeError, RecursionError, OverflowError, ValueError):
        return None


def _selectivity(clause: Clause) -> tuple[int, int, list[str]]:
    """Return a sort key that is higher for longer literals, and then for fewer of them."""
    return min(_LONG_ENOUGH, *map(len, clause)), -len(clause), sorted(clause)


def _as_clauses(*alternatives: Iterable[str]) -> list[Clause]:
    """Return a clause for each set of literals, but for those that any text meets by the empty string."""
    return [clause for clause in map(frozenset, alternatives) if "" not in clause]


class _Analysis(NamedTuple):
    """What is known about a part of a pattern."""

    texts: set[str] | None
    """Every text that it matches, if they are few."""
    clauses: list[Clause]
    """Otherwise, what they all hold."""


class _Analyzer:
    """A walk over the `(operation, argument)` items of Python's parse tree."""

    def __init__(self, *, folds: bool) -> None:
        self._folds = folds

    def clauses(self, items: Iterable[tuple[Any, Any]]) -> list[Clause]:
        """Return the clauses that every match of a sequence of items meets."""
        texts, clauses = self._sequence(items)
        return clauses if texts is None else _as_clauses(texts)

    def _sequence(self, items: Iterable[tuple[Any, Any]]) -> _Analysis:
        run = {""}  # Every text that the latest run of items matches.
        clauses: list[Clause] = []
        is_one_run = True
        for operation, argument in items:
            texts, item_clauses = self._item(str(operation), argument)
            if texts is not None and len(run) * len(texts) <= _MAX_ALTERNATIVES:
                run = {start + rest for start in run for rest in texts}
            else:
                clauses += [frozenset(run), *item_clauses]
                run = texts or {""}
                is_one_run = False
        if is_one_run:
            return _Analysis(run, [])
        return _Analysis(None, _as_clauses(*clauses, run))

    def _item(self, operation: str, argument: Any) -> _Analysis:
        if operation == "LITERAL":
            return _Analysis(self._characters([argument]), [])
        if operation == "IN" and all(str(kind) == "LITERAL" for kind, _ in argument):
            return _Analysis(self._characters([code for _, code in argument]), [])
        if operation == "AT":
            return _Analysis({""}, [])
        if operation == "SUBPATTERN":
            _group, _added_flags, _removed_flags, body = argument
            return self._sequence(body)
        if operation == "ATOMIC_GROUP":
            return self._sequence(argument)
        if operation == "BRANCH":
            _, branches = argument
            return self._branch(branches)
        if operation.endswith("_REPEAT"):
            return self._repeat(*argument)
        return _Analysis(None, [])

    def _repeat(self, least: int, most: int, body: Any) -> _Analysis:
        if least:
            return _Analysis(None, self.clauses(body))
        texts, _ = self._sequence(body)
        if texts is not None and most == 1:
            return _Analysis(texts | {""}, [])
        return _Analysis(None, [])

    def _branch(self, branches: list[Any]) -> _Analysis:
        """Analyze alternatives. A match meets the best clause of at least one of them."""
        analyses = [self._sequence(branch) for branch in branches]
        literals: set[str] = set()
        for texts, clauses in analyses:
            literals |= texts or max(clauses, key=_selectivity, default=frozenset({""}))
        if all(texts is not None for texts, _ in analyses) and len(literals) <= _MAX_ALTERNATIVES:
            return _Analysis(literals, [])
        return _Analysis(None, _as_clauses(literals))

    def _characters(self, codes: list[int]) -> set[str] | None:
        """Return a choice of characters as literals, or None if it cannot be required.

        Line endings differ from file to file, and only ASCII is folded.
        """
        characters = set(map(chr, codes))
        if len(characters) > _MAX_ALTERNATIVES:
            return None
        for character in characters:
            may_have_case = not character.isascii() and unicodedata.category(character) != "Lo"
            if character in "\r\n\0" or (self._folds and may_have_case):
                return None
        return set(map(str.lower, characters)) if self._folds else characters
