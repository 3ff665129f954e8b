"""Deciding requests by a handle's rules, and asking for approval where the rules say so.

A handler must never run under a lock. So `Policy.authorize` does not ask: it raises `UnansweredError`,
which unwinds to `with_approvals`. That asks the question, and then runs the whole attempt again.
"""

import functools
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from typing import TypeVar

import msgspec

from treehold._errors import ConflictError, DeniedError, InvalidArgumentError, refusal_error
from treehold._paths.glob import Globs, State
from treehold._paths.names import ROOT, parts, split
from treehold._policy.approvals import Approvals, Question, ask_handler, log_decision
from treehold._policy.requests import Operation, Request
from treehold._policy.rules import (
    ALLOW,
    ASK,
    DENY,
    LOG_LENGTH,
    OPERATION_NAMES,
    Decision,
    Rule,
    check_effect,
    globs_of,
)
from treehold._results.changeset import ChangeSet

T = TypeVar("T")

_CACHED_PATHS = 4096
_CACHED_DIRECTORIES = 20_000
_MAX_QUESTIONS = 10


class Rules:
    """An authorizer that decides each request by the first rule that matches it.

    For a copy, a move or a hard link, an allow rule must match both paths. A deny or ask rule applies if
    it matches either.

    Args:
        rules: The rules, in order.
        default: The effect if no rule matches: `"allow"`, `"deny"` or `"ask"`.
        ask: Who answers when the effect is `"ask"`. It is required if any effect is.

    Attributes:
        rules: The rules, as a tuple.
    """

    def __init__(
        self, rules: Iterable[Rule], /, *, default: str = DENY, ask: Approvals | None = None
    ) -> None:
        self.rules = tuple(rules) if isinstance(rules, Iterable) else (rules,)
        if not all(isinstance(rule, Rule) for rule in self.rules) or not isinstance(ask, Approvals | None):
            raise InvalidArgumentError("Rules takes a list of Rule, and ask=Approvals(handler).")
        check_effect(default)
        if ask is None and (default == ASK or any(rule.effect == ASK for rule in self.rules)):
            raise InvalidArgumentError(
                "a rule asks, and there is nobody to ask.", hint="Pass ask=Approvals(handler)."
            )
        self._layer = _Layer(self.rules, default, ask)

    def __repr__(self) -> str:
        ask = "" if self._layer.approvals is None else f", ask={self._layer.approvals!r}"
        return f"Rules({list(self.rules)!r}, default={self._layer.default!r}{ask})"

    @property
    def audit_log(self) -> tuple[Decision, ...]:
        """The latest 1,000 decisions, oldest first."""
        return tuple(self._layer.log)


class _Layer:
    """One `Rules`, compiled for matching, with its audit log. A rule is known by its index."""

    def __init__(self, rules: Sequence[Rule], default: str, approvals: Approvals | None) -> None:
        self.default = default
        self.approvals = approvals
        self.log: deque[Decision] = deque(maxlen=LOG_LENGTH)
        self._rules = rules
        self._operations = [
            frozenset(operation for name in rule.operations for operation in OPERATION_NAMES[name])
            for rule in rules
        ]
        globs = [(index, glob) for index, rule in enumerate(rules) for glob in globs_of(rule)]
        self._globs = Globs(glob for _, glob in globs)
        self._rule_of_glob = [index for index, _ in globs]
        self._rules_at_root = frozenset(index for index, glob in globs if glob == "**")
        # A walk checks every path, often for several operations, and most paths share their directory.
        self._rules_at = functools.lru_cache(_CACHED_PATHS)(self._find_rules_at)
        self._state_at = functools.lru_cache(_CACHED_DIRECTORIES)(self._find_state_at)

    def match(self, operation: Operation, paths: tuple[str, ...]) -> Rule | None:
        """Return the first rule that applies to an operation on these paths, if any does."""
        rules_by_path = list(map(self._rules_at, paths))
        for index in sorted(frozenset[int]().union(*rules_by_path)):
            if operation in self._operations[index]:
                rule = self._rules[index]
                if rule.effect != ALLOW or all(index in matching for matching in rules_by_path):
                    return rule
        return None

    def log_answer(self, decision: Decision) -> None:
        """Log a decision that came from the handler, both here and in the handler's own log."""
        self.log.append(decision)
        if self.approvals is not None:
            log_decision(self.approvals, decision)

    def _find_rules_at(self, path: str) -> frozenset[int]:
        """Return the rules whose globs match a path, whatever their operations."""
        if path == ROOT:
            return self._rules_at_root
        directory, name = split(path)
        state = self._globs.step(self._state_at(directory), name)
        return frozenset(self._rule_of_glob[glob] for glob in self._globs.matching(state))

    def _find_state_at(self, directory: str) -> State:
        return self._globs.state_of(parts(directory))


class _Approval(msgspec.Struct, frozen=True):
    """Exactly what one question was about."""

    layer: _Layer
    requests: tuple[Request, ...]
    plan: Hashable


_approved: ContextVar[frozenset[_Approval]] = ContextVar("treehold_approved", default=frozenset())
"""What has been approved during the present call of `with_approvals`."""


class UnansweredError(Exception):
    """Carries a question out of every lock, to `with_approvals`."""

    def __init__(self, approval: _Approval, ask: Callable[[], None]) -> None:
        self.approval = approval
        self.ask = ask


def with_approvals(attempt: Callable[[], T]) -> T:
    """Call `attempt`, and whenever it needs an approval, ask for that and call it again.

    `Answer.once()` covers only the very thing that was asked about. If the next attempt would do something
    else, the handler is asked again.

    Raises:
        DeniedError: The handler refused.
        ConflictError: Too many attempts in a row each needed a new approval.
    """
    approved_before = _approved.get()
    try:
        for _ in range(_MAX_QUESTIONS):
            try:
                return attempt()
            except UnansweredError as unanswered:
                approval = unanswered.approval
                ask = unanswered.ask
            # This is outside the `except`, so that a denial is not chained to the internal error.
            ask()
            _approved.set(_approved.get() | {approval})
    finally:
        _approved.set(approved_before)
    raise ConflictError(
        "it changed each time while an approval was awaited. Nothing was done.", hint="Try again."
    )


class Policy:
    """All the rules of one handle. Each `Rules` is a layer, and a request must pass every layer.

    Attributes:
        allows_everything: Whether there are no rules, so that callers can skip making requests.
    """

    def __init__(
        self, layers: Sequence[_Layer] = (), remembered: dict[Hashable, float] | None = None
    ) -> None:
        self.allows_everything = not layers
        self._layers = layers
        self._remembered = {} if remembered is None else remembered
        """When each lasting answer expires, by the monotonic clock. A workspace's handles all share it."""

    def with_rules(self, authorizer: Rules | Approvals | None) -> "Policy":
        """Return a policy with one more layer. A bare `Approvals` is asked about everything."""
        if authorizer is None:
            return self
        if isinstance(authorizer, Approvals):
            authorizer = Rules([], default=ASK, ask=authorizer)
        return Policy([*self._layers, authorizer._layer], self._remembered)

    def effect(self, request: Request) -> str:
        """Return the strictest effect that any layer gives a request. This asks nobody, and logs nothing."""
        effects = {self._effect_in(layer, request) for layer in self._layers}
        if DENY in effects:
            return DENY
        return ASK if ASK in effects else ALLOW

    def is_denied_by_rule(self, operation: Operation, path: str) -> bool:
        """Return whether a rule denies an operation on a path. A default of `deny` does not count."""
        for layer in self._layers:
            rule = layer.match(operation, (path,))
            if rule is not None and rule.effect == DENY:
                return True
        return False

    def raise_if_denied(self, request: Request) -> None:
        """Log the denial and raise `DeniedError` if a layer denies a request. This asks nobody."""
        for layer in self._layers:
            if self._effect_in(layer, request) == DENY:
                rule = layer.match(request.operation, request.paths)
                layer.log.append(Decision(request, allowed=False, made_by=rule or "default"))
                raise DeniedError(
                    f"the rules do not permit this ({request.operation}).", path=request.paths[0]
                )

    def authorize(
        self,
        requests: Iterable[Request],
        plan: Hashable = None,
        changes: Callable[[], ChangeSet | None] = lambda: None,
    ) -> None:
        """Check that all the requests may go ahead, and log them. Call it only inside `with_approvals`.

        Args:
            requests: The requests of one read or one batch.
            plan: A value that stands for what would be done. An approval is valid only while it is the same.
            changes: Returns the changes to show with a question.

        Raises:
            DeniedError: A layer denies one of the requests.
            UnansweredError: A handler must be asked first.
        """
        distinct = list(dict.fromkeys(requests))
        for request in distinct:
            self.raise_if_denied(request)
        for layer in self._layers:
            to_ask = tuple(request for request in distinct if self._effect_in(layer, request) == ASK)
            if not to_ask:
                continue
            approval = _Approval(layer, to_ask, plan)
            if approval not in _approved.get():
                question = Question(to_ask, changes())
                raise UnansweredError(approval, functools.partial(self._ask, layer, question))
        for layer in self._layers:
            _log_allowed(layer, distinct)

    def _effect_in(self, layer: _Layer, request: Request) -> str:
        """Return one layer's effect. A lasting answer turns `ask` into `allow`."""
        rule = layer.match(request.operation, request.paths)
        effect = layer.default if rule is None else rule.effect
        if effect == ASK and self._remembered.get((layer.approvals, request), 0) > time.monotonic():
            return ALLOW
        return effect

    def _ask(self, layer: _Layer, question: Question) -> None:
        """Ask a layer's handler, log and remember its answer, and raise `DeniedError` if it refuses."""
        assert layer.approvals is not None
        answer = ask_handler(layer.approvals, question)
        for request in question.requests:
            layer.log_answer(Decision(request, answer.allowed, made_by="handler", message=answer.message))
            if answer.allowed and answer.seconds:
                self._remembered[layer.approvals, request] = time.monotonic() + answer.seconds
        if not answer.allowed:
            raise refusal_error(question.paths, answer.message)


def _log_allowed(layer: _Layer, requests: Sequence[Request]) -> None:
    """Log requests that have passed, except for those that were logged when the handler answered."""
    answered = {request for approval in _approved.get() for request in approval.requests}
    for request in requests:
        rule = layer.match(request.operation, request.paths)
        effect = layer.default if rule is None else rule.effect
        if effect == ALLOW:
            layer.log.append(Decision(request, allowed=True, made_by=rule or "default"))
        elif request not in answered:
            layer.log_answer(Decision(request, allowed=True, made_by="remembered"))
