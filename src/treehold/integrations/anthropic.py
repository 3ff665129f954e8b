"""For Anthropic's SDK: a handler of its text editor tool."""

from typing import Any

from treehold.integrations import _needing
from treehold.tools import Toolbox, ToolResult

with _needing("anthropic"):
    from anthropic.lib.tools import BetaBuiltinFunctionTool, ToolError
    from anthropic.types.beta import BetaToolUnionParam


class TextEditorTool(BetaBuiltinFunctionTool):
    def __init__(self, toolbox: Toolbox, /) -> None:
        self._toolbox = toolbox

    def to_dict(self) -> BetaToolUnionParam:
        return {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}

    def call(self, input: object) -> Any:
        given = input if isinstance(input, dict) else {}
        edits = {
            "create": {"op": "write_text", "text": given.get("file_text")},
            "str_replace": {"op": "replace", "old": given.get("old_str"), "new": given.get("new_str") or ""},
            "insert": {
                "op": "insert",
                "line": given.get("insert_line"),
                "text": given.get("insert_text", given.get("new_str")),
            },
        }
        if (command := str(given.get("command"))) in edits:
            result = self._toolbox.call(
                "workspace_apply", {"edits": [edits[command] | {"path": given.get("path")}]}
            )
        elif command == "view":
            result = self._view(given.get("path"), given.get("view_range") or [None, None])
        else:
            raise ToolError("command must be view, create, str_replace or insert.")
        if result.is_error:
            raise ToolError(result.text)
        if (image := result.image) is None:
            return result.text
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        return [{"type": "text", "text": result.text}, {"type": "image", "source": source}]

    def _view(self, path: object, lines: object) -> ToolResult:
        if not isinstance(lines, list) or len(lines) != 2:
            raise ToolError("view_range must be [first line, last line].")
        arguments = {"path": path, "start_line": lines[0], "end_line": None if lines[1] == -1 else lines[1]}
        result = self._toolbox.call("workspace_read", arguments)
        is_directory = result.error is not None and result.error["code"] == "is_a_directory"
        return self._toolbox.call("workspace_list", {"path": path}) if is_directory else result
