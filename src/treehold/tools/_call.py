"""The state of one tool call: its paths, its budget, and the news that is added to its result."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from treehold import Conversation, DeniedError, InvalidPathError, Kind, TreeholdError, Workspace
from treehold._errors import refused_paths
from treehold._workspace.tool_support import context_of, locate, path_layout
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError, describe_error
from treehold.tools._fitting import clip, describe_remarks, encodable, largest_fitting, printable, size_of
from treehold.tools._memory import Memory
from treehold.tools._read_tracker import Files, ReadTracker
from treehold.tools._results import ToolResult
from treehold.tools._spelling import misspelling, spelling_advice

DEFAULT_BYTES = 65_536
MAX_BYTES = 262_144
_MIN_BYTES = 1024
DEFAULT_IMAGE_BYTES = 3_750_000
"""In Base64, an image of this size takes 5 MB."""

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
        memory: What earlier results have told the model.
        budget: The most bytes that the result may take, apart from an image.
        image_budget: The size of the largest image that may be read.
        may_add_links: Whether the call's own edits may put a symlink on the way to one of its paths.
        spellings: How the model spelled each path that it gave, by every form in which an error may name
            that path. An error shows no other paths.
    """

    def __init__(
        self,
        workspace: Workspace,
        read_tracker: ReadTracker,
        memory: Memory,
        conversation: Conversation | None,
        *,
        both_forms: bool,
        image_budget: int,
    ) -> None:
        self.workspace = workspace
        self.files: Files = workspace
        self.read_tracker = read_tracker
        self.memory = memory
        self.budget = DEFAULT_BYTES
        self.image_budget = image_budget
        self.may_add_links = False
        self.spellings: dict[str, str] = {}
        self._paths: set[str] = set()
        """The workspace paths that the call is about."""
        self._conversation = conversation
        self._both_forms = both_forms

    # Paths

    def path(self, spelled: str, *, from_model: bool = True, to_change: bool = False) -> str:
        """Return the workspace path for a path argument.

        In a workspace on a disk, an absolute path is the host's, as a shell shows it. If it lies outside the
        workspace, it may instead start at the root and name something that exists.

        Args:
            spelled: The argument.
            from_model: Pass False for a path that the model did not give, so that no error reveals it.
            to_change: Whether the call changes the path. Then only a file is looked for under the root, since
                `/tmp` or `/bin` may well mean the host's.
        """
        layout = path_layout(self.files)
        argument = Path(spelled) if spelled.startswith("/") and layout.hosts else spelled
        if from_model:
            self.spellings[os.fspath(argument)] = spelled  # First, because normalizing may raise.
        try:
            path = layout.normalize(argument)
        except InvalidPathError:
            if isinstance(argument, str) or not from_model:
                raise
            path = self._path_from_root(spelled, to_change=to_change)
        if from_model:
            self.spellings[path] = spelled
        self._paths.add(path)
        return path

    def check_spelling(self, spelled: str, path: str) -> None:
        """Refuse to create a path that is spelled for a shell or for Windows, unless its odd name exists already."""
        advice = misspelling(spelled, path_layout(self.files))
        if advice is None:
            return
        names = path.split("/")
        last_odd = max((index for index, name in enumerate(names) if "\\" in name), default=0)
        if self._visible_kind("/".join(names[: last_odd + 1])) is None:
            raise ToolError("invalid_path", advice, path)

    def _path_from_root(self, spelled: str, *, to_change: bool) -> str:
        path = path_layout(self.files).normalize(spelled)
        kind = self._visible_kind(path)
        if kind is None or (to_change and kind is not Kind.FILE):
            self.spellings[spelled] = spelled
            raise ToolError("invalid_path", f"It is outside the workspace. {spelling_advice(path)}", spelled)
        return path

    def _visible_kind(self, path: str) -> Kind | None:
        """Return the kind of what a path leads to, or None if nothing is there that the rules let the model see."""
        resolved, kind = locate(self.files, path, follow=True)
        may_show = context_of(self.files).authorizer.may_show
        return kind if may_show(path) and may_show(resolved) else None

    def _may_name(self, path: str) -> bool:
        """Return whether an error may name a path that the model did not give, without revealing anything."""
        if path.startswith("/"):
            return False
        return context_of(self.files).authorizer.may_show(path) and not self._may_follow_links

    @functools.cached_property
    def _may_follow_links(self) -> bool:
        return self.may_add_links or any(
            locate(self.files, path, follow=True)[0] != path for path in self._paths
        )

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

    def remarks(self, **groups: Iterable[str]) -> tuple[Json, list[str]]:
        """Return the fields and the lines for `warnings` or `hints`. They take about a fifth of the budget at most."""
        return describe_remarks(self.budget // (10 if self._both_forms else 5), **groups)

    def failure(self, exception: Exception) -> ToolResult:
        """Return the result for an error, cut to fit the budget."""
        error = describe_error(exception, self.spellings, self._may_name)
        if isinstance(exception, DeniedError) and not refused_paths(exception):
            error["message"] += " If it is needed, ask the user."
        if error["code"] == "not_found" and "path" in error:
            advice = misspelling(error["path"], path_layout(self.workspace))
            if advice is not None:
                error["message"] = f"No such file or directory. {advice}"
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
