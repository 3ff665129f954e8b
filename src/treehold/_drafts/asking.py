"""A commit needs what the draft's edits needed, which is not always what the difference of its trees shows."""

from collections.abc import Iterable, Iterator

from treehold._change.gate import MAKING, Gate
from treehold._change.permissions import ASK, DENY, READING, Operation, Request
from treehold._change.plan import Plan
from treehold._store.entries import Entry
from treehold._store.transactions import Asked


def deferred(gate: Gate, plan: Plan, requests: Iterable[Request]) -> Iterator[Asked]:
    made = {path: _id(after) for path, _, after in plan.deltas}
    for request in requests:
        if request.operation in (Operation.COPY, Operation.HARDLINK):
            yield Asked(request.operation, request.paths, made.get(request.paths[-1]))
        elif request.operation not in READING and gate.policy.effect(request) == ASK:
            yield Asked(request.operation, request.paths)


def requests_of_commit(gate: Gate, plan: Plan, asked: Iterable[Asked]) -> Iterator[Request]:
    """A copy that these rules would deny is judged as the plain write that it has become."""
    made, copied = {path: _id(after) for path, _, after in plan.deltas}, set()
    for each in asked:
        if gate.policy.effect(request := Request(Operation(each.operation), each.paths, gate.author)) != DENY:
            yield request
            if each.made is not None and each.made == made.get(each.paths[-1]):
                copied.add(each.paths[-1])
    for request in gate.requests_of(plan):
        if not (request.operation in MAKING.values() and request.paths[0] in copied):
            yield request


def _id(entry: Entry | None) -> bytes | None:
    return None if entry is None else b"" if entry.is_directory else entry.id
