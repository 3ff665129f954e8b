"""The methods that begin and find transactions."""

import os

from treehold._arguments import check_text
from treehold._context.resources import Claim, Core
from treehold._errors import ExistsError, InvalidArgumentError, NotFoundError
from treehold._history.result_builder import ResultBuilder
from treehold._history.revisions import check_label
from treehold._store.tables.transactions import TransactionRow
from treehold._workspace.transaction import Transaction

_MAX_NAME = 200


class WorkingApart:
    _core: Core
    _present: ResultBuilder

    def begin(self, name: str | None = None, /, *, label: str | None = None) -> Transaction:
        """Start a draft from the tree as it is now. One with a name outlives this process."""
        check_text("a name", name)
        check_label(label)
        if name is not None and len(name) > _MAX_NAME:
            raise InvalidArgumentError(f"a draft's name cannot be longer than {_MAX_NAME} characters.")
        core, store, claim = self._core, self._core.store, "transaction-" + os.urandom(8).hex()
        ending = Claim(core, claim) if name is None else None
        with (
            core.snapshotter.locked_snapshot(complete=True) as now,
            store.transaction(durable=name is not None),
        ):
            if name is not None and store.transactions.named(name):
                raise ExistsError(
                    f"there is a draft {name!r} already.", hint="Resume it, or choose another name."
                )
            row = TransactionRow(
                name, label, core.author, claim, now.tree, now.tree, now.heads, store.records.last_sequence()
            )
            store.transactions.add(row)
        return Transaction(core, self._present, row, ending=ending, is_new=True)

    def transaction(self, name: str | None = None, /, *, label: str | None = None) -> Transaction:
        """`begin`, for a `with` block: it commits on exit, and is discarded after an exception."""
        return self.begin(name, label=label)

    def resume(self, name: str, /) -> Transaction:
        check_text("a name", name or "")
        if (row := self._core.store.transactions.named(name)) is None:
            raise NotFoundError(
                f"there is no draft {name!r}.", hint="It may have been committed or discarded."
            )
        return Transaction(self._core, self._present, row)

    def transactions(self) -> list[Transaction]:
        """The named ones, oldest first."""
        return [
            Transaction(self._core, self._present, row)
            for row in self._core.store.transactions.all()
            if row.name
        ]
