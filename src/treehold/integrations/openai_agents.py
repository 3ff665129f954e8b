"""For the OpenAI Agents SDK: function tools, and an `apply_patch` that is all or nothing."""

from typing import Any

from treehold.integrations import _needing
from treehold.tools import Toolbox

with _needing("openai-agents"):
    from agents import CustomTool, FunctionTool, ToolOutputImage, ToolOutputText

__all__ = ["apply_patch_tool", "function_tools"]


def function_tools(toolbox: Toolbox, /) -> list[FunctionTool]:
    def tool(definition: dict[str, Any]) -> FunctionTool:
        async def call(_: object, arguments: str) -> object:
            result = await toolbox.acall(definition["name"], arguments)
            if (image := result.image) is None:
                return result.text
            return [
                ToolOutputText(text=result.text),
                ToolOutputImage(image_url=f"data:{image.media_type};base64,{image.base64}"),
            ]

        return FunctionTool(definition["name"], definition["description"], definition["parameters"], call)

    return list(map(tool, toolbox.definitions("openai")))


def apply_patch_tool(toolbox: Toolbox, /) -> CustomTool:
    """The SDK's own editor is called once for each file, so only a tool that takes the whole envelope can be atomic."""

    async def call(_: object, patch: str) -> str:
        arguments = {"edits": [{"op": "patch", "text": patch}], "max_file_bytes": 0}
        return (await toolbox.acall("workspace_apply", arguments)).text

    about = (
        "Edit files with a patch between *** Begin Patch and *** End Patch. All of it is applied, or none."
    )
    return CustomTool("apply_patch", about, call)
