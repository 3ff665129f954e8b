"""`workspace_draft`, and the choice of the draft that the other tools work in."""

import contextlib
import os
import threading

from treehold import Conflict, DroppedChange, PathStatus, Transaction, TransactionEndedError, Workspace
from treehold.tools._call import Call
from treehold.tools._changes import applied_result, count_before_cursor, cursor_at
from treehold.tools._definitions import Json
from treehold.tools._errors import ToolError
from treehold.tools._fitting import clip, printable
from treehold.tools._read_tracker import Files
from treehold.tools._results import ToolResult

_MIN_BUDGET_FOR_DIFFS = 4096
_MIN_ENTRY_BYTES = 20


class Drafts:
    """Keeps track of which draft a toolbox is working in, if any.

    Either the model begins and ends its own drafts, or the host has *fixed* one, which the tools never
    leave. A draft that is fixed by name is begun when it is first written to, and again after it has
    ended. Only a person can commit it.
    """

    def __init__(self, workspace: Workspace, fixed: Transaction | str | None) -> None:
        self._workspace = workspace
        self._fixed = fixed
        self._begun_by_model: Transaction | None = None
        self._lock = threading.Lock()

    @property
    def actions(self) -> list[str]:
        """The actions of `workspace_draft` that the model is offered."""
        if self._fixed is None:
            return ["begin", "rebase", "resolve", "commit", "discard"]
        if isinstance(self._fixed, str):
            return ["rebase", "resolve", "discard"]
        return ["rebase", "resolve", "commit", "discard"]

    @property
    def is_fixed(self) -> bool:
        """Whether the host has chosen the draft."""
        return self._fixed is not None

    @property
    def name(self) -> str | None:
        """The name of the draft that edits go to, if there is one."""
        draft = self._fixed or self._begun_by_model
        return draft.name if isinstance(draft, Transaction) else draft

    def files(self, *, only_reads: bool) -> Files:
        """Return what a call works in: the open draft, or else the workspace."""
        if not isinstance(self._fixed, str):
            return self._fixed or self._begun_by_model or self._workspace
        with contextlib.suppress(FileNotFoundError):
            return self._workspace.resume(self._fixed)
        if only_reads:
            return self._workspace
        with contextlib.suppress(FileExistsError):  # Another call may have begun it just now.
            return self._workspace.begin(self._fixed)
        return self._workspace.resume(self._fixed)

    def handle(self, call: Call, arguments: Json) -> ToolResult:
        """Run `workspace_draft`."""
        with self._lock:
            action = arguments["action"]
            if action == "begin":
                return self._begin(call, arguments.get("name"))
            draft = call.files
            if not isinstance(draft, Transaction):
                raise ToolError("invalid_arguments", "No draft is open.")
            if action == "commit":
                applied = draft.commit()
                self._leave_draft(call)
                return applied_result(call, applied, arguments, "Committed")
            if action == "discard":
                with contextlib.suppress(TransactionEndedError):
                    draft.discard()
                self._leave_draft(call)
                return ToolResult({"discarded": True}, "Discarded the draft.")
            dropped = _resolve(call, draft, arguments) if action == "resolve" else ()
            # With a cursor, `rebase` only shows the next page of the last one.
            must_rebase = action == "rebase" and "cursor" not in arguments
            statuses = draft.rebase() if must_rebase else draft.status()
            return _status_result(call, list(statuses), arguments.get("cursor"), dropped)

    def _begin(self, call: Call, name: str | None) -> ToolResult:
        if self._begun_by_model and not self._is_open(self._begun_by_model):
            call.files = self._workspace
        if isinstance(call.files, Transaction):
            raise ToolError("invalid_arguments", "A draft is open already.")
        name = name or f"draft-{os.urandom(3).hex()}"
        result = ToolResult({"draft": name}, f"Began the draft {name}.")
        if not call.fits(result):
            raise ToolError("invalid_arguments", "The name is too long.")
        self._begun_by_model = call.files.begin(name)
        return result

    def _leave_draft(self, call: Call) -> None:
        self._begun_by_model = None
        call.files = self._workspace

    def _is_open(self, draft: Transaction) -> bool:
        """Return whether a draft is still open. A person may have ended it, and then reused its name."""
        return any(
            other.name == draft.name and other.time == draft.time for other in self._workspace.transactions()
        )


def _resolve(call: Call, draft: Transaction, arguments: Json) -> tuple[DroppedChange, ...]:
    if "path" not in arguments:
        raise ToolError("invalid_arguments", "resolve needs path.")
    path = call.path(arguments["path"], to_change=True)
    take = arguments.get("take")
    prefer = arguments.get("prefer")
    is_safe = take == "parent" or prefer is not None
    # The library would let the draft's side win over a change that the model has never been shown.
    if not is_safe and not any(status.conflict and status.path == path for status in draft.status()):
        raise ToolError(
            "invalid_arguments",
            "It is not in conflict. rebase lists those that are; workspace_apply edits it.",
            path,
        )
    return draft.resolve(path, take, content=arguments.get("text"), prefer=prefer).dropped


def _status_result(
    call: Call, statuses: list[PathStatus], cursor: str | None, dropped: tuple[DroppedChange, ...]
) -> ToolResult:
    """Return one page of a draft's changed paths, after the clean changes that a resolution has dropped."""
    conflicts = sum(status.conflict is not None for status in statuses)
    heading = f"The draft has {len(statuses)} changed paths, and {conflicts} in conflict."
    summary: Json = {"conflicts": conflicts}
    if dropped:
        summary["dropped"] = len(dropped)
        heading += f"\nThat dropped {len(dropped)} changes that were in no conflict."
    if dropped and call.budget >= _MIN_BUDGET_FOR_DIFFS:
        diffs = "".join(
            f"The {change.side}'s:\n{change.diff}"
            if change.diff
            else f"The {change.side}'s, to {change.path}\n"
            for change in dropped
        )
        summary["dropped_diff"] = _clipped(diffs, call.budget // 32)
        heading += f"\n{summary['dropped_diff']}"
    if call.budget >= _MIN_BUDGET_FOR_DIFFS and any(
        status.conflict and status.conflict.hunks for status in statuses
    ):
        heading += "\nTo combine both sides, edit the draft's lines, and then resolve with prefer=draft."
    remaining = statuses[count_before_cursor([status.path for status in statuses], cursor) :]

    def build(count: int) -> ToolResult:
        shown = [_show_status(status, call.budget) for status in remaining[:count]]
        data: Json = {**summary, "paths": [entry for entry, _ in shown]}
        lines = [heading, *(text for _, text in shown)]
        if count < len(remaining):
            next_cursor = cursor_at(remaining[count].path)
            data |= {"truncated": True, "next_cursor": next_cursor}
            lines.append(f"[{len(remaining) - count} more. Call rebase with cursor={next_cursor}]")
        return ToolResult(data, "\n".join(lines))

    upper_bound = min(len(remaining), call.budget // _MIN_ENTRY_BYTES)
    return build(call.count_that_fits(upper_bound, build))


def _show_status(status: PathStatus, budget: int) -> tuple[Json, str]:
    """Return one changed path as data and as text. A conflict comes with its lines, or else the parent's diff."""
    entry: Json = {"path": status.path, "state": str(status.state)}
    text = f"{status.state} {printable(status.path)}"
    conflict = status.conflict
    if conflict is None:
        return entry, text
    entry["kind"] = conflict.kind
    text += f" ({conflict.kind})"
    if budget < _MIN_BUDGET_FOR_DIFFS:
        return entry, text
    if conflict.parent_diff:
        entry["parent_diff"] = clip(conflict.parent_diff, budget // 64)
    if conflict.hunks:
        entry["lines"] = _clipped(_conflicting_lines(conflict), budget // 32)
        text += f"\n{entry['lines']}"
    elif conflict.parent_diff:
        text += f"\nThe parent's change:\n{_clipped(conflict.parent_diff, budget // 64)}"
    return entry, text


def _conflicting_lines(conflict: Conflict) -> str:
    """Return each conflicting part, with the draft's lines exactly as an edit would have to name them."""
    parts = []
    for hunk in conflict.hunks:
        for title, lines in (
            (f"At line {hunk.line_number}, the draft", hunk.draft),
            ("The parent", hunk.parent),
        ):
            parts.append(f"{title} has:\n" + lines.removesuffix("\n") if lines else f"{title} has no lines.")
    return "\n".join(parts)


def _clipped(text: str, max_bytes: int) -> str:
    start = clip(text, max_bytes)
    return text if start == text else f"{start}\n[diff cut]"
