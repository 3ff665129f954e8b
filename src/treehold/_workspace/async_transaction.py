"""`AsyncTransaction`: the same code, in worker threads."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from treehold._history.applied import Applied
from treehold._paths.names import PathArgument
from treehold._threads import in_thread
from treehold._workspace.async_files import AsyncFiles, awaited
from treehold._workspace.transaction import Transaction

if TYPE_CHECKING:
    from treehold._workspace.asynchronous import AsyncWorkspace


class AsyncTransaction(AsyncFiles[Transaction]):
    """Has the methods of `Transaction`, awaited."""

    def __init__(self, transaction: Transaction) -> None:
        self._twin = transaction
        self.label: str | None = transaction.label
        self.author: str | None = transaction.author
        self.time: datetime = transaction.time

    diff = awaited(Transaction.diff)
    status = awaited(Transaction.status)
    commit = awaited(Transaction.commit)
    rebase = awaited(Transaction.rebase)
    resolve = awaited(Transaction.resolve)
    discard = awaited(Transaction.discard)
    environment = awaited(Transaction.environment)

    @property
    def name(self) -> str | None:
        return self._twin.name

    @property
    def parent(self) -> "AsyncWorkspace":
        from treehold._workspace.asynchronous import AsyncWorkspace

        workspace = AsyncWorkspace.__new__(AsyncWorkspace)
        workspace._twin = self._twin.parent
        return workspace

    @property
    def result(self) -> Applied | None:
        return self._twin.result

    @property
    def directory(self) -> Path | None:
        return self._twin.directory

    @contextlib.asynccontextmanager
    async def checkout(self, *, share: Sequence[PathArgument] | None = None) -> AsyncIterator[Path]:
        ending = contextlib.ExitStack()
        try:
            yield await in_thread(lambda: ending.enter_context(self._twin.checkout(share=share)))
        finally:
            await in_thread(ending.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await in_thread(lambda: self._twin.__exit__(kind, error, traceback))
