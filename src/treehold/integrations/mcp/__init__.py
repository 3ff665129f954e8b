"""An MCP server that offers the model tools over stdio. `treehold mcp` runs it."""

from treehold.integrations import _requires_extra

with _requires_extra("mcp"):
    from treehold.integrations.mcp._server import serve

__all__ = ["serve"]
