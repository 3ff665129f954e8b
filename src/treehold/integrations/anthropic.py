"""Handlers for the text editor tool of Anthropic's SDK, which run its commands through a `Toolbox`."""

from typing import Any

from treehold.integrations import _requires_extra
from treehold.tools import Toolbox, ToolResult
from treehold.tools._results import without_encoding_advice

with _requires_extra("anthropic"):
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
_ERROR_REWORDINGS = {
    " needs text.": " needs file_text or insert_text.",
    " needs old.": " needs old_str.",
    " needs line.": " needs insert_line.",
    ", or pass all=True.": ".",
}
"""The phrases in errors that name treehold's arguments, and how to say them in the editor's terms."""


class _EditorBase:
    """What the synchronous and the asynchronous tool share."""

    def __init__(self, toolbox: Toolbox, /) -> None:
        self._toolbox = toolbox

    def to_dict(self) -> BetaToolUnionParam:
        """Return the tool's entry for the `tools` of a request."""
        return {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}


class TextEditorTool(_EditorBase, BetaBuiltinFunctionTool):
    """Claude's built-in text editor tool, on a toolbox's files and under its rules. Each edit is a step."""

    def call(self, input: object) -> Any:
        """Run one `view`, `create`, `str_replace` or `insert` command, and return the result's content.

        Raises:
            anthropic.lib.tools.ToolError: The command failed. The SDK passes the message on to the model.
        """
        name, arguments = _tool_call_for(input)
        result = self._toolbox.call(name, arguments)
        if _is_view_of_directory(name, result):
            result = self._toolbox.call("workspace_list", {"path": arguments["path"]})
        return _result_content(result)


class AsyncTextEditorTool(_EditorBase, BetaAsyncBuiltinFunctionTool):
    """`TextEditorTool` for the asynchronous client."""

    async def call(self, input: object) -> Any:
        """Run one command in a worker thread, as `TextEditorTool.call` does."""
        name, arguments = _tool_call_for(input)
        result = await self._toolbox.acall(name, arguments)
        if _is_view_of_directory(name, result):
            result = await self._toolbox.acall("workspace_list", {"path": arguments["path"]})
        return _result_content(result)


def _tool_call_for(input: object) -> tuple[str, dict[str, Any]]:
    """Return the name and the arguments of the toolbox call that carries out an editor command."""
    given = input if isinstance(input, dict) else {}
    # A missing new_str deletes the text, so a misspelt one must not pass for missing.
    if not given.keys() <= set(_ARGUMENTS):
        raise ToolError(f"The only arguments are: {', '.join(_ARGUMENTS)}.")
    path = given.get("path")
    if given.get("command") == "view":
        first, last = _line_range(given.get("view_range"))
        return "workspace_read", {"path": path, "start_line": first, "end_line": last}
    return "workspace_apply", {"edits": [_edit_for(given) | {"path": path}]}


def _line_range(view_range: object) -> tuple[object, object]:
    """Return the first and the last line of a `view_range`, with None for an open end."""
    if not view_range:
        return None, None
    if not isinstance(view_range, list) or len(view_range) != 2:
        raise ToolError("view_range must be [first line, last line].")
    first, last = view_range
    return first, None if last == -1 else last


def _edit_for(given: dict[str, Any]) -> dict[str, Any]:
    """Return the edit for a command that writes, without its path."""
    match given.get("command"):
        case "create":
            return {"op": "write_text", "text": given.get("file_text")}
        case "str_replace":
            if given.get("file_text") or given.get("insert_text"):
                raise ToolError("str_replace takes its new text as new_str.")
            new = given.get("new_str")
            return {"op": "replace", "old": given.get("old_str"), "new": "" if new is None else new}
        case "insert":
            text = given.get("insert_text", given.get("new_str"))
            return {"op": "insert", "line": given.get("insert_line"), "text": text}
        case _:
            raise ToolError("command must be view, create, str_replace or insert.")


def _is_view_of_directory(name: str, result: ToolResult) -> bool:
    return name == "workspace_read" and result.error is not None and result.error["code"] == "is_a_directory"


def _result_content(result: ToolResult) -> object:
    """Return a result in the editor's terms: its text, or a list of blocks if it has an image."""
    if result.error is not None:
        raise ToolError(_error_message(result.error["code"], result.text))
    text = without_encoding_advice(result)
    if next_line := result.data.get("next_line"):
        before, _, after = text.rpartition(f"start_line={next_line}")
        text = f"{before}view_range=[{next_line}, -1]{after}"
    image = result.image
    if image is None:
        return text
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return [{"type": "text", "text": text}, {"type": "image", "source": source}]


def _error_message(code: str, text: str) -> str:
    if code == "unknown_tool":  # Only a read-only toolbox lacks `workspace_apply`.
        return "The files are read-only."
    if code != "no_match":  # That one quotes the file, which must not be reworded.
        for phrase, rewording in _ERROR_REWORDINGS.items():
            text = text.replace(phrase, rewording)
    return text
