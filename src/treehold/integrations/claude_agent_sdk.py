"""For the Claude Agent SDK: the tools, and a server in this process that has them."""

from typing import Any

from treehold.integrations import _needing
from treehold.tools import Toolbox

with _needing("claude-agent-sdk"):
    from claude_agent_sdk import McpSdkServerConfig, SdkMcpTool, ToolAnnotations, create_sdk_mcp_server

__all__ = ["server", "tools"]


def tools(toolbox: Toolbox, /) -> list[SdkMcpTool[Any]]:
    def tool(definition: dict[str, Any]) -> SdkMcpTool[Any]:
        async def call(arguments: dict[str, Any]) -> dict[str, Any]:
            result = await toolbox.acall(definition["name"], arguments)
            content = [{"type": "text", "text": result.text}]
            if (image := result.image) is not None:
                content.append({"type": "image", "data": image.base64, "mimeType": image.media_type})
            return {"content": content, "is_error": result.is_error}

        hints = ToolAnnotations.model_validate(definition["annotations"])
        return SdkMcpTool(
            definition["name"], definition["description"], definition["inputSchema"], call, hints
        )

    return list(map(tool, toolbox.definitions("mcp")))


def server(toolbox: Toolbox, /) -> McpSdkServerConfig:
    """For `ClaudeAgentOptions(mcp_servers={"treehold": ...})`."""
    return create_sdk_mcp_server("treehold", tools=tools(toolbox))
