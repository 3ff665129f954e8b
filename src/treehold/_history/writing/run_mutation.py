"""What every mutation goes through: authorization, quotas, and retries after a race."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TypeVar

from treehold._context.context import Context
from treehold._errors import QuotaError, RaceError
from treehold._history.applied import Applied
from treehold._history.result_builder import ResultBuilder
from treehold._history.writing.sync import rescan_after_action
from treehold._plan.plan import Plan
from treehold._policy.authorizer import Authorizer
from treehold._policy.policy import UnansweredError, with_approvals
from treehold._policy.requests import Request
from treehold._snapshot.ignored_sizes import ignored_paths

T = TypeVar("T")
_MAX_ATTEMPTS = 10


def run_mutation(context: Context, attempt: Callable[[], Applied]) -> Applied:
    """Call `attempt` until it succeeds, asking for approvals and planning again after races in between."""
    quota = context.actor.quota
    if quota.limits and not quota.has_scanned:
        # A quota is checked against the last known tree, so that must have been filled once.
        context.snapshotter.snapshot()
        quota.has_scanned = True
    try:
        result = with_approvals(lambda: retry_on_race(attempt))
    except QuotaError:
        if not _refresh_ignored_sizes(context):
            raise
        result = with_approvals(lambda: retry_on_race(attempt))
    if result.step is not None:
        rescan_after_action(context.resources)
    elif context.resources.watcher is not None and result.draft_step is not None:
        context.resources.watcher.wake()
    return result


def retry_on_race(attempt: Callable[[], T]) -> T:
    """Call `attempt` again if another program changed a path between its plan and its write."""
    for _ in range(_MAX_ATTEMPTS - 1):
        with contextlib.suppress(RaceError):
            return attempt()
    return attempt()


def authorize_plan(
    authorizer: Authorizer,
    results: ResultBuilder,
    plan: Plan,
    requests: Iterable[Request] | None = None,
    *,
    dry_run: bool,
    check_quota: Callable[[Plan], None] | None,
) -> None:
    """Raise unless a plan may be written. It must be called inside `run_mutation`, which asks for approvals.

    Nobody is asked about a dry run, or about a plan that a quota would refuse anyway.

    Args:
        authorizer: The rules to apply.
        results: Describes the plan for the person who is asked.
        plan: The plan.
        requests: The permissions that it needs. By default, they are worked out from its changes.
        dry_run: Whether the plan will not be written.
        check_quota: Raises if a quota would be exceeded, or is None if the plan is exempt.
    """
    authorizer.check_plan(plan)
    policy = authorizer.policy
    needed: list[Request] = []
    if plan.actions and not policy.allows_everything:
        needed = list(authorizer.requests_of(plan) if requests is None else requests)

    if dry_run:
        for request in needed:
            policy.raise_if_denied(request)
        if check_quota is not None:
            check_quota(plan)
    elif needed:
        try:
            policy.authorize(needed, tuple(plan.deltas), lambda: results.for_approval(plan))
        except UnansweredError:
            if check_quota is not None:
                check_quota(plan)
            raise


def _refresh_ignored_sizes(context: Context) -> bool:
    """Check the ignored files that count towards quotas, and return whether any has changed.

    No walk enters ignored directories, so nothing else would notice that files there have been deleted.
    """
    store = context.store
    with context.snapshotter.write_lock():
        disk = context.snapshotter.new_disk_cache()
        old_sizes = store.state.get().ignored_sizes
        for path in ignored_paths(store.trees, old_sizes):
            with contextlib.suppress(OSError):
                disk.entry(path)
        context.snapshotter.record_outside_changes(disk)
        return store.state.get().ignored_sizes != old_sizes
