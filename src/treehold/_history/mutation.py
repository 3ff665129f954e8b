"""What surrounds every mutation."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from treehold._context.context import Context
from treehold._disk.disk_cache import DiskCache
from treehold._errors import QuotaError, RaceError
from treehold._history.applied import Applied
from treehold._history.result_builder import ResultBuilder
from treehold._history.sync import sync_after_action
from treehold._plan.plan import Plan
from treehold._policy.authorizer import Authorizer
from treehold._policy.policy import UnansweredError, with_approvals
from treehold._policy.requests import Request
from treehold._snapshot.ignored_sizes import ignored_paths
from treehold._store.tables.steps import StepRow

T = TypeVar("T")
_ATTEMPTS = 10


class EditTarget(NamedTuple):
    """Where a batch of edits is planned and written: a workspace or a draft."""

    disk_cache: Callable[[], DiskCache]
    """Returns a fresh view of the files to plan on."""
    write: Callable[[Plan, Sequence[Request], str | None, str | None], StepRow | None]
    """Writes a plan, given the requests that its edits made, its label and its author."""
    check_quota: Callable[[Plan], None]
    """Raises if a quota would be exceeded."""
    asks_about_writes: bool
    """If False, a person is asked about its writes only when it is committed."""


def run_mutation(context: Context, attempt: Callable[[], Applied]) -> Applied:
    if context.actor.quota.limits and not context.actor.quota.has_walked:
        context.snapshotter.snapshot()
        context.actor.quota.has_walked = True
    try:
        result = with_approvals(lambda: retry_on_race(attempt))
    except QuotaError:
        if not _look_at_ignored(context):
            raise
        result = with_approvals(lambda: retry_on_race(attempt))
    if result.step is not None:
        sync_after_action(context.resources)
    return result


def _look_at_ignored(context: Context) -> bool:
    """Nothing else would ever notice that they have been deleted. Returns whether any has changed."""
    with context.snapshotter.write_lock():
        disk, shadow = context.snapshotter.disk_cache(), context.store.state.get().ignored_sizes
        for path in ignored_paths(context.store.trees, shadow):
            with contextlib.suppress(OSError):
                disk.entry(path)
        context.snapshotter.accept_seen(disk)
        return context.store.state.get().ignored_sizes != shadow


def retry_on_race(attempt: Callable[[], T]) -> T:
    """Plan again if another program changed a path between our plan and our write."""
    for _ in range(_ATTEMPTS - 1):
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
    """Pass a plan through the gate. Nobody is asked about a dry run, or about what `check_quota` refuses."""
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
            authorizer.policy.authorize(listed, tuple(plan.deltas), lambda: results.for_approval(plan))
        except UnansweredError:
            if check_quota is not None:
                check_quota(plan)
            raise
    if dry_run and check_quota is not None:
        check_quota(plan)
