"""The MCP server."""

from treehold.integrations import _needing

with _needing("mcp"):
    from treehold.integrations.mcp._server import serve

__all__ = ["serve"]
