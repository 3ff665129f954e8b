"""The one gate that every read and every plan passes."""

from collections.abc import Sequence
from enum import StrEnum

from treehold._change.plan import Plan
from treehold._errors import DeniedError, NotPermittedError
from treehold._paths.layout import Layout
from treehold._paths.names import ROOT, enclosing, is_repository_name, is_temporary_name, is_within, parts
from treehold._store.entries import Delta
from treehold._store.journal import Op


class Operation(StrEnum):
    STAT = "stat"
    LIST = "list"
    READ = "read"
    READ_LINK = "read_link"


class Gate:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._passed_over = layout.passed_over

    def check_read(self, operation: Operation, named: str, resolved: str) -> None:
        # Closing a second descriptor on the database would drop SQLite's locks.
        if operation is not Operation.STAT and (top := enclosing(resolved, self._passed_over)) is not None:
            raise DeniedError(f"this is {self._what(top)}.", path=named)

    def check_source(self, named: str, resolved: str) -> None:
        """An edit takes content from here, without changing it."""
        self.check_read(Operation.READ, named, resolved)

    def may_show(self, path: str) -> bool:
        """Whether a path may appear in a listing, a diff or history."""
        return not self._passed_over or enclosing(path, self._passed_over) is None

    def shown(self, deltas: Sequence[Delta]) -> Sequence[Delta]:
        return [delta for delta in deltas if self.may_show(delta.path)] if self._passed_over else deltas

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
        if path in self._layout.ways:
            what = "the root" if path == ROOT else "a mount, or a directory that holds one,"
            raise NotPermittedError(f"{what} cannot be moved, removed or replaced.", path=path)
        for top in self._passed_over:
            if is_within(top, path):
                raise NotPermittedError(f"it holds {self._what(top)}.", path=path)

    def check_writable(self, path: str) -> None:
        mount = self._layout.mount_of(path)
        if mount is None:
            mounts = ", ".join(sorted(self._layout.points))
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
