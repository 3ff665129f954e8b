"""One call of a tool: its paths, its budget, and what every result brings along."""

import contextlib
import functools
import json
import os
from collections.abc import Callable
from pathlib import Path

from treehold import Conversation, TreeholdError, Workspace
from treehold._workspace.internal import path_layout
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._read_tracker import Files, ReadTracker
from treehold.tools._results import ToolResult, clipped, encodable, most, name, size_of

DEFAULT_BYTES = 65_536
_MIN_BYTES, _MAX_BYTES = 1024, 262_144
_MAX_NOTICES = 10


class Call:
    def __init__(
        self, workspace: Workspace, memory: ReadTracker, conversation: Conversation | None, *, together: bool
    ) -> None:
        self.workspace = workspace
        self.files: Files = workspace
        self.memory = memory
        self.budget = DEFAULT_BYTES
        self.given: dict[str, str] = {}
        self._conversation = conversation
        self._together = together

    def set_budget(self, max_bytes: int) -> None:
        self.budget = min(max(max_bytes, _MIN_BYTES), _MAX_BYTES)

    def path(self, spelled: str, *, is_given: bool = True) -> str:
        """On a disk an absolute path is the host's, as a shell shows it. An error may name one that `is_given`."""
        is_host = spelled.startswith("/") and bool(path_layout(self.files).hosts)
        given = self.given if is_given else {}
        given[os.fspath(argument := Path(spelled) if is_host else spelled)] = spelled
        given[path := path_layout(self.files).normalize(argument)] = spelled
        return path

    def glob(self, pattern: str, root: str) -> str:
        """One that begins with the host's path would match nothing, and so an `exclude` would spare nothing."""
        inner = path_layout(self.files).from_host(pattern) if pattern.startswith("/") else None
        if inner is None:
            return pattern
        inner = "/".join(part for part in inner.split("/") if part not in ("", "."))
        if root != "." and not inner.startswith(f"{root}/"):
            raise ToolError("invalid_arguments", "A glob starts at path, and this one lies outside it.")
        return inner.removeprefix(f"{root}/")

    def touch(self, path: str) -> None:
        if self._conversation is not None:
            self._conversation.touch(path)

    def fits(self, result: ToolResult) -> bool:
        return size_of(self.finished(result), together=self._together) <= self.budget

    def fitting(self, count: int, build: Callable[[int], ToolResult], least: int = 1) -> int:
        """How many of `count` things a result has room for."""
        if (found := most(count, lambda n: self.fits(build(n)))) < min(least, count):
            raise ToolError("limit_exceeded", "Not even one result fits. Raise max_bytes.")
        return found

    def finished(self, result: ToolResult) -> ToolResult:
        data, text = self._extras
        return ToolResult(encodable(result.data | data), encodable(result.text + text), result.image)

    @functools.cached_property
    def _extras(self) -> tuple[Json, str]:
        """They take at most half of the budget. With too small a one, they wait for a later call."""
        data: Json = {}
        text, room = "", self.budget // (8 if self._together else 4)
        with contextlib.suppress(TreeholdError):
            if self._conversation and room >= 512 and (news := self._conversation.update(max_bytes=room)):
                length = most(len(news), lambda n: len(json.dumps(news[:n])) <= room * 1.5)
                data["instructions"] = news[:length] + "\n[Cut to fit. Read the files for the rest.]" * (
                    length < len(news)
                )
                text = "\n\n" + data["instructions"]
            notices: list[Json] = []
            left = room // 2 - 80
            with contextlib.closing(self.memory.outside_changes(self.files)) as changes:
                for path, what in changes:
                    if len(notices) == _MAX_NOTICES or (left := left - len(json.dumps(path)) - 36) < 0:
                        break
                    notices.append({"path": path, "effect": what})
            if notices:
                data["outside_changes"] = notices
                text += (
                    "\n[Since you read them: "
                    + ", ".join(f"{name(n['path'])} {n['effect']}" for n in notices)
                    + "]"
                )
        return data, text

    def failure(self, error: Json) -> ToolResult:
        if len(json.dumps(error.get("path", ""))) > self.budget // 16:
            del error["path"]

        def build(size: int) -> ToolResult:
            message = clipped(error["message"], size) + " [cut]" * (size < whole)
            where = f"{name(error['path'])}: " if "path" in error else ""
            return ToolResult(
                {"error": error | {"message": message}}, f"Error ({error['code']}): {where}{message}"
            )

        whole = len(error["message"].encode("utf-8", "backslashreplace"))
        return build(max(most(whole, lambda size: self.fits(build(size))), 0))
