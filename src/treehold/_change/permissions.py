"""Requests, and the rules that decide them."""

import functools
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING

from treehold._errors import InvalidArgumentError
from treehold._paths.glob import Globs, State, escape
from treehold._paths.names import ROOT, collapse, parts, split

if TYPE_CHECKING:
    from treehold._change.approvals import Approvals

LOG_LENGTH = 1000
_KNOWN_DIRECTORIES = 20_000


class Operation(StrEnum):
    STAT = "stat"
    LIST = "list"
    READ_FILE = "read_file"
    READ_LINK = "read_link"
    SEARCH = "search"
    WRITE_FILE = "write_file"
    MKDIR = "mkdir"
    REMOVE = "remove"
    MOVE = "move"
    COPY = "copy"
    SYMLINK = "symlink"
    HARDLINK = "hardlink"
    CHMOD = "chmod"


READING = frozenset(list(Operation)[:5])
_NAMES: dict[str, frozenset[Operation]] = {
    **{each: frozenset({each}) for each in Operation},
    "read": READING,
    "write": frozenset(Operation) - READING,
}
ALLOW, DENY, ASK = _EFFECTS = "allow", "deny", "ask"


@dataclass(frozen=True)
class Request:
    operation: Operation
    paths: tuple[str, ...]
    """For a copy, a move or a hard link: the source, then the new path."""
    author: str | None = None


@dataclass(frozen=True)
class Decision:
    request: Request
    allowed: bool
    made_by: "Rule | str"
    """A rule, or else `default`, `handler` or `remembered`."""
    message: str | None = None
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class Rule:
    """`path` is a prefix of whole names, or a glob. A glob that denies or asks also holds all beneath its matches."""

    effect: str
    operations: str | Iterable[str]
    path: str = ROOT

    def __post_init__(self) -> None:
        _check_effect(self.effect)
        given = self.operations
        names = (given,) if isinstance(given, str) or not isinstance(given, Iterable) else tuple(given)
        if not names or not all(isinstance(name, str) and name in _NAMES for name in names):
            raise InvalidArgumentError(f"operations must be among {', '.join(_NAMES)}, not {given!r}.")
        object.__setattr__(self, "operations", names)
        if not isinstance(self.path, str) or not self.path or collapse(self.path) is None:
            raise InvalidArgumentError(
                f"a rule's path must be a path or a glob under the root, not {self.path!r}."
            )
        Globs(self._globs())

    def _globs(self) -> list[str]:
        if (path := collapse(self.path) or ROOT) == ROOT:
            return ["**"]
        globs = [escape(path), escape(path) + "/**"]
        if not set(path).isdisjoint("*?[{"):
            globs += [path] if self.effect == ALLOW else [path, path + "/**"]
        return globs


class Rules:
    """The first rule that matches decides. One that allows must hold every path of a request; any other, one."""

    def __init__(
        self, rules: Iterable[Rule], /, *, default: str = DENY, ask: "Approvals | None" = None
    ) -> None:
        from treehold._change.approvals import Approvals

        self.rules = tuple(rules) if isinstance(rules, Iterable) else (rules,)
        if not all(isinstance(rule, Rule) for rule in self.rules) or not isinstance(ask, Approvals | None):
            raise InvalidArgumentError("Rules takes a list of Rule, and ask=Approvals(handler).")
        _check_effect(default)
        if ask is None and ASK in (default, *(rule.effect for rule in self.rules)):
            raise InvalidArgumentError(
                "a rule asks, and there is nobody to ask.", hint="Pass ask=Approvals(handler)."
            )
        self._default, self._ask = default, ask
        self._log: deque[Decision] = deque(maxlen=LOG_LENGTH)
        self._operations = [
            frozenset[Operation]().union(*(_NAMES[name] for name in rule.operations)) for rule in self.rules
        ]
        globs = [(number, glob) for number, rule in enumerate(self.rules) for glob in rule._globs()]
        self._owners, self._globs = [number for number, _ in globs], Globs(glob for _, glob in globs)
        self._at_root = frozenset(number for number, glob in globs if glob == "**")
        self._holding = functools.lru_cache(4096)(self._find_holding)
        self._directories: dict[str, State] = {}

    @property
    def audit_log(self) -> tuple[Decision, ...]:
        """The latest decisions, oldest first."""
        return tuple(self._log)

    def _match(self, operation: Operation, paths: tuple[str, ...]) -> Rule | None:
        ends = list(map(self._holding, paths))
        for number in sorted(frozenset[int]().union(*ends)):
            rule = self.rules[number]
            if operation in self._operations[number] and (
                rule.effect != ALLOW or all(number in end for end in ends)
            ):
                return rule
        return None

    def _find_holding(self, path: str) -> frozenset[int]:
        if path == ROOT:
            return self._at_root
        directory, name = split(path)
        if (state := self._directories.get(directory)) is None:
            if len(self._directories) > _KNOWN_DIRECTORIES:
                self._directories.clear()
            state = self._directories[directory] = self._globs.reach(parts(directory))
        return frozenset(self._owners[each] for each in self._globs.matching(self._globs.step(state, name)))


def _check_effect(effect: object) -> None:
    if effect not in _EFFECTS:
        raise InvalidArgumentError(f"an effect must be allow, deny or ask, not {effect!r}.")
