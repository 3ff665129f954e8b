"""The reference filesystem server's interface, on treehold."""

import base64
import contextlib
import json
import mimetypes
import os
import time
from pathlib import Path
from typing import Any

import jsonschema
from mcp import types

from treehold import Edit, Kind, TreeholdError
from treehold.integrations._files import Files, leads_to_directory
from treehold.integrations.mcp._compat_tools import TOOLS
from treehold.integrations.mcp._directories import Directories
from treehold.tools import Toolbox


class _RefusedError(Exception):
    pass


class Compat:
    """Each tool is the method of its name."""

    def __init__(self, directories: Directories) -> None:
        self._directories = directories
        self._tools = {
            name: tool
            for name, tool in TOOLS.items()
            if tool.hints is None or not directories.settings.read_only
        }

    def definitions(self) -> list[dict[str, Any]]:
        return [tool.definition(name) for name, tool in self._tools.items()]

    def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            if name not in self._tools:
                raise _RefusedError(f"Tool {name} not found")
            schema = self._tools[name].definition(name)["inputSchema"] | {"additionalProperties": False}
            jsonschema.validate(
                given := {key: value for key, value in arguments.items() if value is not None}, schema
            )
            content = getattr(self, name)(**given)
        except Exception as error:
            return types.CallToolResult(content=[types.TextContent(text=_words(error))], is_error=True)
        if isinstance(content, str):
            content = content.encode("utf-8", "backslashreplace").decode()
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return types.CallToolResult.model_validate(
            {"content": blocks, "structuredContent": {"content": content}}
        )

    def read_text_file(self, path: str, head: float = 0, tail: float = 0) -> str:
        if head and tail:
            raise _RefusedError("Cannot specify both head and tail parameters simultaneously")
        files, inner = self._find(path)
        text = files.read_text(inner)
        if tail:
            return "\n".join(text.replace("\r\n", "\n").split("\n")[-int(tail) :])
        return "\n".join(text.removesuffix("\n").split("\n")[: int(head)]) if head else text

    read_file = read_text_file

    def read_media_file(self, path: str) -> list[dict[str, Any]]:
        files, inner = self._find(path)
        data, kind = (
            base64.b64encode(files.read_bytes(inner)).decode(),
            mimetypes.guess_type(inner.name)[0] or "",
        )
        if kind.startswith(("image/", "audio/")):
            return [{"type": kind[:5], "data": data, "mimeType": kind.replace("/x-", "/")}]
        return [
            {
                "type": "resource",
                "resource": {"uri": inner.as_uri(), "mimeType": "application/octet-stream", "blob": data},
            }
        ]

    def read_multiple_files(self, paths: list[str]) -> str:
        def one(path: str) -> str:
            try:
                return f"{path}:\n{self.read_text_file(path)}\n"
            except (TreeholdError, _RefusedError) as error:
                return f"{path}: Error - {_words(error)}"

        return "\n---\n".join(map(one, paths))

    def write_file(self, path: str, content: str) -> str:
        files, inner = self._find(path, writing=True)
        files.write_text(inner, content)
        return f"Successfully wrote to {path}"

    def edit_file(self, path: str, edits: list[dict[str, str]], dryRun: bool = False) -> str:
        files, inner = self._find(path, writing=True)
        result = (files.preview if dryRun else files.apply)(
            [Edit.replace(inner, each["oldText"], each["newText"]) for each in edits]
        )
        hunks = "".join(diff[diff.find("\n@@") + 1 :] for change in result if (diff := change.diff))
        diff, fence = (
            f"Index: {inner}\n{'=' * 67}\n--- {inner}\toriginal\n+++ {inner}\tmodified\n{hunks}",
            "```",
        )
        while fence in diff:
            fence += "`"
        return f"{fence}diff\n{diff}{fence}\n\n"

    def create_directory(self, path: str) -> str:
        files, inner = self._find(path, writing=True)
        files.mkdir(inner)
        return f"Successfully created directory {path}"

    def list_directory(self, path: str) -> str:
        files, inner = self._find(path)
        return "\n".join(f"{_tag(each.kind)} {each.name}" for each in files.list(inner))

    def list_directory_with_sizes(self, path: str, sortBy: str = "name") -> str:
        files, inner = self._find(path)
        entries = sorted(
            files.list(inner), key=lambda each: -each.size if sortBy == "size" else each.name.casefold()
        )
        lines = [
            f"{_tag(e.kind)} {e.name:30} {'' if e.kind is Kind.DIRECTORY else format(_size(e.size), '>10')}"
            for e in entries
        ]
        count = sum(each.kind is Kind.DIRECTORY for each in entries)
        totals = (
            f"Total: {len(entries) - count} files, {count} directories",
            f"Combined size: {_size(sum(e.size for e in entries))}",
        )
        return "\n".join([*lines, "", *totals])

    def directory_tree(self, path: str, excludePatterns: list[str] | None = None) -> str:
        files, inner = self._find(path)
        exclude = [each if "*" in each else f"**/{each}" for each in excludePatterns or ()]
        directories = set(files.glob("**", root=inner, exclude=exclude, ignored=True, kind=Kind.DIRECTORY))
        files.list(inner, max_entries=1)
        children: dict[str, list[Any]] = {}
        top: list[Any] = []
        for found in files.glob("**", root=inner, exclude=exclude, ignored=True):
            holder, _, name = found.rpartition("/")
            entry: dict[str, Any] = {"name": name, "type": "directory" if found in directories else "file"}
            children.get(holder, top).append(entry)
            if found in directories:
                entry["children"] = children[found] = []
        return json.dumps(top, indent=2, ensure_ascii=False)

    def move_file(self, source: str, destination: str) -> str:
        (files, old), (_, new) = self._find(source, writing=True), self._find(destination)
        if self._directories.holding(str(old)) != self._directories.holding(str(new)):
            raise _RefusedError(
                "A move from one allowed directory to another could not be undone as one step."
            )
        files.move(old, new)
        return f"Successfully moved {source} to {destination}"

    def search_files(self, path: str, pattern: str, excludePatterns: list[str] | None = None) -> str:
        files, inner = self._find(path)
        found = files.glob(pattern, root=inner, exclude=excludePatterns, ignored=True)
        return (
            "\n".join(f"{self._directories.holding(str(inner))}/{each}" for each in found)
            or "No matches found"
        )

    def get_file_info(self, path: str) -> str:
        files, inner = self._find(path)
        info, times = files.info(inner), [time.time()] * 3
        with contextlib.suppress(OSError):
            found = inner.lstat()
            times = [getattr(found, "st_birthtime", found.st_ctime), found.st_mtime, found.st_atime]
        created, modified, accessed = (
            time.strftime("%a %b %d %Y %H:%M:%S GMT%z", time.localtime(each)) for each in times
        )
        is_directory = leads_to_directory(files, info.path)
        return (
            f"size: {info.size}\ncreated: {created}\nmodified: {modified}\naccessed: {accessed}\n"
            f"isDirectory: {json.dumps(is_directory)}\nisFile: {json.dumps(not is_directory)}\n"
            f"permissions: {info.mode & 0o777:03o}"
        )

    def list_allowed_directories(self) -> str:
        return "Allowed directories:\n" + "\n".join(self._directories.toolboxes)

    def _find(self, path: str, *, writing: bool = False) -> tuple[Files, Path]:
        toolboxes = self._directories.toolboxes
        absolute = os.path.normpath(
            os.path.join(
                next(iter(toolboxes), "/"), os.path.expanduser(path) if path[:2] in ("~", "~/") else path
            )
        )
        if "\0" in path or (root := self._directories.holding(absolute)) is None:
            raise _RefusedError(
                f"Access denied - path outside allowed directories: {absolute} not in {', '.join(toolboxes)}"
            )
        is_spelled_so = Path(absolute).is_relative_to(root)
        return toolboxes[root].files(only_reads=not writing), Path(
            absolute if is_spelled_so else os.path.realpath(absolute)
        )


def _words(error: Exception) -> str:
    if isinstance(error, jsonschema.ValidationError):
        return f"Input validation error: {error.message}"
    return str(error) if isinstance(error, _RefusedError) else Toolbox.explain(error)


def _tag(kind: Kind) -> str:
    return "[DIR]" if kind is Kind.DIRECTORY else "[FILE]"


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.2f} {' KMGT'[power]}B" if power else f"{size} B"
