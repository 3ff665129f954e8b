"""`AsyncWorkspace`: the same code, in worker threads."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from treehold._change.filechange import Effect
from treehold._fs.protocol import FileSystem
from treehold._paths.names import PathArgument
from treehold._workspace.events import AsyncEvents
from treehold._workspace.mounting import Source
from treehold._workspace.options import Options
from treehold._workspace.results import Record, Step
from treehold._workspace.threads import in_thread
from treehold._workspace.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")


def _awaited(
    method: Callable[Concatenate[Workspace, P], T],
) -> "Callable[Concatenate[AsyncWorkspace, P], Coroutine[Any, Any, T]]":
    async def twin(self: "AsyncWorkspace", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await in_thread(lambda: method(self._workspace, *arguments, **keywords))

    functools.update_wrapper(twin, method)
    return twin


class AsyncWorkspace:
    """Has the methods of `Workspace`, awaited. It can be awaited itself, or used in `async with`."""

    def __init__(
        self,
        filesystem: FileSystem | None = None,
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._workspace = Workspace(filesystem, store=store, **options)

    @classmethod
    def open(
        cls,
        root: Source | Mapping[str, Source],
        /,
        *,
        store: PathArgument | None = None,
        **options: Unpack[Options],
    ) -> Self:
        workspace = cls.__new__(cls)
        workspace._workspace = Workspace.open(root, store=store, **options)
        return workspace

    read = _awaited(Workspace.read)
    read_bytes = _awaited(Workspace.read_bytes)
    read_text = _awaited(Workspace.read_text)
    read_json = _awaited(Workspace.read_json)
    read_link = _awaited(Workspace.read_link)
    exists = _awaited(Workspace.exists)
    info = _awaited(Workspace.info)
    list = _awaited(Workspace.list)
    tree = _awaited(Workspace.tree)
    write_text = _awaited(Workspace.write_text)
    write_bytes = _awaited(Workspace.write_bytes)
    write_json = _awaited(Workspace.write_json)
    append_text = _awaited(Workspace.append_text)
    append_bytes = _awaited(Workspace.append_bytes)
    replace = _awaited(Workspace.replace)
    insert = _awaited(Workspace.insert)
    replace_across = _awaited(Workspace.replace_across)
    patch = _awaited(Workspace.patch)
    mkdir = _awaited(Workspace.mkdir)
    remove = _awaited(Workspace.remove)
    copy = _awaited(Workspace.copy)
    move = _awaited(Workspace.move)
    symlink = _awaited(Workspace.symlink)
    hardlink = _awaited(Workspace.hardlink)
    chmod = _awaited(Workspace.chmod)
    import_archive = _awaited(Workspace.import_archive)
    apply = _awaited(Workspace.apply)
    preview = _awaited(Workspace.preview)
    archive = _awaited(Workspace.archive)
    checkpoint = _awaited(Workspace.checkpoint)
    checkpoints = _awaited(Workspace.checkpoints)
    diff = _awaited(Workspace.diff)
    status = _awaited(Workspace.status)
    steps = _awaited(Workspace.steps)
    history = _awaited(Workspace.history)
    restore = _awaited(Workspace.restore)
    undo = _awaited(Workspace.undo)
    redo = _awaited(Workspace.redo)
    accept_root = _awaited(Workspace.accept_root)
    compact = _awaited(Workspace.compact)
    verify = _awaited(Workspace.verify)
    storage = _awaited(Workspace.storage)
    sync = _awaited(Workspace.sync)
    close = _awaited(Workspace.close)

    def events(
        self,
        path: PathArgument = ".",
        *,
        debounce: float = 0.1,
        glob: str | Sequence[str] | None = None,
        effects: Effect | str | Iterable[Effect | str] | None = None,
    ) -> AsyncEvents:
        return AsyncEvents(
            lambda: self._workspace.events(path, debounce=debounce, glob=glob, effects=effects)
        )

    @contextlib.asynccontextmanager
    async def record(
        self, *, author: str | None = None, label: str | None = None, step: str | Step | None = None
    ) -> AsyncIterator[Step]:
        workspace, ending = self._workspace, contextlib.ExitStack()
        try:
            recorded = await in_thread(
                lambda: ending.enter_context(workspace._recording(author, label, step))
            )
            with workspace._core.inside(recorded.id):
                yield recorded
        finally:
            await in_thread(ending.close)

    @property
    def recoveries(self) -> tuple[Record, ...]:
        return self._workspace.recoveries

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.close()
