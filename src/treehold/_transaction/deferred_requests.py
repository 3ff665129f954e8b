"""A commit needs what the draft's edits needed, which is not always what the difference of its trees shows."""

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


def deferred(
    authorizer: Authorizer, earlier: Sequence[DeferredRequest], plan: Plan, requests: Sequence[Request]
) -> list[DeferredRequest]:
    """What a draft has to remember once `plan` has been carried out in it."""
    if not (earlier or requests):
        return []
    forward = Relocation(plan.moves).forward
    followed = [
        replace(each, places=tuple(sorted({*each.places, *filter(None, map(forward, each.places))})))
        for each in earlier
    ]
    return list(dict.fromkeys([*followed, *_asked_by(authorizer, plan, requests)]))


def _asked_by(authorizer: Authorizer, plan: Plan, requests: Iterable[Request]) -> Iterator[DeferredRequest]:
    made, namesakes = {path: after for path, _, after in plan.deltas}, dict[str, list[str]]()
    for path in made:
        namesakes.setdefault(split(path)[1], []).append(path)
    for request in requests:
        is_copy, last = request.operation in (Operation.COPY, Operation.HARDLINK), request.paths[-1]
        if is_copy or (request.operation not in READ_OPERATIONS and authorizer.policy.effect(request) == ASK):
            # A path that is not in the plan was named through a link.
            places = [last] if last in made else namesakes.get(split(last)[1]) or outermost(made)
            yield DeferredRequest(
                request.operation, request.paths, tuple(places), made.get(last) if is_copy else None
            )


def requests_of_commit(
    authorizer: Authorizer, plan: Plan, asked: Iterable[DeferredRequest]
) -> Iterator[Request]:
    """A copy that these rules would deny is judged as the plain write that it has become."""
    made, copied = {path: after for path, _, after in plan.deltas}, set()
    for each in asked:
        request, last = Request(Operation(each.operation), each.paths, authorizer.author), each.paths[-1]
        if made.keys().isdisjoint(each.places) or authorizer.policy.effect(request) == DENY:
            continue
        yield request
        if each.made and (now := made.get(last)) and same_content(each.made, now):
            copied.add(last)
            if now.mode != each.made.mode:
                yield Request(Operation.CHMOD, (last,), authorizer.author)
    for request in authorizer.requests_of(plan):
        if not (request.operation in CREATE_OPERATIONS.values() and request.paths[0] in copied):
            yield request
