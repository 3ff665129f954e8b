"""The tools of MCP's reference filesystem server, carried out by treehold.

Their arguments, output and errors follow that server's, so that prompts that were written for it still work.
"""

import base64
import contextlib
import json
import mimetypes
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jsonschema
from mcp import types

from treehold import Edit, Info, Kind, TreeholdError
from treehold._threads.awaiting import in_thread
from treehold._threads.call_order import Access, CallOrder
from treehold.integrations._files import Files, follow_link, real_path, target_info
from treehold.integrations.mcp._compat_globs import Matcher, any_of
from treehold.integrations.mcp._compat_tools import TOOLS
from treehold.integrations.mcp._directories import Directories
from treehold.tools import Toolbox

_Content = str | list[dict[str, Any]]
"""What a tool returns: text, or MCP content blocks."""

_DIFF_SEPARATOR = "=" * 67
_SIZE_UNITS = ("B", "KB", "MB", "GB", "TB")


class _RefusedError(Exception):
    """An error whose message is shown to the model as it is."""


class CompatTools:
    """Runs the reference server's tools. Their parameters are spelled as that server's arguments are."""

    def __init__(self, directories: Directories) -> None:
        self._directories = directories
        read_only = directories.settings.read_only
        self._tools = {name: tool for name, tool in TOOLS.items() if tool.only_reads or not read_only}
        self._call_order = CallOrder()
        self._handlers: dict[str, Callable[..., _Content]] = {
            "read_file": self._read_text_file,
            "read_text_file": self._read_text_file,
            "read_media_file": self._read_media_file,
            "read_multiple_files": self._read_multiple_files,
            "write_file": self._write_file,
            "edit_file": self._edit_file,
            "create_directory": self._create_directory,
            "list_directory": self._list_directory,
            "list_directory_with_sizes": self._list_directory_with_sizes,
            "directory_tree": self._directory_tree,
            "move_file": self._move_file,
            "search_files": self._search_files,
            "get_file_info": self._get_file_info,
            "list_allowed_directories": self._list_allowed_directories,
        }

    def definitions(self) -> list[dict[str, Any]]:
        """Return the MCP definitions of the tools that are offered."""
        return [tool.definition(name) for name, tool in self._tools.items()]

    async def acall(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Run `call` in a worker thread, after the changes that were asked for earlier."""
        is_change = name in self._tools and not self._tools[name].only_reads
        access = Access.CHANGE if is_change else Access.LONG
        return await in_thread(lambda: self.call(name, arguments), self._call_order, access)

    def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Run a tool, and return its result. A failure is a result too."""
        try:
            if name not in self._tools:
                raise _RefusedError(f"Tool {name} not found")
            given = {key: value for key, value in arguments.items() if value is not None}
            jsonschema.validate(given, self._tools[name].input_schema() | {"additionalProperties": False})
            content = self._handlers[name](**given)
        except Exception as error:
            return types.CallToolResult(
                content=[types.TextContent(text=_error_message(error))], is_error=True
            )
        if isinstance(content, str):
            # A name that is not UTF-8 cannot be sent as it is.
            content = content.encode("utf-8", "backslashreplace").decode()
            blocks = [{"type": "text", "text": content}]
        else:
            blocks = content
        return types.CallToolResult.model_validate(
            {"content": blocks, "structuredContent": {"content": content}}
        )

    # Reading

    def _read_text_file(self, path: str, head: float = 0, tail: float = 0) -> str:
        if head and tail:
            raise _RefusedError("Cannot specify both head and tail parameters simultaneously")
        files, absolute = self._locate(path)
        text = files.read_text(absolute)
        if tail:
            lines = text.replace("\r\n", "\n").split("\n")
            return "\n".join(lines[-int(tail) :])
        if head:
            lines = text.removesuffix("\n").split("\n")
            return "\n".join(lines[: int(head)])
        return text

    def _read_media_file(self, path: str) -> list[dict[str, Any]]:
        files, absolute = self._locate(path)
        data = base64.b64encode(files.read_bytes(absolute)).decode()
        resolved = Path(real_path(files, str(absolute)))
        media_type = mimetypes.guess_type(resolved.name)[0] or ""
        category = media_type.partition("/")[0]
        if category in ("image", "audio"):
            # Python says `audio/x-wav` for `audio/wav`.
            return [{"type": category, "data": data, "mimeType": media_type.replace("/x-", "/")}]
        resource = {"uri": resolved.as_uri(), "mimeType": "application/octet-stream", "blob": data}
        return [{"type": "resource", "resource": resource}]

    def _read_multiple_files(self, paths: list[str]) -> str:
        sections = []
        for path in paths:
            try:
                sections.append(f"{path}:\n{self._read_text_file(path)}\n")
            except (TreeholdError, _RefusedError) as error:
                sections.append(f"{path}: Error - {_error_message(error)}")
        return "\n---\n".join(sections)

    def _get_file_info(self, path: str) -> str:
        files, absolute = self._locate(path)
        files.info(absolute)  # The rules must permit the path as it was named too.
        resolved = Path(real_path(files, str(absolute)))
        info = files.info(resolved)
        created, modified, accessed = _file_times(resolved)
        is_directory = info.kind is Kind.DIRECTORY
        fields = {
            "size": _size(info, resolved),
            "created": _format_time(created),
            "modified": _format_time(modified),
            "accessed": _format_time(accessed),
            "isDirectory": json.dumps(is_directory),
            "isFile": json.dumps(info.kind is Kind.FILE),
            "permissions": f"{info.mode & 0o777:03o}",
        }
        return "\n".join(f"{key}: {value}" for key, value in fields.items())

    # Writing

    def _write_file(self, path: str, content: str) -> str:
        files, absolute = self._locate(path, writing=True)
        files.write_text(absolute, content)
        return f"Successfully wrote to {path}"

    def _edit_file(self, path: str, edits: list[dict[str, str]], dryRun: bool = False) -> str:
        files, absolute = self._locate(path, writing=True)
        replacements = [Edit.replace(absolute, edit["oldText"], edit["newText"]) for edit in edits]
        applied = files.preview(replacements) if dryRun else files.apply(replacements)

        resolved = real_path(files, str(absolute))
        diff = f"Index: {resolved}\n{_DIFF_SEPARATOR}\n--- {resolved}\toriginal\n+++ {resolved}\tmodified\n"
        for change in applied:
            if change.diff:
                first_hunk = change.diff.find("\n@@") + 1
                diff += change.diff[first_hunk:]
        fence = "```"
        while fence in diff:
            fence += "`"
        return f"{fence}diff\n{diff}{fence}\n\n"

    def _create_directory(self, path: str) -> str:
        files, absolute = self._locate(path, writing=True)
        files.mkdir(absolute)
        return f"Successfully created directory {path}"

    def _move_file(self, source: str, destination: str) -> str:
        files, old = self._locate(source, writing=True)
        _, new = self._locate(destination)
        if self._directories.root_of(str(old)) != self._directories.root_of(str(new)):
            raise _RefusedError(
                "A move from one allowed directory to another could not be undone as one step."
            )
        files.move(old, new)
        return f"Successfully moved {source} to {destination}"

    # Listing

    def _list_directory(self, path: str) -> str:
        files, absolute = self._locate(path)
        return "\n".join(f"{_kind_tag(info)} {info.name}" for info in files.list(absolute))

    def _list_directory_with_sizes(self, path: str, sortBy: str = "name") -> str:
        files, absolute = self._locate(path)
        entries = list(files.list(absolute))
        sizes = {info.name: _size_of_target(files, info, absolute / info.name) for info in entries}
        if sortBy == "size":
            entries.sort(key=lambda info: -sizes[info.name])
        else:
            entries.sort(key=lambda info: info.name.casefold())

        lines = []
        for info in entries:
            size = "" if info.kind is Kind.DIRECTORY else _format_size(sizes[info.name]).rjust(10)
            lines.append(f"{_kind_tag(info)} {info.name:30} {size}")
        directory_count = sum(info.kind is Kind.DIRECTORY for info in entries)
        combined_size = sum(sizes[info.name] for info in entries if info.kind is not Kind.DIRECTORY)
        lines += [
            "",
            f"Total: {len(entries) - directory_count} files, {directory_count} directories",
            f"Combined size: {_format_size(combined_size)}",
        ]
        return "\n".join(lines)

    def _directory_tree(self, path: str, excludePatterns: list[str] | None = None) -> str:
        files, absolute = self._locate(path)
        # A pattern without a star is a name to exclude at any depth.
        patterns = excludePatterns or []
        names = [pattern for pattern in patterns if "*" not in pattern]
        is_excluded = any_of([*patterns, *(f"**/{name}{rest}" for name in names for rest in ("", "/**"))])

        children: dict[str, list[dict[str, Any]]] = {"": []}
        for found, info in _walk(files, absolute, is_excluded):
            siblings = children[os.path.dirname(found)]
            if info.kind is Kind.DIRECTORY:
                children[found] = []
                siblings.append({"name": info.name, "type": "directory", "children": children[found]})
            else:
                siblings.append({"name": info.name, "type": "file"})
        return json.dumps(children[""], indent=2, ensure_ascii=False)

    def _search_files(self, path: str, pattern: str, excludePatterns: list[str] | None = None) -> str:
        files, absolute = self._locate(path)
        is_wanted = any_of([pattern])
        matches = [
            found
            for found, info in _walk(files, absolute, any_of(excludePatterns or ()))
            if is_wanted(found) and not _leads_nowhere(files, info)
        ]
        top = real_path(files, str(absolute))
        return "\n".join(os.path.join(top, match) for match in matches) or "No matches found"

    def _list_allowed_directories(self) -> str:
        return "Allowed directories:\n" + "\n".join(self._directories.toolboxes)

    def _locate(self, path: str, *, writing: bool = False) -> tuple[Files, Path]:
        """Return the workspace or draft that holds a path, and the path as an absolute one beneath its root.

        A relative path starts at the first allowed directory.
        """
        toolboxes = self._directories.toolboxes
        expanded = os.path.expanduser(path) if path == "~" or path.startswith("~/") else path
        first_root = next(iter(toolboxes), "/")
        absolute = os.path.normpath(os.path.join(first_root, expanded))
        root = None if "\0" in path else self._directories.root_of(absolute)
        if root is None:
            raise _RefusedError(
                f"Access denied - path outside allowed directories: {absolute} not in {', '.join(toolboxes)}"
            )
        if not Path(absolute).is_relative_to(root):  # It reaches the root through a symlink.
            absolute = os.path.realpath(absolute)
        return toolboxes[root].files(only_reads=not writing), Path(absolute)


def _error_message(error: Exception) -> str:
    if isinstance(error, jsonschema.ValidationError):
        return f"Input validation error: {error.message}"
    if isinstance(error, _RefusedError):
        return str(error)
    return Toolbox.explain(error)


def _walk(files: Files, top: Path, is_excluded: Matcher) -> Iterator[tuple[str, Info]]:
    """Yield each entry beneath a directory with its relative path, in the reference server's order.

    That is each directory just before its entries. Ignored directories are entered, and symlinks are not, apart
    from those on the way to `top`.
    """

    def entries_of(directory: str) -> list[tuple[str, Info]]:
        infos = sorted(files.list(top / directory), key=lambda info: os.fsencode(info.name), reverse=True)
        return [(os.path.join(directory, info.name), info) for info in infos]

    pending = entries_of("")
    while pending:
        path, info = pending.pop()
        if is_excluded(path):
            continue
        yield path, info
        if info.kind is Kind.DIRECTORY:
            with contextlib.suppress(PermissionError, FileNotFoundError):
                pending += entries_of(path)


def _leads_nowhere(files: Files, info: Info) -> bool:
    """Return whether an entry is a symlink that is broken, or that leads outside the workspace."""
    return info.kind is Kind.SYMLINK and follow_link(files, info.path) == info.path


def _size_of_target(files: Files, info: Info, path: Path) -> int:
    return 0 if _leads_nowhere(files, info) else _size(target_info(files, info), path)


def _size(info: Info, path: Path) -> int:
    """Return a size as `stat` gives it. treehold's own is 0 for a directory."""
    if info.kind is Kind.DIRECTORY:
        with contextlib.suppress(OSError):
            return path.stat().st_size
    return info.size


def _file_times(path: Path) -> tuple[float, float, float]:
    """Return when a file was created, modified and accessed. One that is only in a draft gets the present."""
    try:
        stat = path.lstat()
    except OSError:
        now = time.time()
        return now, now, now
    return getattr(stat, "st_birthtime", stat.st_ctime), stat.st_mtime, stat.st_atime


def _format_time(seconds: float) -> str:
    """Return a time as JavaScript prints it."""
    return time.strftime("%a %b %d %Y %H:%M:%S GMT%z", time.localtime(seconds))


def _format_size(size: int) -> str:
    power = 0
    while power < len(_SIZE_UNITS) - 1 and size >= 1024 ** (power + 1):
        power += 1
    return f"{size / 1024**power:.2f} {_SIZE_UNITS[power]}" if power else f"{size} B"


def _kind_tag(info: Info) -> str:
    return "[DIR]" if info.kind is Kind.DIRECTORY else "[FILE]"
