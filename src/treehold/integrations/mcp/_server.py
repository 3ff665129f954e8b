"""Serving over stdio, in both eras of the protocol."""

import asyncio
import contextlib
import importlib.metadata
import os
import urllib.parse
import warnings
from collections.abc import Awaitable, Collection, Sequence
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from treehold import TreeholdError
from treehold.integrations.mcp._compat import Compat
from treehold.integrations.mcp._directories import Directories, Settings
from treehold.tools import ToolResult
from treehold.tools._arguments import from_json

_MODERN = "2026-07-28"
_PROGRESS_EVERY = 0.25
_PATH_KEYS = ("path", "source", "root", "destination")

_Context = ServerRequestContext[Any]


def serve(
    directories: Sequence[str],
    /,
    *,
    read_only: bool = False,
    draft: str | None = None,
    author: str | None = None,
    compat: bool = False,
    refused_roots: Collection[str] = (),
) -> None:
    """Until stdin ends. With `compat`, it has the tools of the reference filesystem server instead of its own.

    Without an `author` it makes one up, so that two servers cannot undo each other's steps.
    """
    author = author or f"mcp:{os.urandom(4).hex()}"
    with contextlib.closing(Directories(Settings(read_only, draft, author))) as opened:
        opened.allow(directories)
        asyncio.run(_Handlers(opened, Compat(opened) if compat else None, refused_roots).run())


def _listed(value: object) -> list[Any]:
    """A list, in any of the forms that the tools understand."""
    loaded = from_json(value)
    return list(map(from_json, loaded)) if isinstance(loaded, list) else [loaded]


class _Handlers:
    def __init__(
        self, directories: Directories, compat: Compat | None, refused_roots: Collection[str]
    ) -> None:
        self._refused_roots = refused_roots
        self._directories = directories
        self._compat = compat
        self._has_roots = False

    async def run(self) -> None:
        version = importlib.metadata.version("treehold")
        server: Server[Any] = Server(
            "treehold", version=version, on_list_tools=self._list, on_call_tool=self._call
        )
        server.add_notification_handler(
            "notifications/roots/list_changed", types.NotificationParams, self._forget_roots
        )
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())

    async def _list(self, context: _Context, _: object) -> types.ListToolsResult:
        if self._compat is not None:
            definitions = self._compat.definitions()
        else:
            roots = list(self._directories.toolboxes)
            definitions = self._directories.toolboxes[roots[0]].definitions("mcp")
            for each in definitions if len(roots) > 1 else ():
                each["inputSchema"]["properties"]["directory"] = {"type": "string", "enum": roots}
        return types.ListToolsResult(tools=list(map(types.Tool.model_validate, definitions)))

    async def _call(
        self, context: _Context, request: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        arguments = dict(request.arguments or {})
        if self._compat is None:
            return await self._with_progress(context, self._call_own(request.name, arguments))
        if (question := await self._take_roots(context, request)) is not None:
            return question
        return await self._with_progress(
            context, asyncio.to_thread(self._compat.call, request.name, arguments)
        )

    async def _call_own(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        toolboxes = self._directories.toolboxes
        root = arguments.pop("directory", None) if len(toolboxes) > 1 else None
        if root is not None and root not in list(toolboxes):
            error = {"code": "invalid_arguments", "message": "directory must be one of those in the schema."}
            result = ToolResult({"error": error}, f"Error ({error['code']}): {error['message']}")
        else:
            result = await toolboxes[root or self._root_of(name, arguments)].acall(name, arguments)
        content: list[types.ContentBlock] = [types.TextContent(text=result.text)]
        if result.image is not None:
            content.append(types.ImageContent(data=result.image.base64, mime_type=result.image.media_type))
        return types.CallToolResult(content=content, structured_content=result.data, is_error=result.is_error)

    def _root_of(self, name: str, arguments: dict[str, Any]) -> str:
        """An absolute path says which directory is meant. Otherwise it is the first."""
        edits, paths = (_listed(arguments.get(key)) for key in ("edits", "paths"))
        named = [
            each.get(key) for each in (arguments, *edits) if isinstance(each, dict) for key in _PATH_KEYS
        ]
        for path in (*named, *paths, arguments.get("pattern") if name == "workspace_glob" else None):
            if (
                isinstance(path, str)
                and path[:1] == "/"
                and "\0" not in path
                and (root := self._directories.holding(path))
            ):
                return root
        return next(iter(self._directories.toolboxes))

    async def _with_progress(
        self, context: _Context, work: Awaitable[types.CallToolResult]
    ) -> types.CallToolResult:
        async def report() -> None:
            for count in range(1 << 30):
                now = self._directories.progress
                words = (
                    f"{now.activity}: {now.done:,} entries" if now and now.done != now.total else "working"
                )
                await context.session.report_progress(count, None, words)
                await asyncio.sleep(_PROGRESS_EVERY)

        reporting = asyncio.create_task(report())
        try:
            return await work
        finally:
            reporting.cancel()

    async def _take_roots(
        self, context: _Context, request: types.CallToolRequestParams
    ) -> types.InputRequiredResult | None:
        """The client's roots replace the directories. In the modern era they come with each call that asks for them."""
        if (
            (capabilities := context.session.client_capabilities) is None
            or capabilities.roots is None
            or self._has_roots
        ):
            return None
        if context.protocol_version < _MODERN:
            with warnings.catch_warnings(action="ignore"):
                answer: object = await context.session.list_roots()
            self._has_roots = True
        elif (answer := (request.input_responses or {}).get("roots")) is None:
            return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
        uris = (
            [urllib.parse.urlsplit(str(each.uri)) for each in answer.roots]
            if isinstance(answer, types.ListRootsResult)
            else []
        )
        paths = (urllib.parse.unquote(uri.path) for uri in uris)
        if roots := [path for path in paths if os.path.isdir(path)]:
            roots = [path for path in roots if os.path.realpath(path) not in self._refused_roots]
            try:
                await asyncio.to_thread(self._directories.allow, roots)
            except TreeholdError:
                self._directories.toolboxes, self._has_roots = {}, False
        return None

    async def _forget_roots(self, context: _Context, _: object) -> None:
        self._has_roots = False
