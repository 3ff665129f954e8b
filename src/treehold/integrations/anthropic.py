"""For Anthropic's SDK: handlers of its text editor tool."""

from typing import Any

from treehold.integrations import _needing
from treehold.tools import Toolbox, ToolResult

with _needing("anthropic"):
    from anthropic.lib.tools import BetaAsyncBuiltinFunctionTool, BetaBuiltinFunctionTool, ToolError
    from anthropic.types.beta import BetaToolUnionParam

__all__ = ["AsyncTextEditorTool", "TextEditorTool"]
_ARGUMENTS = (
    "command",
    "path",
    "view_range",
    "file_text",
    "old_str",
    "new_str",
    "insert_line",
    "insert_text",
)
_IN_ITS_TERMS = {
    " needs text.": " needs file_text or insert_text.",
    " needs old.": " needs old_str.",
    " needs line.": " needs insert_line.",
    ", or pass all=True.": ".",
}


class _Editor:
    def __init__(self, toolbox: Toolbox, /) -> None:
        self._toolbox = toolbox

    def to_dict(self) -> BetaToolUnionParam:
        return {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}


class TextEditorTool(_Editor, BetaBuiltinFunctionTool):
    def call(self, input: object) -> Any:
        name, arguments = _request(input)
        result = self._toolbox.call(name, arguments)
        if _views_a_directory(name, result):
            result = self._toolbox.call("workspace_list", {"path": arguments["path"]})
        return _content(result)


class AsyncTextEditorTool(_Editor, BetaAsyncBuiltinFunctionTool):
    async def call(self, input: object) -> Any:
        name, arguments = _request(input)
        result = await self._toolbox.acall(name, arguments)
        if _views_a_directory(name, result):
            result = await self._toolbox.acall("workspace_list", {"path": arguments["path"]})
        return _content(result)


def _request(input: object) -> tuple[str, dict[str, Any]]:
    given = input if isinstance(input, dict) else {}
    # A missing new_str deletes the text, so a misspelt one must not pass for missing.
    if not given.keys() <= set(_ARGUMENTS):
        raise ToolError(f"The only arguments are: {', '.join(_ARGUMENTS)}.")
    edit: dict[str, Any]
    match given.get("command"):
        case "view":
            lines = given.get("view_range") or [None, None]
            if not isinstance(lines, list) or len(lines) != 2:
                raise ToolError("view_range must be [first line, last line].")
            last = None if lines[1] == -1 else lines[1]
            return "workspace_read", {"path": given.get("path"), "start_line": lines[0], "end_line": last}
        case "create":
            edit = {"op": "write_text", "text": given.get("file_text")}
        case "str_replace":
            if given.get("file_text") or given.get("insert_text"):
                raise ToolError("str_replace takes its new text as new_str.")
            new = given.get("new_str")
            edit = {"op": "replace", "old": given.get("old_str"), "new": "" if new is None else new}
        case "insert":
            text = given.get("insert_text", given.get("new_str"))
            edit = {"op": "insert", "line": given.get("insert_line"), "text": text}
        case _:
            raise ToolError("command must be view, create, str_replace or insert.")
    return "workspace_apply", {"edits": [edit | {"path": given.get("path")}]}


def _views_a_directory(name: str, result: ToolResult) -> bool:
    return name == "workspace_read" and result.error is not None and result.error["code"] == "is_a_directory"


def _content(result: ToolResult) -> object:
    text = result.text
    if result.error is not None:
        if result.error["code"] == "unknown_tool":
            raise ToolError("The files are read-only.")
        for ours, its in _IN_ITS_TERMS.items() if result.error["code"] != "no_match" else ():
            text = text.replace(ours, its)
        raise ToolError(text)
    if line := result.data.get("next_line"):
        before, _, after = text.rpartition(f"start_line={line}")
        text = f"{before}view_range=[{line}, -1]{after}"
    if (image := result.image) is None:
        return text
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return [{"type": "text", "text": text}, {"type": "image", "source": source}]
