"""The state of one tool call: its paths, its budget, and the news that is added to its result."""

import contextlib
import functools
import json
import os
from collections.abc import Callable
from pathlib import Path

from treehold import Conversation, TreeholdError, Workspace
from treehold._workspace.tool_support import path_layout
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._read_tracker import Files, ReadTracker
from treehold.tools._results import ToolResult, clip, encodable, largest_fitting, printable, size_of

DEFAULT_BYTES = 65_536
MAX_BYTES = 262_144
_MIN_BYTES = 1024

_MIN_INSTRUCTION_BYTES = 512
_ESCAPE_ALLOWANCE = 1.5
"""By how much JSON's escapes may lengthen the instructions."""
_MAX_NOTICES = 10
_NOTICE_LIST_OVERHEAD = 80
_NOTICE_OVERHEAD = 36
"""The bytes that one notice of an outside change takes besides its path."""


class Call:
    """One call of a tool.

    Attributes:
        workspace: The workspace, under the toolbox's author and rules.
        files: What the call works in: the open draft, or else the workspace.
        read_tracker: What the model has read in all its calls.
        budget: The most bytes that the result may take.
        spellings: How the model spelled each path that it gave, by every form in which an error may name
            that path. An error shows no other paths.
    """

    def __init__(
        self,
        workspace: Workspace,
        read_tracker: ReadTracker,
        conversation: Conversation | None,
        *,
        both_forms: bool,
    ) -> None:
        self.workspace = workspace
        self.files: Files = workspace
        self.read_tracker = read_tracker
        self.budget = DEFAULT_BYTES
        self.spellings: dict[str, str] = {}
        self._conversation = conversation
        self._both_forms = both_forms

    # Paths

    def path(self, spelled: str, *, from_model: bool = True) -> str:
        """Return the workspace path for a path argument.

        In a workspace on a disk, an absolute path is the host's, as a shell shows it. Pass
        `from_model=False` for a path that the model did not give, so that no error reveals it.
        """
        layout = path_layout(self.files)
        argument = Path(spelled) if spelled.startswith("/") and layout.hosts else spelled
        if from_model:
            self.spellings[os.fspath(argument)] = spelled  # First, because normalizing may raise.
        path = layout.normalize(argument)
        if from_model:
            self.spellings[path] = spelled
        return path

    def glob(self, pattern: str, root: str) -> str:
        """Return a glob relative to `root`, if it begins with the workspace's path on the host.

        Left as it is, such a glob would match nothing, and so an `exclude` would spare nothing.
        """
        inner = path_layout(self.files).from_host(pattern) if pattern.startswith("/") else None
        if inner is None:
            return pattern
        inner = "/".join(part for part in inner.split("/") if part not in ("", "."))
        if root != "." and not inner.startswith(f"{root}/"):
            raise ToolError("invalid_arguments", "A glob starts at path, and this one lies outside it.")
        return inner.removeprefix(f"{root}/")

    def touch(self, path: str) -> None:
        """Tell the conversation that the model works on a path, so that it gets the instructions for it."""
        if self._conversation is not None:
            self._conversation.touch(path)

    # The budget

    def set_budget(self, max_bytes: int) -> None:
        """Set the budget to the allowed value that is nearest to `max_bytes`."""
        self.budget = min(max(max_bytes, _MIN_BYTES), MAX_BYTES)

    def fits(self, result: ToolResult) -> bool:
        """Return whether a result, once it is finished, is within the budget."""
        return size_of(self.finish(result), both_forms=self._both_forms) <= self.budget

    def count_that_fits(self, available: int, build: Callable[[int], ToolResult]) -> int:
        """Return how many of the available items fit. `build` makes the result for a number of them.

        Raises:
            ToolError: Not even one fits.
        """
        count = largest_fitting(available, lambda count: self.fits(build(count)))
        if count < min(1, available):
            raise nothing_fits_error()
        return count

    # The result

    def finish(self, result: ToolResult) -> ToolResult:
        """Return a result as it is sent: with the news added, and with only text that can be encoded."""
        data, text = self._news
        return ToolResult(encodable(result.data | data), encodable(result.text + text), result.image)

    def failure(self, error: Json) -> ToolResult:
        """Return the result for an error from `describe_error`, cut to fit the budget."""
        if len(json.dumps(error.get("path", ""))) > self.budget // 16:
            del error["path"]
        prefix = f"Error ({error['code']}): "
        if "path" in error:
            prefix += f"{printable(error['path'])}: "
        full_size = len(error["message"].encode("utf-8", "backslashreplace"))

        def build(size: int) -> ToolResult:
            message = clip(error["message"], size)
            if size < full_size:
                message += " [cut]"
            return ToolResult({"error": error | {"message": message}}, prefix + message)

        size = largest_fitting(full_size, lambda size: self.fits(build(size)))
        return build(max(size, 0))

    @functools.cached_property
    def _news(self) -> tuple[Json, str]:
        """The new instructions and outside changes that the model has not been told of, as data and as text.

        They take at most half of the budget. If that is too small, they wait for a later call. Fetching
        them marks them as told, which is why this is cached.
        """
        room = self.budget // (8 if self._both_forms else 4)
        data: Json = {}
        text = ""
        with contextlib.suppress(TreeholdError):
            if instructions := self._new_instructions(room):
                data["instructions"] = instructions
                text += "\n\n" + instructions
            if notices := self._outside_changes(room // 2):
                data["outside_changes"] = notices
                listed = ", ".join(f"{printable(notice['path'])} {notice['effect']}" for notice in notices)
                text += f"\n[Since you read them: {listed}]"
        return data, text

    def _new_instructions(self, room: int) -> str | None:
        if self._conversation is None or room < _MIN_INSTRUCTION_BYTES:
            return None
        update = self._conversation.update(max_bytes=room)
        if not update:
            return None
        limit = room * _ESCAPE_ALLOWANCE
        length = largest_fitting(len(update), lambda length: len(json.dumps(update[:length])) <= limit)
        if length == len(update):
            return update
        return update[:length] + "\n[Cut to fit. Read the files for the rest.]"

    def _outside_changes(self, room: int) -> list[Json]:
        notices: list[Json] = []
        room -= _NOTICE_LIST_OVERHEAD
        with contextlib.closing(self.read_tracker.outside_changes(self.files)) as changes:
            for path, effect in changes:
                room -= len(json.dumps(path)) + _NOTICE_OVERHEAD
                if len(notices) == _MAX_NOTICES or room < 0:
                    break
                notices.append({"path": path, "effect": effect})
        return notices


def nothing_fits_error() -> ToolError:
    """Return the error for a budget that has no room for a single item."""
    return ToolError("limit_exceeded", "Not even one result fits. Raise max_bytes.")
