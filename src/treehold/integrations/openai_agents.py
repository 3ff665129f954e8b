"""For the OpenAI Agents SDK: a toolbox as function tools or as an atomic `apply_patch`, and sandbox snapshots."""

from typing import Any

from treehold.integrations import _requires_extra
from treehold.tools import Toolbox
from treehold.tools._results import without_encoding_advice

with _requires_extra("openai-agents"):
    from agents import CustomTool, FunctionTool, ToolOutputImage, ToolOutputText

    from treehold.integrations._sandbox_snapshots import TreeholdSnapshot, TreeholdSnapshotSpec

__all__ = ["TreeholdSnapshot", "TreeholdSnapshotSpec", "apply_patch_tool", "function_tools"]

_APPLY_PATCH_DESCRIPTION = (
    "Edit files with a patch between *** Begin Patch and *** End Patch. All of it is applied, or none."
)


def function_tools(toolbox: Toolbox, /) -> list[FunctionTool]:
    """Return a toolbox's tools, for `Agent(tools=...)`."""
    return [_function_tool(toolbox, definition) for definition in toolbox.definitions("openai")]


def apply_patch_tool(toolbox: Toolbox, /) -> CustomTool:
    """Return an `apply_patch` tool that applies a whole patch as one step, or none of it.

    It is a custom tool, because the SDK's own editor is called once for each file, and so cannot be atomic.
    """

    async def call(_context: object, patch: str) -> str:
        # The model wrote the patch, so it does not need the diffs back.
        arguments = {"edits": [{"op": "patch", "text": patch}], "max_file_bytes": 0}
        return without_encoding_advice(await toolbox.acall("workspace_apply", arguments))

    return CustomTool("apply_patch", _APPLY_PATCH_DESCRIPTION, call)


def _function_tool(toolbox: Toolbox, definition: dict[str, Any]) -> FunctionTool:
    name = definition["name"]

    async def call(_context: object, arguments: str) -> object:
        result = await toolbox.acall(name, arguments)
        image = result.image
        if image is None:
            return result.text
        return [
            ToolOutputText(text=result.text),
            ToolOutputImage(image_url=f"data:{image.media_type};base64,{image.base64}"),
        ]

    return FunctionTool(name, definition["description"], definition["parameters"], call)
