"""The MCP server: its handlers for listing and calling tools, over stdio."""

import asyncio
import contextlib
import importlib.metadata
import itertools
import os
import urllib.parse
import warnings
from collections.abc import Awaitable, Collection, Iterator, Sequence
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from treehold import Progress, TreeholdError
from treehold._real_path import real_path
from treehold.integrations.mcp._compat import CompatTools
from treehold.integrations.mcp._directories import Directories, Settings
from treehold.tools import ToolResult
from treehold.tools._arguments import from_json

_FIRST_STATELESS_VERSION = "2026-07-28"
"""From this version of the protocol on, a server cannot send requests, and asks for input in a result."""
_PROGRESS_INTERVAL = 0.25
_ROOTS_TIMEOUT = 10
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
    """Serve MCP on stdin and stdout, until stdin ends.

    Args:
        directories: The directories that the model may work in. A relative path in a call is in the first.
        read_only: Offer only the tools that read.
        draft: Send all edits to the draft of this name, which only a person can commit.
        author: The author of the model's steps. By default one is made up, so that two servers cannot undo
            each other's steps.
        compat: Offer the tools of the reference filesystem server instead of treehold's own. The client's
            roots then replace `directories`, if it has any.
        refused_roots: The real paths of directories that are not accepted as a client's roots.
    """
    settings = Settings(read_only=read_only, draft=draft, author=author or f"mcp:{os.urandom(4).hex()}")
    with contextlib.closing(Directories(settings)) as opened:
        opened.allow(directories)
        compat_tools = CompatTools(opened) if compat else None
        asyncio.run(_Handlers(opened, compat_tools, refused_roots).run())


class _Handlers:
    """Answers one client's requests, with the reference server's tools if `compat` is given."""

    def __init__(
        self, directories: Directories, compat: CompatTools | None, refused_roots: Collection[str]
    ) -> None:
        self._directories = directories
        self._compat = compat
        self._refused_roots = refused_roots
        self._roots_are_current = False

    async def run(self) -> None:
        """Serve until stdin ends."""
        server: Server[Any] = Server(
            "treehold",
            version=importlib.metadata.version("treehold"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.add_notification_handler(
            "notifications/roots/list_changed", types.NotificationParams, self._on_roots_changed
        )
        async with stdio_server() as (read_stream, write_stream):
            await server.run(read_stream, write_stream, server.create_initialization_options())

    # Tools

    async def _list_tools(self, context: _Context, _params: object) -> types.ListToolsResult:
        definitions = self._own_definitions() if self._compat is None else self._compat.definitions()
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in definitions])

    def _own_definitions(self) -> list[dict[str, Any]]:
        """Return the toolbox's definitions. With several directories, each tool gains a `directory` argument."""
        roots = list(self._directories.toolboxes)
        definitions = self._directories.toolboxes[roots[0]].definitions("mcp")
        if len(roots) > 1:
            for definition in definitions:
                definition["inputSchema"]["properties"]["directory"] = {"type": "string", "enum": roots}
        return definitions

    async def _call_tool(
        self, context: _Context, request: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        arguments = dict(request.arguments or {})
        if self._compat is None:
            return await self._with_progress(context, self._call_own_tool(request.name, arguments))
        request_for_roots = await self._update_roots(context, request)
        if request_for_roots is not None:
            return request_for_roots
        return await self._with_progress(context, self._compat.acall(request.name, arguments))

    async def _call_own_tool(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        toolboxes = self._directories.toolboxes
        root = arguments.pop("directory", None) if len(toolboxes) > 1 else None
        if root is None:
            root = self._implied_root(name, arguments)
        if isinstance(root, str) and root in toolboxes:
            result = await toolboxes[root].acall(name, arguments)
        else:
            error = {"code": "invalid_arguments", "message": "directory must be one of those in the schema."}
            result = ToolResult({"error": error}, f"Error ({error['code']}): {error['message']}")

        content: list[types.ContentBlock] = [types.TextContent(text=result.text)]
        if result.image is not None:
            content.append(types.ImageContent(data=result.image.base64, mime_type=result.image.media_type))
            # Some clients give the model only the structured content if there is any, and the image would be lost.
            return types.CallToolResult(content=content)
        return types.CallToolResult(content=content, structured_content=result.data, is_error=result.is_error)

    def _implied_root(self, name: str, arguments: dict[str, Any]) -> str:
        """Return the directory that a call is for: the one that an absolute path is in, or else the first."""
        for path in _path_arguments(name, arguments):
            if isinstance(path, str) and path.startswith("/") and "\0" not in path:
                root = self._directories.root_of(path)
                if root is not None:
                    return root
        return next(iter(self._directories.toolboxes))

    async def _with_progress(
        self, context: _Context, work: Awaitable[types.CallToolResult]
    ) -> types.CallToolResult:
        """Await a call, and report progress meanwhile, so that the client does not time out."""

        async def report() -> None:
            for count in itertools.count():
                message = _progress_message(self._directories.progress)
                await context.session.report_progress(count, total=None, message=message)
                await asyncio.sleep(_PROGRESS_INTERVAL)

        reporter = asyncio.create_task(report())
        try:
            return await work
        finally:
            reporter.cancel()

    # The client's roots

    async def _update_roots(
        self, context: _Context, request: types.CallToolRequestParams
    ) -> types.InputRequiredResult | None:
        """Replace the allowed directories with the client's roots, or return a result that asks for those.

        In older versions of the protocol, the server asks once, and again after the roots have changed. In
        the stateless versions, it asks with each call, and the client repeats the call with the answer.
        """
        capabilities = context.session.client_capabilities
        if capabilities is None or capabilities.roots is None or self._roots_are_current:
            return None
        answer: object
        if context.protocol_version < _FIRST_STATELESS_VERSION:
            answer = await _ask_for_roots(context)
            self._roots_are_current = True
        else:
            answer = (request.input_responses or {}).get("roots")
            if answer is None:
                return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
        if isinstance(answer, types.ListRootsResult):
            await self._allow_roots(answer)
        return None

    async def _allow_roots(self, answer: types.ListRootsResult) -> None:
        """Allow the roots that are not refused. If no root is a directory at all, nothing changes."""
        paths = [urllib.parse.unquote(urllib.parse.urlsplit(str(root.uri)).path) for root in answer.roots]
        directories = [path for path in paths if os.path.isdir(path)]
        if not directories:
            return
        accepted = [path for path in directories if real_path(path) not in self._refused_roots]
        try:
            await asyncio.to_thread(self._directories.allow, accepted)
        except TreeholdError:
            # The client has withdrawn the earlier directories, so allow none, and ask again next time.
            self._directories.toolboxes = {}
            self._roots_are_current = False

    async def _on_roots_changed(self, context: _Context, _params: object) -> None:
        self._roots_are_current = False


async def _ask_for_roots(context: _Context) -> object:
    """Return the client's roots, or None if it fails, does not answer in time, or gives an answer that is not valid."""
    try:
        with warnings.catch_warnings(action="ignore"):  # The SDK has deprecated this request.
            return await asyncio.wait_for(context.session.list_roots(), _ROOTS_TIMEOUT)
    except (MCPError, TimeoutError, ValueError):
        return None


def _path_arguments(name: str, arguments: dict[str, Any]) -> Iterator[object]:
    """Yield every value in a call's unchecked arguments that may be a path."""
    for fields in (arguments, *_as_list(arguments.get("edits"))):
        if isinstance(fields, dict):
            for key in _PATH_KEYS:
                yield fields.get(key)
    yield from _as_list(arguments.get("paths"))
    if name == "workspace_glob":
        yield arguments.get("pattern")


def _as_list(value: object) -> list[Any]:
    """Return a list from any of the forms that the tools accept: a list, a single item, or JSON text."""
    loaded = from_json(value)
    return [from_json(item) for item in loaded] if isinstance(loaded, list) else [loaded]


def _progress_message(progress: Progress | None) -> str:
    if progress is None or progress.done == progress.total:
        return "working"
    return f"{progress.activity}: {progress.done:,} entries"
