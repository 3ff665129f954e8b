"""`AsyncWorkspace`: the same code, in worker threads."""

import contextlib
from collections.abc import AsyncIterator, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self, Unpack

from treehold._context.mounts import MountSource
from treehold._context.options import Options
from treehold._fs.protocol import FileSystem
from treehold._paths.names import PathArgument, Paths
from treehold._results.file_change import Effect
from treehold._results.history import Record, Step
from treehold._threads import in_thread
from treehold._watch.stream import AsyncEvents
from treehold._workspace.async_conversation import AsyncConversation
from treehold._workspace.async_files import AsyncFiles, awaited
from treehold._workspace.async_transaction import AsyncTransaction
from treehold._workspace.workspace import Workspace


class AsyncWorkspace(AsyncFiles[Workspace]):
    """Has the methods of `Workspace`, awaited. It can be awaited itself, or used in `async with`."""

    def __init__(
        self,
        filesystem: FileSystem | None = None,
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._twin = Workspace(filesystem, store=store, **options)

    @classmethod
    def open(
        cls,
        root: MountSource | Mapping[str, MountSource],
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> Self:
        workspace = cls.__new__(cls)
        workspace._twin = Workspace.open(root, store=store, **options)
        return workspace

    checkpoint = awaited(Workspace.checkpoint)
    checkpoints = awaited(Workspace.checkpoints)
    diff = awaited(Workspace.diff)
    status = awaited(Workspace.status)
    steps = awaited(Workspace.steps)
    history = awaited(Workspace.history)
    restore = awaited(Workspace.restore)
    undo = awaited(Workspace.undo)
    redo = awaited(Workspace.redo)
    accept_root = awaited(Workspace.accept_root)
    compact = awaited(Workspace.compact)
    build_index = awaited(Workspace.build_index)
    instructions = awaited(Workspace.instructions)
    abandon = awaited(Workspace.abandon)
    verify = awaited(Workspace.verify)
    storage = awaited(Workspace.storage)
    sync = awaited(Workspace.sync)
    close = awaited(Workspace.close)

    async def begin(self, name: str | None = None, /, *, label: str | None = None) -> AsyncTransaction:
        return AsyncTransaction(await in_thread(lambda: self._twin.begin(name, label=label)))

    @contextlib.asynccontextmanager
    async def transaction(
        self, name: str | None = None, /, *, label: str | None = None
    ) -> AsyncIterator[AsyncTransaction]:
        async with await self.begin(name, label=label) as transaction:
            yield transaction

    async def conversation(self, id: str, /, **options: Any) -> AsyncConversation:
        return AsyncConversation(await in_thread(lambda: self._twin.conversation(id, **options)))

    async def resume(self, name: str, /) -> AsyncTransaction:
        return AsyncTransaction(await in_thread(lambda: self._twin.resume(name)))

    async def transactions(self) -> Sequence[AsyncTransaction]:
        return [*map(AsyncTransaction, await in_thread(self._twin.transactions))]

    def events(
        self,
        path: PathArgument = ".",
        *,
        debounce: float = 0.1,
        glob: str | Sequence[str] | None = None,
        effects: Effect | str | Iterable[Effect | str] | None = None,
    ) -> AsyncEvents:
        return AsyncEvents(lambda: self._twin.events(path, debounce=debounce, glob=glob, effects=effects))

    @contextlib.asynccontextmanager
    async def record(
        self,
        *,
        author: str | None = None,
        label: str | None = None,
        step: str | Step | None = None,
        conversation: AsyncConversation | None = None,
        save: Paths = None,
    ) -> AsyncIterator[Step]:
        workspace, ending = self._twin, contextlib.ExitStack()
        try:
            recorded = await in_thread(
                lambda: ending.enter_context(
                    workspace._recording(
                        author, label, step, conversation._twin if conversation else None, save
                    )
                )
            )
            with workspace._core.inside(recorded.id):
                yield recorded
        finally:
            await in_thread(ending.close)

    @property
    def root(self) -> Path | None:
        return self._twin.root

    @property
    def read_only(self) -> bool:
        return self._twin.read_only

    @property
    def recoveries(self) -> tuple[Record, ...]:
        return self._twin.recoveries

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.close()
