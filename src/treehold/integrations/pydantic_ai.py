"""For pydantic-ai: a workspace backend, and a toolset."""

import posixpath
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from treehold import Info, Kind, TreeholdError, UnavailableError
from treehold.integrations import _needing
from treehold.integrations._files import Files, beneath, followed, real_path, top_of
from treehold.tools import Toolbox

with _needing("pydantic-ai"):
    import anyio.to_thread
    from pydantic_ai import BinaryContent, FunctionToolset, Tool, ToolFailed
    from pydantic_ai.workspaces import FileEntry, WorkspaceError, WorkspaceRef, WorkspaceUnavailableError

__all__ = ["TreeholdBackend", "toolset"]
T = TypeVar("T")


def toolset(toolbox: Toolbox, /) -> FunctionToolset[Any]:
    def tool(definition: dict[str, Any]) -> Tool[Any]:
        async def call(**arguments: Any) -> object:
            result = await toolbox.acall(definition["name"], arguments)
            if result.is_error:
                raise ToolFailed(result.text)
            if (image := result.image) is None:
                return result.text
            return [result.text, BinaryContent(image.data, media_type=image.media_type)]

        return Tool.from_schema(call, definition["name"], definition["description"], definition["parameters"])

    return FunctionToolset(list(map(tool, toolbox.definitions())))


class TreeholdBackend:
    """Files only: it runs no commands. Its working directory is the root's on this machine, or else `/workspace`."""

    def __init__(self, toolbox: Toolbox, /) -> None:
        self._toolbox = toolbox
        self._top = top_of(toolbox.files(only_reads=True))
        self.ref = WorkspaceRef(provider="treehold", id=self._top)

    async def working_dir(self) -> str:
        await self.exists(self._top)  # It raises if the root has gone.
        return self._top

    async def realpath(self, path: str) -> str:
        return await self._read(path, lambda files: real_path(files, path))

    async def exists(self, path: str) -> bool:
        return await self._read(path, lambda files: files.exists(self._inner(path)))

    async def read_bytes(self, path: str) -> bytes:
        return await self._read(path, lambda files: files.read_bytes(self._inner(path)))

    async def stat(self, path: str) -> FileEntry:
        return await self._read(path, lambda files: self._entry(files, files.info(self._inner(path))))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return await self._read(
            path, lambda files: [self._entry(files, each) for each in files.list(self._inner(path))]
        )

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self._run(path, lambda files: files.write_bytes(self._inner(path), data))

    async def make_dir(self, path: str) -> None:
        await self._run(path, lambda files: files.mkdir(self._inner(path)))

    async def remove(self, path: str) -> None:
        if beneath(posixpath.join(self._top, path), self._top):
            raise ValueError("The working directory, and those above it, cannot be removed.")
        await self._run(path, lambda files: files.remove(self._inner(path), recursive=True))

    async def move(self, src: str, dst: str) -> None:
        await self._run(src, lambda files: files.move(self._inner(src), self._inner(dst), overwrite=True))

    async def copy(self, src: str, dst: str) -> None:
        await self._run(src, lambda files: files.copy(self._inner(src), self._inner(dst), overwrite=True))

    async def _read(self, path: str, work: Callable[[Files], T]) -> T:
        return await self._run(path, work, only_reads=True)

    async def _run(self, path: str, work: Callable[[Files], T], *, only_reads: bool = False) -> T:
        try:
            return await anyio.to_thread.run_sync(lambda: work(self._toolbox.files(only_reads=only_reads)))
        except TreeholdError as error:
            raise _translated(error, path) from error

    def _inner(self, path: str) -> str:
        if (inner := beneath(self._top, posixpath.join(self._top, path))) is None:
            raise PermissionError(f"{path} is outside the workspace.")
        return inner

    def _entry(self, files: Files, info: Info) -> FileEntry:
        path = posixpath.normpath(posixpath.join(self._top, info.path))
        info = files.info(followed(files, info.path)) if info.kind is Kind.SYMLINK else info
        size = info.size if info.kind is Kind.FILE else None
        return FileEntry(
            name=posixpath.basename(path), path=path, is_dir=info.kind is Kind.DIRECTORY, size=size
        )


def _translated(error: TreeholdError, path: str) -> Exception:
    """Tools show these to the model, so they say no more than the toolbox would."""
    words = Toolbox.explain(error)
    if isinstance(error, UnavailableError) or error.code == "transaction_ended":
        return WorkspaceUnavailableError(words)
    if isinstance(error, OSError):
        return OSError(error.errno, words, path)
    return (ValueError if isinstance(error, ValueError) else WorkspaceError)(f"{path}: {words}")
