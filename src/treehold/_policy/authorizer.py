"""The permission checks that every read and every plan passes."""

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
"""The operation that creates each kind of entry."""


def _read_operation(kind: Kind) -> Operation:
    return Operation.READ_LINK if kind is Kind.SYMLINK else Operation.READ_FILE


class Authorizer:
    """Checks what one author does against the user's rules, and against the limits that no rule can lift.

    Those limits protect read-only mounts, repositories, and the *hidden directories*: a store, or another
    mount's directory, that lies inside the tree.

    The `check_` methods raise. The `may_` methods are for operations on many paths: they never ask for
    approval, and count a path that would need one as refused.
    """

    def __init__(self, layout: Layout, policy: Policy, author: str | None) -> None:
        self.policy = policy
        self.author = author
        self._layout = layout
        self._hidden = layout.hidden_directories

    # Reading one path

    def check_read(self, operation: Operation, named: str, resolved: str) -> None:
        """Check a read of a path, both as it was named and as it resolves. Call it inside `with_approvals`."""
        if operation is not Operation.STAT:
            self.check_not_hidden(named, resolved)
        if not self.policy.allows_everything:
            self.policy.authorize(Request(operation, (path,), self.author) for path in (named, resolved))

    def raise_if_denied(self, operation: Operation, path: str) -> None:
        """Raise `DeniedError` if the rules deny an operation on a path. This asks nobody."""
        self.policy.raise_if_denied(Request(operation, (path,), self.author))

    def check_not_hidden(self, named: str, resolved: str) -> None:
        """Raise `DeniedError` if a path that is about to be read lies in a hidden directory."""
        # Even a read of the store does harm: closing a second descriptor on it would drop SQLite's locks.
        hidden = enclosing(resolved, self._hidden)
        if hidden is not None:
            raise DeniedError(f"this is {self._describe_hidden(hidden)}.", path=named)

    # Filtering many paths

    def may(self, operation: Operation, path: str) -> bool:
        """Return whether an operation on a path is allowed without asking."""
        if self._hidden and enclosing(path, self._hidden) is not None:
            return False
        if self.policy.allows_everything:
            return True
        return self.policy.effect(Request(operation, (path,), self.author)) == ALLOW

    def would_ask(self, operation: Operation, path: str) -> bool:
        """Return whether an operation on a path needs an approval."""
        if enclosing(path, self._hidden):
            return False
        return self.policy.effect(Request(operation, (path,), self.author)) == ASK

    def may_show(self, path: str) -> bool:
        """Return whether a path may appear in a listing, a diff or the history."""
        return self.may(Operation.STAT, path)

    def may_read(self, path: str, kind: Kind = Kind.FILE) -> bool:
        """Return whether a file's content, or a symlink's target, may be read."""
        return self.may(_read_operation(kind), path)

    def may_search(self, path: str) -> bool:
        """Return whether a file may be searched. Matches show its content, so it must be readable too."""
        return self.may(Operation.SEARCH, path) and self.may(Operation.READ_FILE, path)

    def may_enter(self, directory: str) -> bool:
        """Return whether a walk may go into a directory.

        Only an explicit rule stops it. With a default of `deny`, something allowed may still lie beneath.
        """
        return not self.policy.is_denied_by_rule(Operation.LIST, directory)

    def visible_deltas(self, deltas: Sequence[Delta]) -> Sequence[Delta]:
        """Return the deltas whose paths may be shown."""
        if self.policy.allows_everything and not self._hidden:
            return deltas
        return [delta for delta in deltas if self.may_show(delta.path)]

    # The requests that a change makes

    def requests_of(self, plan: Plan) -> Iterator[Request]:
        """Yield the requests for a plan that no edits describe, such as that of an undo or a commit.

        A directory that is created only to hold something needs no permission of its own.
        """
        for source, destination in plan.moves:
            entries = MutableTree(plan.source).walk(source)
            yield from self.transfer_requests(Operation.MOVE, source, destination, entries)

        relocation = Relocation(plan.moves)
        remaining = {path for path, _, after in plan.deltas if after}
        earlier_entries: dict[str, Entry] = {}  # By the paths that they have after the moves.
        for path, before, _ in plan.deltas:
            if before is None:
                continue
            new_path = relocation.forward(path)
            if new_path and new_path in remaining:
                earlier_entries[new_path] = before
            else:
                yield Request(Operation.REMOVE, (path,), self.author)

        parents = {parent(path) for path in remaining}
        for path, _, after in plan.deltas:
            if after is None:
                continue
            before = earlier_entries.get(path)
            if before and before.kind is not after.kind:
                yield Request(Operation.REMOVE, (path,), self.author)
            if not same_content(before, after) and not (after.is_directory and path in parents):
                yield Request(CREATE_OPERATIONS[after.kind], (path,), self.author)
            if before and before.kind is after.kind and before.mode != after.mode:
                yield Request(Operation.CHMOD, (path,), self.author)

    def transfer_requests(
        self, operation: Operation, source: str, destination: str, entries: Iterable[tuple[str, Entry]]
    ) -> Iterator[Request]:
        """Yield the requests to copy, move or link `entries`, which are at or beneath `source`.

        Other rules may apply to a file under its new name, so this also needs permission to read it.
        """
        for path, entry in entries:
            yield Request(operation, (path, relocate(path, source, destination)), self.author)
            if not entry.is_directory:
                yield Request(_read_operation(entry.kind), (path,), self.author)

    # The limits that no rule can lift

    def check_plan(self, plan: Plan) -> None:
        """Check that a plan writes and removes only what treehold ever may."""
        move_sources = [move.source for move in plan.moves]
        created = {action.path for action in plan.actions if action.op is Op.CREATE}
        arrived = created | {move.destination for move in plan.moves}
        # What a move only carries along is not written, so it may hold a repository.
        written = [action.path for action in plan.actions] + move_sources
        written += [path for path, _, after in plan.deltas if after and enclosing(path, arrived) in created]
        for path in written:
            self.check_writable(path)

        removed = [action.path for action in plan.actions if action.op is Op.REMOVE]
        for path in move_sources + removed:
            self.check_removable(path)

    def check_removable(self, path: str) -> None:
        """Check that a path can be moved, removed or replaced: it holds no mount and no hidden directory."""
        if path in self._layout.mount_ancestors:
            what = "the root" if path == ROOT else "a mount, or a directory that holds one,"
            raise NotPermittedError(f"{what} cannot be moved, removed or replaced.", path=path)
        for hidden in self._hidden:
            if is_within(hidden, path):
                raise NotPermittedError(f"it holds {self._describe_hidden(hidden)}.", path=path)

    def check_writable(self, path: str) -> None:
        """Check that a path is in a writable mount, and belongs neither to a repository nor to treehold."""
        mount = self._layout.mount_of(path)
        if mount is None:
            mounts = ", ".join(sorted(self._layout.mount_points))
            raise DeniedError("it is in no mount.", path=path, hint=f"The mounts are {mounts}.")
        if mount in self._layout.read_only:
            what = "workspace" if mount == ROOT else f"mount {mount}"
            raise DeniedError(f"the {what} is read-only.", path=path)
        # Both kinds of name start with a dot, so most paths need no test of each name.
        if "/." in f"/{path}":
            for name in parts(path):
                if is_repository_name(name):
                    raise NotPermittedError(f"treehold never writes a repository's {name}.", path=path)
                if is_temporary_name(name):
                    raise NotPermittedError(
                        "this name has the form of treehold's temporary files.", path=path
                    )
        hidden = enclosing(path, self._hidden)
        if hidden is not None:
            raise NotPermittedError(f"this is {self._describe_hidden(hidden)}.", path=path)

    def _describe_hidden(self, directory: str) -> str:
        mount_point = self._hidden[directory]
        if mount_point is None:
            return "treehold's own store"
        return f"a directory that is mounted at {mount_point}"
