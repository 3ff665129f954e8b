"""What surrounds every mutation."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TypeVar

from treehold._context.resources import Core
from treehold._errors import RaceError
from treehold._history.applied import Applied
from treehold._history.result_builder import ResultBuilder
from treehold._history.sync import sync_after_action
from treehold._plan.plan import Plan
from treehold._policy.authorizer import Authorizer
from treehold._policy.policy import UnansweredError, with_approvals
from treehold._policy.quota import QuotaError
from treehold._policy.requests import Request
from treehold._snapshot.ignored_sizes import ignored_paths

T = TypeVar("T")
_ATTEMPTS = 10


def run_mutation(core: Core, attempt: Callable[[], Applied]) -> Applied:
    if core.quota.limits and not core.quota.has_walked:
        core.snapshotter.snapshot()
        core.quota.has_walked = True
    try:
        result = with_approvals(lambda: retry_on_race(attempt))
    except QuotaError:
        if not _look_at_ignored(core):
            raise
        result = with_approvals(lambda: retry_on_race(attempt))
    if result.step is not None:
        sync_after_action(core)
    return result


def _look_at_ignored(core: Core) -> bool:
    """Nothing else would ever notice that they have been deleted. Returns whether any has changed."""
    with core.snapshotter.write_lock():
        disk, shadow = core.snapshotter.disk_cache(), core.store.state.get().ignored_sizes
        for path in ignored_paths(core.store.trees, shadow):
            with contextlib.suppress(OSError):
                disk.entry(path)
        core.snapshotter.accept_seen(disk)
        return core.store.state.get().ignored_sizes != shadow


def retry_on_race(attempt: Callable[[], T]) -> T:
    """Plan again if another program changed a path between our plan and our write."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(RaceError):
            return attempt()
    return attempt()


def authorize_plan(
    authorizer: Authorizer,
    present: ResultBuilder,
    plan: Plan,
    requests: Iterable[Request] | None = None,
    *,
    dry_run: bool,
    predict: Callable[[Plan], None] | None,
) -> None:
    """Pass a plan through the gate. Nobody is asked about a dry run, or about what `predict` refuses."""
    authorizer.check_plan(plan)
    listed = (
        []
        if authorizer.policy.allows_everything or not plan.actions
        else list(authorizer.requests_of(plan) if requests is None else requests)
    )
    if dry_run:
        for request in listed:
            authorizer.policy.raise_if_denied(request)
    elif listed:
        try:
            authorizer.policy.authorize(listed, tuple(plan.deltas), lambda: present.for_approval(plan))
        except UnansweredError:
            if predict is not None:
                predict(plan)
            raise
    if dry_run and predict is not None:
        predict(plan)
