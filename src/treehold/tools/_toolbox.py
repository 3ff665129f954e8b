"""`Toolbox`."""

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import Any

from treehold import (
    Approvals,
    AsyncConversation,
    AsyncTransaction,
    AsyncWorkspace,
    Conversation,
    Rule,
    Rules,
    Transaction,
    Workspace,
)
from treehold._arguments import check_count, check_text
from treehold._config import FILE_NAME, Config, parse_config, read_config
from treehold._errors import InvalidArgumentError
from treehold._instructions.conversation import conversation_through
from treehold._paths.wildcards import escape
from treehold._threads import in_thread
from treehold._workspace.aio import sync_conversation, sync_files
from treehold._workspace.internal import context_of
from treehold.tools import _edit, _find, _history, _read
from treehold.tools._arguments import parse
from treehold.tools._call import DEFAULT_BYTES, Call
from treehold.tools._definitions import TOOLS, Json, export
from treehold.tools._draft import Drafts
from treehold.tools._errors import ToolError, describe
from treehold.tools._read_tracker import ReadTracker
from treehold.tools._results import ToolResult

_HANDLERS: dict[str, Callable[[Call, Json], ToolResult]] = {
    "workspace_read": _read.read,
    "workspace_list": _find.list_,
    "workspace_glob": _find.glob,
    "workspace_search": _find.search,
    "workspace_apply": _edit.apply,
    "workspace_diff": _history.diff,
    "workspace_checkpoint": _history.checkpoint,
    "workspace_history": _history.history,
    "workspace_undo": _history.undo,
    "workspace_sync": _history.sync,
}
_MAX_LINKS = 40
_OF_THE_PARENT = ("workspace_checkpoint", "workspace_undo", "workspace_sync")


class Toolbox:
    """The tools of one model in one conversation. The rules and limits of `treehold.toml` are read when it is made."""

    def __init__(
        self,
        files: Workspace | Transaction | AsyncWorkspace | AsyncTransaction,
        /,
        *,
        author: str | None = None,
        conversation: Conversation | AsyncConversation | None = None,
        read_only: bool = False,
        draft: str | None = None,
        ask: Approvals | None = None,
        max_bytes: int = DEFAULT_BYTES,
        both_forms: bool = False,
    ) -> None:
        """Edits go to the `draft` of that name, which only a person can commit. `ask` answers the file's rules.

        With `both_forms`, the data and the text of a result fit the budget together.
        """
        given = sync_files(files)
        if not isinstance(given, Workspace | Transaction):
            raise InvalidArgumentError(f"{files!r} is not a workspace or a transaction.")
        check_count("max_bytes", max_bytes)
        check_text("draft", draft)
        self._conversation = sync_conversation(conversation)
        parent = given.parent if isinstance(given, Transaction) else given
        config, read_only = _config(parent), read_only or parent.read_only
        bound = given.acting(
            author=author
            or context_of(given).actor.author
            or "agent" + (f":{self._conversation.id}" if self._conversation else ""),
            authorizer=_rules(parent, config, ask, read_only=read_only),
            limits=config.limits,
            conversation=self._conversation,
        )
        self._workspace = bound.parent if isinstance(bound, Transaction) else bound
        self._drafts = Drafts(self._workspace, bound if isinstance(bound, Transaction) else draft)
        self._memory, self._max_bytes, self._both_forms = (
            ReadTracker(self._conversation),
            max_bytes,
            both_forms,
        )
        self._conversation = self._conversation and conversation_through(
            self._conversation, context_of(self._workspace)
        )
        drafting = TOOLS["workspace_draft"]
        fields = {
            **drafting.fields,
            "action": drafting.fields["action"]._replace(choices=self._drafts.actions),
        }
        self._tools = {
            name: tool
            for name, tool in (TOOLS | {"workspace_draft": drafting._replace(fields=fields)}).items()
            if tool.only_reads or not (read_only or (self._drafts.is_fixed and name in _OF_THE_PARENT))
        }

    def definitions(self, provider: str | None = None) -> list[dict[str, Any]]:
        """For `"anthropic"`, `"openai"`, `"gemini"` or `"mcp"`; or else each `name`, `description` and `parameters`."""
        return export(self._tools, provider)

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """A failure is a result too."""
        call = Call(self._workspace, self._memory, self._conversation, together=self._both_forms)
        call.set_budget(self._max_bytes or DEFAULT_BYTES)
        try:
            if not isinstance(name, str) or name not in self._tools:
                raise ToolError(
                    "unknown_tool", f"There is no such tool. There are: {', '.join(self._tools)}."
                )
            parsed = parse(self._tools[name].fields, arguments)
            call.set_budget(parsed.get("max_bytes", call.budget))
            call.files = self._drafts.files(only_reads=self._tools[name].only_reads)
            result = _HANDLERS.get(name, self._drafts.act)(call, parsed)
        except Exception as error:
            result = call.failure(describe(error, call.given))
        return call.finished(result)

    async def acall(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """In a worker thread. If it is cancelled, a change finishes or rolls back first."""
        return await in_thread(lambda: self.call(name, arguments))

    def files(self, *, only_reads: bool = False) -> Workspace | Transaction:
        """For tools of your own: the workspace or the draft, under this toolbox's author and rules."""
        return self._drafts.files(only_reads=only_reads)

    @staticmethod
    def explain(error: Exception, /) -> str:
        """For tools of your own: an error in words that are fit for a model."""
        return str(describe(error, {})["message"])


def _config(workspace: Workspace) -> Config:
    if workspace.root is not None:
        return read_config(str(workspace.root))
    with contextlib.suppress(FileNotFoundError, PermissionError):
        return parse_config(workspace.read_bytes(FILE_NAME))
    return Config({})


def _on_the_way(root: str) -> list[str]:
    """Each link under the root that leads to the file, and the file."""
    found: list[str] = []
    here, waiting = root, [FILE_NAME]
    while waiting and len(found) < _MAX_LINKS:
        path = os.path.normpath(os.path.join(here, waiting.pop()))
        if os.path.islink(path):
            found.append(path)
            here, waiting = "/", waiting + os.path.join(here, os.readlink(path)).split("/")[::-1]
        else:
            here = path
    inside = (os.path.relpath(path, root) for path in (*found, here))
    return [path for path in inside if path.split("/")[0] not in (".", "..")]


def _rules(workspace: Workspace, config: Config, ask: Approvals | None, *, read_only: bool) -> Rules:
    """The file is protected in any case of its letters, as some disks would find it, and so is what it links to."""
    protected = ["." if read_only else "".join(f"[{each}{each.upper()}]" for each in FILE_NAME)]
    if (root := workspace.root) is not None:
        protected += [escape(path) + "{,}" for path in _on_the_way(str(root))]
    rules = [*(Rule("deny", "write", path) for path in protected), *config.rules]
    return Rules(rules, default=config.default, ask=ask or Approvals(lambda _: False))
