"""`workspace_draft`, and which draft the other tools are working in."""

import contextlib
import os
import threading

from treehold import PathStatus, Transaction, TransactionEndedError, Workspace
from treehold.tools._call import Call
from treehold.tools._changes import after_cursor, cursor_at
from treehold.tools._definitions import Json
from treehold.tools._edit import applied
from treehold.tools._errors import ToolError
from treehold.tools._read_tracker import Files
from treehold.tools._results import ToolResult, clipped, name


class Drafts:
    def __init__(self, workspace: Workspace, fixed: Transaction | str | None) -> None:
        """The tools never leave a `fixed` one. One that is given by name is begun again after it has ended."""
        self._workspace = workspace
        self._fixed = fixed
        self._own: Transaction | None = None
        self._lock = threading.Lock()

    @property
    def actions(self) -> list[str]:
        if isinstance(self._fixed, str):
            return ["rebase", "resolve", "discard"]
        return ["begin"] * (self._fixed is None) + ["rebase", "resolve", "commit", "discard"]

    @property
    def is_fixed(self) -> bool:
        return self._fixed is not None

    def files(self, *, only_reads: bool) -> Files:
        if not isinstance(self._fixed, str):
            return self._fixed or self._own or self._workspace
        with contextlib.suppress(FileNotFoundError):
            return self._workspace.resume(self._fixed)
        if only_reads:
            return self._workspace
        with contextlib.suppress(FileExistsError):
            return self._workspace.begin(self._fixed)
        return self._workspace.resume(self._fixed)

    def act(self, call: Call, arguments: Json) -> ToolResult:
        with self._lock:
            action, draft = arguments["action"], call.files
            if action == "begin" and self._own and not self._is_open(self._own):
                draft = call.files = self._workspace
            if isinstance(draft, Transaction) == (action == "begin"):
                raise ToolError(
                    "invalid_arguments",
                    "A draft is open already." if action == "begin" else "No draft is open.",
                )
            if not isinstance(draft, Transaction):
                title = arguments.get("name") or f"draft-{os.urandom(3).hex()}"
                if not call.fits(began := ToolResult({"draft": title}, f"Began the draft {title}.")):
                    raise ToolError("invalid_arguments", "The name is too long.")
                self._own = draft.begin(title)
                return began
            if action == "commit":
                result, self._own = draft.commit(), None
                call.files = self._workspace
                return applied(call, result, arguments, "Committed")
            if action == "discard":
                with contextlib.suppress(TransactionEndedError):
                    draft.discard()
                self._own, call.files = None, self._workspace
                return ToolResult({"discarded": True}, "Discarded the draft.")
            if action == "resolve":
                _resolve(call, draft, arguments)
            is_new_page = action == "rebase" and "cursor" not in arguments
            return _status(
                call, list(draft.rebase() if is_new_page else draft.status()), arguments.get("cursor")
            )

    def _is_open(self, draft: Transaction) -> bool:
        """A person may have committed or discarded it."""
        return any(each._number == draft._number for each in self._workspace.transactions())


def _resolve(call: Call, draft: Transaction, arguments: Json) -> None:
    if "path" not in arguments:
        raise ToolError("invalid_arguments", "resolve needs path.")
    path, take = call.path(arguments["path"]), arguments.get("take")
    # The library would let the draft's side win over a change that the model has never been shown.
    if take != "parent" and not any(each.conflict and each.path == path for each in draft.status()):
        raise ToolError(
            "invalid_arguments",
            "It is not in conflict. rebase lists those that are; workspace_apply edits it.",
            path,
        )
    draft.resolve(path, take, content=arguments.get("text"))


def _status(call: Call, paths: list[PathStatus], cursor: str | None) -> ToolResult:
    conflicts = sum(each.conflict is not None for each in paths)
    total, paths = len(paths), paths[after_cursor([each.path for each in paths], cursor) :]

    def build(count: int) -> ToolResult:
        entries, lines = [], [f"The draft has {total} changed paths, and {conflicts} in conflict."]
        for each in paths[:count]:
            entries.append(entry := {"path": each.path, "state": str(each.state)})
            lines.append(
                f"{each.state} {name(each.path)}" + (f" ({each.conflict.kind})" if each.conflict else "")
            )
            entry |= {"kind": each.conflict.kind} if each.conflict else {}
            if each.conflict and (whole := each.conflict.parent_diff) and call.budget >= 4096:
                entry["parent_diff"] = clipped(whole, call.budget // 64)
                lines += [
                    "The parent's change:",
                    entry["parent_diff"] + "\n[diff cut]" * (entry["parent_diff"] != whole),
                ]
        data: Json = {"conflicts": conflicts, "paths": entries}
        if count < len(paths):
            data |= {"truncated": True, "next_cursor": cursor_at(paths[count].path)}
            lines.append(f"[{len(paths) - count} more. Call rebase with cursor={data['next_cursor']}]")
        return ToolResult(data, "\n".join(lines))

    return build(call.fitting(min(len(paths), call.budget // 20), build))
