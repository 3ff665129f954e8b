"""The one gate that every read and every plan passes."""

from collections.abc import Iterable, Iterator, Sequence

from treehold._errors import DeniedError, NotPermittedError
from treehold._objects.entry import Delta, Entry, Kind, same_content
from treehold._objects.renames import Relocation
from treehold._paths.layout import Layout
from treehold._paths.names import (
    ROOT,
    enclosing,
    is_repository_name,
    is_temporary_name,
    is_within,
    parent,
    parts,
    relocate,
)
from treehold._plan.mutable_tree import MutableTree
from treehold._plan.plan import Plan
from treehold._policy.policy import Policy
from treehold._policy.requests import Operation, Request
from treehold._policy.rules import ALLOW, ASK
from treehold._store.tables.journal import Op

CREATE_OPERATIONS = dict.fromkeys(Kind, Operation.WRITE_FILE) | {
    Kind.DIRECTORY: Operation.MKDIR,
    Kind.SYMLINK: Operation.SYMLINK,
}


def _reading(kind: Kind) -> Operation:
    return Operation.READ_LINK if kind is Kind.SYMLINK else Operation.READ_FILE


class Authorizer:
    def __init__(self, layout: Layout, policy: Policy, author: str | None) -> None:
        self.policy = policy
        self.author = author
        self._layout = layout
        self._passed_over = layout.hidden_directories

    def check_read(self, operation: Operation, named: str, resolved: str) -> None:
        """Only inside `asking`."""
        if operation is not Operation.STAT:
            self.check_source(named, resolved)
        if not self.policy.allows_everything:
            self.policy.authorize(Request(operation, (path,), self.author) for path in (named, resolved))

    def raise_if_denied(self, operation: Operation, path: str) -> None:
        self.policy.raise_if_denied(Request(operation, (path,), self.author))

    def check_source(self, named: str, resolved: str) -> None:
        # Closing a second descriptor on the database would drop SQLite's locks.
        if (top := enclosing(resolved, self._passed_over)) is not None:
            raise DeniedError(f"this is {self._what(top)}.", path=named)

    def may(self, operation: Operation, path: str) -> bool:
        """For what passes over many paths, and so asks about none."""
        if self._passed_over and enclosing(path, self._passed_over) is not None:
            return False
        return (
            self.policy.allows_everything
            or self.policy.effect(Request(operation, (path,), self.author)) == ALLOW
        )

    def would_ask(self, operation: Operation, path: str) -> bool:
        return (
            not enclosing(path, self._passed_over)
            and self.policy.effect(Request(operation, (path,), self.author)) == ASK
        )

    def may_show(self, path: str) -> bool:
        """Whether a path may appear in a listing, a diff or history."""
        return self.may(Operation.STAT, path)

    def may_read(self, path: str, kind: Kind = Kind.FILE) -> bool:
        return self.may(_reading(kind), path)

    def may_search(self, path: str) -> bool:
        return self.may(Operation.SEARCH, path) and self.may(Operation.READ_FILE, path)

    def may_enter(self, directory: str) -> bool:
        """On the way to what is allowed, a walk goes through any directory that no rule closes."""
        return not self.policy.is_denied_by_rule(Operation.LIST, directory)

    def visible_deltas(self, deltas: Sequence[Delta]) -> Sequence[Delta]:
        if self.policy.allows_everything and not self._passed_over:
            return deltas
        return [delta for delta in deltas if self.may_show(delta.path)]

    def requests_of(self, plan: Plan) -> Iterator[Request]:
        """For a plan that no edit describes. A directory that is made for what it holds needs no leave of its own."""
        forward, sides = Relocation(plan.moves), {delta.path: delta for delta in plan.deltas}
        holders, carried = {parent(path) for path, _, after in plan.deltas if after}, {}
        for source, destination in plan.moves:
            yield from self.transfer(
                Operation.MOVE, source, destination, MutableTree(plan.source).walk(source)
            )
        for path, before, _ in plan.deltas:
            if before and (place := forward.forward(path)) in sides and place and sides[place].after:
                carried[place] = before
            elif before:
                yield Request(Operation.REMOVE, (path,), self.author)
        for path, _, after in plan.deltas:
            old = carried.get(path)
            if after and old and old.kind is not after.kind:
                yield Request(Operation.REMOVE, (path,), self.author)
            if after and not same_content(old, after) and not (after.is_directory and path in holders):
                yield Request(CREATE_OPERATIONS[after.kind], (path,), self.author)
            if after and old and old.kind is after.kind and old.mode != after.mode:
                yield Request(Operation.CHMOD, (path,), self.author)

    def transfer(
        self, operation: Operation, source: str, destination: str, entries: Iterable[tuple[str, Entry]]
    ) -> Iterator[Request]:
        """Under another name a file could be read by other rules, so it takes the right to read it."""
        for path, entry in entries:
            yield Request(operation, (path, relocate(path, source, destination)), self.author)
            if not entry.is_directory:
                yield Request(_reading(entry.kind), (path,), self.author)

    def check_plan(self, plan: Plan) -> None:
        # What a move only carries along is not written, so it may be a repository.
        written = [action.path for action in plan.actions] + [move.source for move in plan.moves]
        created = {action.path for action in plan.actions if action.op is Op.CREATE}
        arrived = created | {move.destination for move in plan.moves}
        written += [path for path, _, after in plan.deltas if after and enclosing(path, arrived) in created]
        for path in written:
            self.check_writable(path)
        for path in [move.source for move in plan.moves] + [
            each.path for each in plan.actions if each.op is Op.REMOVE
        ]:
            self.check_may_leave(path)

    def check_may_leave(self, path: str) -> None:
        if path in self._layout.mount_ancestors:
            what = "the root" if path == ROOT else "a mount, or a directory that holds one,"
            raise NotPermittedError(f"{what} cannot be moved, removed or replaced.", path=path)
        for top in self._passed_over:
            if is_within(top, path):
                raise NotPermittedError(f"it holds {self._what(top)}.", path=path)

    def check_writable(self, path: str) -> None:
        mount = self._layout.mount_of(path)
        if mount is None:
            mounts = ", ".join(sorted(self._layout.mount_points))
            raise DeniedError("it is in no mount.", path=path, hint=f"The mounts are {mounts}.")
        if mount in self._layout.read_only:
            raise DeniedError(
                f"the {'workspace' if mount == ROOT else f'mount {mount}'} is read-only.", path=path
            )
        for name in parts(path):
            if is_repository_name(name):
                raise NotPermittedError(f"treehold never writes a repository's {name}.", path=path)
            if is_temporary_name(name):
                raise NotPermittedError("this name has the form of treehold's temporary files.", path=path)
        if (top := enclosing(path, self._passed_over)) is not None:
            raise NotPermittedError(f"this is {self._what(top)}.", path=path)

    def _what(self, top: str) -> str:
        point = self._passed_over[top]
        return "treehold's own store" if point is None else f"a directory that is mounted at {point}"
