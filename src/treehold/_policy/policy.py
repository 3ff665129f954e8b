"""Putting requests to a workspace's rules, and to the person whom they name."""

import functools
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from treehold._errors import ConflictError, DeniedError, InvalidArgumentError
from treehold._paths.glob import Globs, State
from treehold._paths.names import ROOT, parts, split
from treehold._policy.approvals import Approvals, Question
from treehold._policy.requests import Operation, Request
from treehold._policy.rules import ALLOW, ASK, DENY, LOG_LENGTH, OPERATION_NAMES, Decision, Rule, check_effect
from treehold._results.changeset import ChangeSet

if TYPE_CHECKING:
    from treehold._policy.approvals import Approvals

_KNOWN_DIRECTORIES = 20_000


class Rules:
    """The first rule that matches decides. One that allows must hold every path of a request; any other, one."""

    def __init__(
        self, rules: Iterable[Rule], /, *, default: str = DENY, ask: "Approvals | None" = None
    ) -> None:
        from treehold._policy.approvals import Approvals

        self.rules = tuple(rules) if isinstance(rules, Iterable) else (rules,)
        if not all(isinstance(rule, Rule) for rule in self.rules) or not isinstance(ask, Approvals | None):
            raise InvalidArgumentError("Rules takes a list of Rule, and ask=Approvals(handler).")
        check_effect(default)
        if ask is None and ASK in (default, *(rule.effect for rule in self.rules)):
            raise InvalidArgumentError(
                "a rule asks, and there is nobody to ask.", hint="Pass ask=Approvals(handler)."
            )
        self._default, self._ask = default, ask
        self._log: deque[Decision] = deque(maxlen=LOG_LENGTH)
        self._operations = [
            frozenset[Operation]().union(*(OPERATION_NAMES[name] for name in rule.operations))
            for rule in self.rules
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


T = TypeVar("T")
_MAX_QUESTIONS = 10
_granted: ContextVar[frozenset[Hashable]] = ContextVar("treehold_granted", default=frozenset())


class UnansweredError(Exception):
    """It takes a question out of every lock, to `asking`."""

    def __init__(self, key: Hashable, ask: Callable[[], None]) -> None:
        self.key, self.ask = key, ask


def with_approvals(attempt: Callable[[], T]) -> T:
    """Try again after each answer. An answer for once covers only the very thing that was asked about."""
    earlier = _granted.get()
    try:
        for _ in range(_MAX_QUESTIONS):
            try:
                return attempt()
            except UnansweredError as unanswered:
                key, ask = unanswered.key, unanswered.ask
            ask()
            _granted.set(_granted.get() | {key})
    finally:
        _granted.set(earlier)
    raise ConflictError(
        "it changed each time while an approval was awaited. Nothing was done.", hint="Try again."
    )


class Policy:
    """A request must pass each of its sets of rules."""

    def __init__(self, layers: Sequence[Rules] = (), remembered: dict[Hashable, float] | None = None) -> None:
        self.allows_everything = not layers
        self._layers = layers
        self._remembered = {} if remembered is None else remembered
        """Until when, by the monotonic clock."""

    def with_rules(self, authorizer: Rules | Approvals | None) -> "Policy":
        if isinstance(authorizer, Approvals):
            authorizer = Rules([], default=ASK, ask=authorizer)
        return self if authorizer is None else Policy([*self._layers, authorizer], self._remembered)

    def effect(self, request: Request) -> str:
        """Asks nobody and logs nothing."""
        effects = {self._effect(rules, request) for rules in self._layers}
        return DENY if DENY in effects else ASK if ASK in effects else ALLOW

    def is_denied_by_rule(self, operation: Operation, path: str) -> bool:
        return any(
            (rule := rules._match(operation, (path,))) and rule.effect == DENY for rules in self._layers
        )

    def raise_if_denied(self, request: Request) -> None:
        """If the rules deny it."""
        for rules in self._layers:
            if self._effect(rules, request) == DENY:
                rules._log.append(
                    Decision(request, False, rules._match(request.operation, request.paths) or "default")
                )
                raise DeniedError(
                    f"the rules do not permit this ({request.operation}).", path=request.paths[0]
                )

    def authorize(
        self,
        requests: Iterable[Request],
        plan: Hashable = None,
        changes: Callable[[], ChangeSet | None] = lambda: None,
    ) -> None:
        """Only inside `asking`. `plan` stands for what would be done."""
        listed = list(dict.fromkeys(requests))
        for request in listed:
            self.raise_if_denied(request)
        for rules in self._layers:
            open_ones = tuple(each for each in listed if self._effect(rules, each) == ASK)
            if open_ones and (key := (rules, open_ones, plan)) not in _granted.get():
                raise UnansweredError(
                    key, functools.partial(self._ask, rules, Question(open_ones, changes()))
                )
        for rules in self._layers:
            self._note(rules, listed)

    def _effect(self, rules: Rules, request: Request) -> str:
        rule = rules._match(request.operation, request.paths)
        effect = rules._default if rule is None else rule.effect
        return ALLOW if effect == ASK and self._is_remembered(rules, request) else effect

    def _is_remembered(self, rules: Rules, request: Request) -> bool:
        return self._remembered.get((rules._ask, request), 0) > time.monotonic()

    def _ask(self, rules: Rules, question: Question) -> None:
        assert rules._ask is not None
        answer = rules._ask._ask(question)
        for request in question.requests:
            _log_answer(rules, Decision(request, answer.allowed, "handler", answer.message))
            if answer.allowed and answer.seconds:
                self._remembered[rules._ask, request] = time.monotonic() + answer.seconds
        if not answer.allowed:
            raise DeniedError("it was not approved.", path=question.paths[0], hint=answer.message)

    def _note(self, rules: Rules, allowed: Sequence[Request]) -> None:
        answered = {request for key in _granted.get() if isinstance(key, tuple) for request in key[1]}
        for request in allowed:
            rule = rules._match(request.operation, request.paths)
            if (rules._default if rule is None else rule.effect) == ALLOW:
                rules._log.append(Decision(request, True, rule or "default"))
            elif request not in answered:
                _log_answer(rules, Decision(request, True, "remembered"))


def _log_answer(rules: Rules, decision: Decision) -> None:
    rules._log.append(decision)
    if rules._ask is not None:
        rules._ask._log.append(decision)
