"""For pydantic-ai: a workspace backend, and a toolset."""

import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from treehold import Info, Kind, Transaction, UnavailableError, Workspace
from treehold.integrations import _needing
from treehold.integrations._files import leads_to_directory
from treehold.tools import Toolbox

with _needing("pydantic-ai"):
    import anyio.to_thread
    from pydantic_ai import BinaryContent, FunctionToolset, Tool
    from pydantic_ai.workspaces import FileEntry, WorkspaceRef, WorkspaceUnavailableError

T = TypeVar("T")


def toolset(toolbox: Toolbox) -> FunctionToolset[Any]:
    def tool(definition: dict[str, Any]) -> Tool[Any]:
        async def call(**arguments: Any) -> object:
            result = await toolbox.acall(definition["name"], arguments)
            image = result.image
            return (
                result.text
                if image is None
                else [result.text, BinaryContent(image.data, media_type=image.media_type)]
            )

        return Tool.from_schema(call, definition["name"], definition["description"], definition["parameters"])

    return FunctionToolset(list(map(tool, toolbox.definitions())))


class TreeholdBackend:
    """Files only: it runs no commands. Its working directory is the root's on this machine, or else `/workspace`."""

    def __init__(self, files: Workspace | Transaction, /, *, author: str | None = None) -> None:
        self._files = Toolbox(files, author=author).files()
        self._root = (files.parent if isinstance(files, Transaction) else files).root
        self._top = str(self._root or "/workspace")
        self.ref = WorkspaceRef(provider="treehold", id=self._top)

    async def working_dir(self) -> str:
        return self._top

    async def read_bytes(self, path: str) -> bytes:
        return await _run(lambda: self._files.read_bytes(self._inner(path)))

    async def write_bytes(self, path: str, data: bytes) -> None:
        await _run(lambda: self._files.write_bytes(self._inner(path), data))

    async def stat(self, path: str) -> FileEntry:
        return await _run(lambda: self._entry(path, self._files.info(self._inner(path))))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return await _run(
            lambda: [
                self._entry(posixpath.join(path, each.name), each)
                for each in self._files.list(self._inner(path))
            ]
        )

    async def make_dir(self, path: str) -> None:
        await _run(lambda: self._files.mkdir(self._inner(path)))

    async def remove(self, path: str) -> None:
        if Path(self._top).is_relative_to(posixpath.normpath(path)):
            raise ValueError("The working directory, and those above it, cannot be removed.")
        await _run(lambda: self._files.remove(self._inner(path), recursive=True))

    async def exists(self, path: str) -> bool:
        return await _run(lambda: self._files.exists(self._inner(path)))

    async def move(self, src: str, dst: str) -> None:
        await _run(lambda: self._files.move(self._inner(src), self._inner(dst), overwrite=True))

    async def copy(self, src: str, dst: str) -> None:
        await _run(lambda: self._files.copy(self._inner(src), self._inner(dst), overwrite=True))

    def _inner(self, path: str) -> str:
        inner = posixpath.relpath(posixpath.join(self._top, path), self._top)
        if inner.split("/")[0] == "..":
            raise PermissionError(f"{path} is outside the workspace.")
        return inner

    def _entry(self, path: str, info: Info) -> FileEntry:
        is_dir = info.kind is Kind.DIRECTORY or (
            info.kind is Kind.SYMLINK and leads_to_directory(self._files, info.path)
        )
        size = info.size if info.kind is Kind.FILE else None
        return FileEntry(name=posixpath.basename(path), path=path, is_dir=is_dir, size=size)


async def _run(work: Callable[[], T]) -> T:
    try:
        return await anyio.to_thread.run_sync(work)
    except UnavailableError as error:
        raise WorkspaceUnavailableError(Toolbox.explain(error)) from error
