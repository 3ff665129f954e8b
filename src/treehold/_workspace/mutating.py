"""What surrounds every mutation."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TypeVar

from treehold._change.gate import Gate
from treehold._change.permissions import Request
from treehold._change.plan import Plan
from treehold._change.policy import UnansweredError, asking
from treehold._change.quota import QuotaError
from treehold._errors import RaceError
from treehold._observe.shadow import shadow_paths
from treehold._workspace.core import Core
from treehold._workspace.presenter import Presenter
from treehold._workspace.results import Applied
from treehold._workspace.syncing import after_action

T = TypeVar("T")
_ATTEMPTS = 10


def mutating(core: Core, attempt: Callable[[], Applied]) -> Applied:
    if core.quota.limits and not core.quota.has_walked:
        core.observer.observe()
        core.quota.has_walked = True
    try:
        result = asking(lambda: retrying(attempt))
    except QuotaError:
        if not _look_at_ignored(core):
            raise
        result = asking(lambda: retrying(attempt))
    if result.step is not None:
        after_action(core)
    return result


def _look_at_ignored(core: Core) -> bool:
    """Nothing else would ever notice that they have been deleted. Returns whether any has changed."""
    with core.observer.turn():
        live, shadow = core.observer.live(), core.store.state.get().shadow
        for path in shadow_paths(core.store.trees, shadow):
            with contextlib.suppress(OSError):
                live.entry(path)
        core.observer.accept_seen(live)
        return core.store.state.get().shadow != shadow


def retrying(attempt: Callable[[], T]) -> T:
    """Plan again if another program changed a path between our plan and our write."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(RaceError):
            return attempt()
    return attempt()


def admit(
    gate: Gate,
    present: Presenter,
    plan: Plan,
    requests: Iterable[Request] | None = None,
    *,
    dry_run: bool,
    predict: Callable[[Plan], None] | None,
) -> None:
    """Pass a plan through the gate. Nobody is asked about a dry run, or about what `predict` refuses."""
    gate.check_plan(plan)
    listed = (
        []
        if gate.policy.is_open or not plan.actions
        else list(gate.requests_of(plan) if requests is None else requests)
    )
    if dry_run:
        for request in listed:
            gate.policy.refuse(request)
    elif listed:
        try:
            gate.policy.authorize(listed, tuple(plan.deltas), lambda: present.for_approval(plan))
        except UnansweredError:
            if predict is not None:
                predict(plan)
            raise
    if dry_run and predict is not None:
        predict(plan)
