"""For the Claude Agent SDK: the tools, and a server in this process that has them."""

from typing import Any

from treehold.integrations import _needing
from treehold.tools import Toolbox

with _needing("claude-agent-sdk"):
    from claude_agent_sdk import McpSdkServerConfig, SdkMcpTool, create_sdk_mcp_server


def tools(toolbox: Toolbox) -> list[SdkMcpTool[Any]]:
    def tool(definition: dict[str, Any]) -> SdkMcpTool[Any]:
        async def call(arguments: dict[str, Any]) -> dict[str, Any]:
            result = await toolbox.acall(definition["name"], arguments)
            images = [
                {"type": "image", "data": each.base64, "mimeType": each.media_type}
                for each in [result.image]
                if each
            ]
            return {"content": [{"type": "text", "text": result.text}, *images], "is_error": result.is_error}

        return SdkMcpTool(definition["name"], definition["description"], definition["parameters"], call)

    return list(map(tool, toolbox.definitions()))


def server(toolbox: Toolbox) -> McpSdkServerConfig:
    """For `ClaudeAgentOptions(mcp_servers={"treehold": ...})`."""
    return create_sdk_mcp_server("treehold", tools=tools(toolbox))
