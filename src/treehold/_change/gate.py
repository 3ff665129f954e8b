"""The one gate that every read and every plan passes."""

from collections.abc import Sequence
from enum import StrEnum

from treehold._change.plan import Plan
from treehold._errors import DeniedError, NotPermittedError
from treehold._paths.names import enclosing, is_repository_name, is_temporary_name, is_within, parts
from treehold._store.entries import Delta
from treehold._store.journal import Op


class Operation(StrEnum):
    STAT = "stat"
    LIST = "list"
    READ = "read"
    READ_LINK = "read_link"


class Gate:
    def __init__(self, stores: frozenset[str], *, read_only: bool) -> None:
        self._stores = stores
        self._read_only = read_only

    def check_read(self, operation: Operation, named: str, resolved: str) -> None:
        # Closing a second descriptor on the database would drop SQLite's locks.
        if operation is not Operation.STAT and enclosing(resolved, self._stores) is not None:
            raise DeniedError("this is treehold's own store.", path=named)

    def check_source(self, named: str, resolved: str) -> None:
        """An edit takes content from here, without changing it."""
        self.check_read(Operation.READ, named, resolved)

    def may_show(self, path: str) -> bool:
        """Whether a path may appear in a listing, a diff or history."""
        return enclosing(path, self._stores) is None

    def shown(self, deltas: Sequence[Delta]) -> Sequence[Delta]:
        return [delta for delta in deltas if self.may_show(delta.path)] if self._stores else deltas

    def check_plan(self, plan: Plan) -> None:
        # What a move only carries along is not written, so it may be a repository.
        written = [action.path for action in plan.actions] + [move.source for move in plan.moves]
        created = {action.path for action in plan.actions if action.op is Op.CREATE}
        arrived = created | {move.destination for move in plan.moves}
        written += [path for path, _, after in plan.deltas if after and enclosing(path, arrived) in created]
        for path in written:
            self.check_writable(path)
        for source, _ in plan.moves:
            if any(is_within(store, source) for store in self._stores):
                raise NotPermittedError("it holds treehold's own store.", path=source)

    def check_writable(self, path: str) -> None:
        if self._read_only:
            raise DeniedError("the workspace is read-only.", path=path)
        for name in parts(path):
            if is_repository_name(name):
                raise NotPermittedError(f"treehold never writes a repository's {name}.", path=path)
            if is_temporary_name(name):
                raise NotPermittedError("this name has the form of treehold's temporary files.", path=path)
        if enclosing(path, self._stores) is not None:
            raise NotPermittedError("this is treehold's own store.", path=path)
