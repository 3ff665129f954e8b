"""A toolbox for the Claude Agent SDK: as a list of tools, or as an MCP server in this process."""

from typing import Any

from treehold.integrations import _requires_extra
from treehold.tools import Toolbox

with _requires_extra("claude-agent-sdk"):
    from claude_agent_sdk import McpSdkServerConfig, SdkMcpTool, ToolAnnotations, create_sdk_mcp_server

__all__ = ["server", "tools"]


def tools(toolbox: Toolbox, /) -> list[SdkMcpTool[Any]]:
    """Return a toolbox's tools, to put in a server together with tools of your own."""
    return [_sdk_tool(toolbox, definition) for definition in toolbox.definitions("mcp")]


def server(toolbox: Toolbox, /) -> McpSdkServerConfig:
    """Return a server with a toolbox's tools, for `ClaudeAgentOptions(mcp_servers={"treehold": ...})`."""
    return create_sdk_mcp_server("treehold", tools=tools(toolbox))


def _sdk_tool(toolbox: Toolbox, definition: dict[str, Any]) -> SdkMcpTool[Any]:
    name = definition["name"]

    async def call(arguments: dict[str, Any]) -> dict[str, Any]:
        result = await toolbox.acall(name, arguments)
        content = [{"type": "text", "text": result.text}]
        if result.image is not None:
            content.append(
                {"type": "image", "data": result.image.base64, "mimeType": result.image.media_type}
            )
        return {"content": content, "is_error": result.is_error}

    annotations = ToolAnnotations.model_validate(definition["annotations"])
    return SdkMcpTool(name, definition["description"], definition["inputSchema"], call, annotations)
