"""The permission requests that a draft's edits made, which are put to the policy when the draft is committed.

The difference between two trees does not show all that was done: a copy, for example, looks like a plain write.
So the row keeps the requests that a commit could not work out again.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from treehold._objects.entry import same_content
from treehold._objects.renames import Relocation
from treehold._paths.names import outermost, split
from treehold._plan.plan import Plan
from treehold._policy.authorizer import CREATE_OPERATIONS, Authorizer
from treehold._policy.requests import READ_OPERATIONS, Operation, Request
from treehold._policy.rules import ASK, DENY
from treehold._store.tables.transactions import DeferredRequest


def deferred_requests_after(
    authorizer: Authorizer, earlier: Sequence[DeferredRequest], plan: Plan, requests: Sequence[Request]
) -> list[DeferredRequest]:
    """Return the requests that a draft must keep once `plan`, which made `requests`, has been applied to it."""
    if not (earlier or requests):
        return []
    relocation = Relocation(plan.moves)
    kept = [_after_moves(request, relocation) for request in earlier]
    kept += _requests_to_defer(authorizer, plan, requests)
    return list(dict.fromkeys(kept))


def _after_moves(request: DeferredRequest, relocation: Relocation) -> DeferredRequest:
    """Return a request that also applies wherever its paths have been moved to."""
    paths = set(request.affected_paths)
    for path in request.affected_paths:
        if moved := relocation.forward(path):
            paths.add(moved)
    return replace(request, affected_paths=tuple(sorted(paths)))


def _requests_to_defer(
    authorizer: Authorizer, plan: Plan, requests: Iterable[Request]
) -> Iterator[DeferredRequest]:
    """Yield each copy and hard link, and each change that a person must be asked about."""
    written = {path: after for path, _, after in plan.deltas}
    written_by_name: dict[str, list[str]] = {}
    for path in written:
        written_by_name.setdefault(split(path)[1], []).append(path)

    for request in requests:
        is_copy = request.operation in (Operation.COPY, Operation.HARDLINK)
        if not is_copy and (request.operation in READ_OPERATIONS or authorizer.policy.effect(request) != ASK):
            continue
        target = request.paths[-1]
        affected = [target]
        if target not in written:
            # It was named through a link. Take the paths with its name, or else all that the plan changes.
            affected = written_by_name.get(split(target)[1]) or outermost(written)
        copy = written.get(target) if is_copy else None
        yield DeferredRequest(request.operation, request.paths, tuple(affected), copy)


def requests_of_commit(
    authorizer: Authorizer, plan: Plan, deferred_requests: Iterable[DeferredRequest]
) -> Iterator[Request]:
    """Yield the requests that a commit makes: the deferred ones that its plan involves, and the plan's own.

    A copy that these rules would deny is judged as the plain write that it has become.
    """
    written = {path: after for path, _, after in plan.deltas}
    copied = set()
    for stored in deferred_requests:
        request = Request(Operation(stored.operation), stored.paths, authorizer.author)
        if written.keys().isdisjoint(stored.affected_paths) or authorizer.policy.effect(request) == DENY:
            continue
        yield request
        target = stored.paths[-1]
        entry = written.get(target)
        if stored.made is not None and entry is not None and same_content(stored.made, entry):
            copied.add(target)
            if entry.mode != stored.made.mode:
                yield Request(Operation.CHMOD, (target,), authorizer.author)

    for request in authorizer.requests_of(plan):
        is_covered_by_copy = request.operation in CREATE_OPERATIONS.values() and request.paths[0] in copied
        if not is_covered_by_copy:
            yield request
