"""A commit needs what the draft's edits needed, which is not always what the difference of its trees shows."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from treehold._change.gate import MAKING, Gate
from treehold._change.pairing import Relocation
from treehold._change.permissions import ASK, DENY, READING, Operation, Request
from treehold._change.plan import Plan
from treehold._paths.names import outermost, split
from treehold._store.entries import same_content
from treehold._store.transactions import Asked


def deferred(gate: Gate, earlier: Sequence[Asked], plan: Plan, requests: Sequence[Request]) -> list[Asked]:
    """What a draft has to remember once `plan` has been carried out in it."""
    if not (earlier or requests):
        return []
    forward = Relocation(plan.moves).forward
    followed = [
        replace(each, places=tuple(sorted({*each.places, *filter(None, map(forward, each.places))})))
        for each in earlier
    ]
    return list(dict.fromkeys([*followed, *_asked_by(gate, plan, requests)]))


def _asked_by(gate: Gate, plan: Plan, requests: Iterable[Request]) -> Iterator[Asked]:
    made, namesakes = {path: after for path, _, after in plan.deltas}, dict[str, list[str]]()
    for path in made:
        namesakes.setdefault(split(path)[1], []).append(path)
    for request in requests:
        is_copy, last = request.operation in (Operation.COPY, Operation.HARDLINK), request.paths[-1]
        if is_copy or (request.operation not in READING and gate.policy.effect(request) == ASK):
            # A path that is not in the plan was named through a link.
            places = [last] if last in made else namesakes.get(split(last)[1]) or outermost(made)
            yield Asked(request.operation, request.paths, tuple(places), made.get(last) if is_copy else None)


def requests_of_commit(gate: Gate, plan: Plan, asked: Iterable[Asked]) -> Iterator[Request]:
    """A copy that these rules would deny is judged as the plain write that it has become."""
    made, copied = {path: after for path, _, after in plan.deltas}, set()
    for each in asked:
        request, last = Request(Operation(each.operation), each.paths, gate.author), each.paths[-1]
        if made.keys().isdisjoint(each.places) or gate.policy.effect(request) == DENY:
            continue
        yield request
        if each.made and (now := made.get(last)) and same_content(each.made, now):
            copied.add(last)
            if now.mode != each.made.mode:
                yield Request(Operation.CHMOD, (last,), gate.author)
    for request in gate.requests_of(plan):
        if not (request.operation in MAKING.values() and request.paths[0] in copied):
            yield request
