"""A toolbox for pydantic-ai: as a toolset, or as the backend of pydantic-ai's own workspace tools."""

import posixpath
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from treehold import Info, Kind, TransactionEndedError, TreeholdError, UnavailableError
from treehold.integrations import _requires_extra
from treehold.integrations._files import Files, absolute_root, real_path, relative_within, target_info
from treehold.tools import Toolbox
from treehold.tools._toolbox import in_order

with _requires_extra("pydantic-ai"):
    from pydantic_ai import BinaryContent, FunctionToolset, Tool, ToolFailed
    from pydantic_ai.workspaces import FileEntry, WorkspaceError, WorkspaceRef, WorkspaceUnavailableError

__all__ = ["TreeholdBackend", "toolset"]

T = TypeVar("T")


def toolset(toolbox: Toolbox, /) -> FunctionToolset[Any]:
    """Return a toolbox's tools, for `Agent(toolsets=[...])`."""
    return FunctionToolset([_tool(toolbox, definition) for definition in toolbox.definitions()])


def _tool(toolbox: Toolbox, definition: dict[str, Any]) -> Tool[Any]:
    name = definition["name"]

    async def call(**arguments: Any) -> object:
        result = await toolbox.acall(name, arguments)
        if result.is_error:
            raise ToolFailed(result.text)
        if result.image is None:
            return result.text
        return [result.text, BinaryContent(result.image.data, media_type=result.image.media_type)]

    return Tool.from_schema(call, name, definition["description"], definition["parameters"])


class TreeholdBackend:
    """A pydantic-ai workspace backend on a toolbox's files, under its author and rules.

    It runs no commands. A path is absolute, or relative to the working directory.

    Attributes:
        ref: What pydantic-ai identifies the workspace by.
    """

    def __init__(self, toolbox: Toolbox, /) -> None:
        self._toolbox = toolbox
        self._root = absolute_root(toolbox.files(only_reads=True))
        self.ref = WorkspaceRef(provider="treehold", id=self._root)

    async def working_dir(self) -> str:
        """Return the root's path on this machine, or `/workspace` if it is on no disk."""
        await self.exists(self._root)  # This raises if the root has gone.
        return self._root

    async def realpath(self, path: str) -> str:
        """Return an absolute path with the symlinks inside the workspace resolved."""
        return await self._read(path, lambda files: real_path(files, path))

    async def exists(self, path: str) -> bool:
        """Return whether there is an entry at a path."""
        return await self._read(path, lambda files: files.exists(self._relative(path)))

    async def read_bytes(self, path: str) -> bytes:
        """Return a file's bytes."""
        return await self._read(path, lambda files: files.read_bytes(self._relative(path)))

    async def stat(self, path: str) -> FileEntry:
        """Describe a path. A symlink is described as what it leads to."""
        return await self._read(path, lambda files: self._file_entry(files, files.info(self._relative(path))))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        """Describe each entry of a directory, as `stat` does."""

        def list_entries(files: Files) -> list[FileEntry]:
            return [self._file_entry(files, info) for info in files.list(self._relative(path))]

        return await self._read(path, list_entries)

    async def write_bytes(self, path: str, data: bytes) -> None:
        """Create or overwrite a file, and make its missing parents."""
        await self._run(path, lambda files: files.write_bytes(self._relative(path), data))

    async def make_dir(self, path: str) -> None:
        """Make a directory and its missing parents. It may exist already."""
        await self._run(path, lambda files: files.mkdir(self._relative(path)))

    async def remove(self, path: str) -> None:
        """Remove a file, or a directory with everything in it."""
        holds_root = relative_within(posixpath.join(self._root, path), self._root) is not None
        if holds_root:
            raise ValueError("The working directory, and those above it, cannot be removed.")
        await self._run(path, lambda files: files.remove(self._relative(path), recursive=True))

    async def move(self, src: str, dst: str) -> None:
        """Move a file or a directory, replacing what is at `dst`."""
        await self._run(
            src, lambda files: files.move(self._relative(src), self._relative(dst), overwrite=True)
        )

    async def copy(self, src: str, dst: str) -> None:
        """Copy a file or a directory, replacing what is at `dst`."""
        await self._run(
            src, lambda files: files.copy(self._relative(src), self._relative(dst), overwrite=True)
        )

    async def _read(self, path: str, operation: Callable[[Files], T]) -> T:
        return await self._run(path, operation, only_reads=True)

    async def _run(self, path: str, operation: Callable[[Files], T], *, only_reads: bool = False) -> T:
        """Run an operation in a worker thread, and raise its errors as pydantic-ai's, about `path`."""
        try:
            return await in_order(
                self._toolbox,
                lambda: operation(self._toolbox.files(only_reads=only_reads)),
                only_reads=only_reads,
            )
        except TreeholdError as error:
            raise _translate_error(error, path) from error

    def _relative(self, path: str) -> str:
        """Return the workspace path for one of pydantic-ai's paths."""
        relative = relative_within(self._root, posixpath.join(self._root, path))
        if relative is None:
            raise PermissionError(f"{path} is outside the workspace.")
        return relative

    def _file_entry(self, files: Files, info: Info) -> FileEntry:
        path = posixpath.normpath(posixpath.join(self._root, info.path))
        target = target_info(files, info)
        return FileEntry(
            name=posixpath.basename(path),
            path=path,
            is_dir=target.kind is Kind.DIRECTORY,
            size=target.size if target.kind is Kind.FILE else None,
        )


def _translate_error(error: TreeholdError, path: str) -> Exception:
    """Return the error that pydantic-ai expects. Its tools show it to the model, so it says no more than ours."""
    message = Toolbox.explain(error)
    if isinstance(error, UnavailableError | TransactionEndedError):
        return WorkspaceUnavailableError(message)
    if isinstance(error, OSError):
        return OSError(error.errno, message, path)
    if isinstance(error, ValueError):
        return ValueError(f"{path}: {message}")
    return WorkspaceError(f"{path}: {message}")
