"""`Toolbox`: the tools of one model, and the dispatch of its calls.

`_definitions.py` lists the tools, and `_HANDLERS` says which module runs each. A handler gets a `Call` (`_call.py`),
which resolves its paths and keeps its result within the budget.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from treehold import (
    Approvals,
    AsyncConversation,
    AsyncTransaction,
    AsyncWorkspace,
    Conversation,
    InvalidArgumentError,
    Transaction,
    TransactionEndedError,
    Workspace,
)
from treehold._arguments import check_count, check_text
from treehold._instructions.conversation import conversation_through
from treehold._threads.awaiting import in_thread
from treehold._threads.call_order import Access
from treehold._workspace.aio import call_order_of, sync_files, unwrap_conversation
from treehold._workspace.tool_support import context_of
from treehold.tools import _edit, _find, _history, _read
from treehold.tools._arguments import parse_arguments
from treehold.tools._call import DEFAULT_BYTES, DEFAULT_IMAGE_BYTES, Call
from treehold.tools._definitions import TOOLS, Json, Tool, definitions_for
from treehold.tools._draft import Drafts
from treehold.tools._errors import ToolError, describe_error
from treehold.tools._memory import Memory
from treehold.tools._read_tracker import ReadTracker
from treehold.tools._results import ToolResult
from treehold.tools._rules import load_config, toolbox_rules

_Handler = Callable[[Call, Json], ToolResult]

T = TypeVar("T")

_HANDLERS: dict[str, _Handler] = {
    "workspace_read": _read.read,
    "workspace_list": _find.list_directory,
    "workspace_glob": _find.glob,
    "workspace_search": _find.search,
    "workspace_apply": _edit.apply,
    "workspace_diff": _history.diff,
    "workspace_checkpoint": _history.checkpoint,
    "workspace_history": _history.history,
    "workspace_undo": _history.undo,
    "workspace_sync": _history.sync,
}
"""The handler of every tool but `workspace_draft`, which has state of its own."""
_NOT_IN_A_DRAFT = ("workspace_checkpoint", "workspace_sync")


class Toolbox:
    """The tools of one model in one conversation.

    Send `definitions()` to the model, and pass each of its tool calls to `call()`. The toolbox remembers
    what the model has read, and refuses to overwrite anything else. It reads the rules and limits of
    `treehold.toml` once, when it is made.

    Args:
        files: The workspace or the transaction to work in. The tools never leave a transaction.
        author: The author of the model's steps. By default it is that of `files`, or else `agent`, followed
            by a colon and the id of the conversation if there is one.
        conversation: The conversation whose new instructions are added to results.
        read_only: Offer only the tools that read.
        draft: Send all edits to the draft of this name, which only a person can commit.
        ask: Who answers the rules of `treehold.toml` that ask. Without it, they deny.
        max_bytes: The budget for a result, unless the call gives its own.
        both_forms: Make a result's data and text fit the budget together, for a host that sends both.
        max_image_bytes: The size of the largest image that the model can read. `max_bytes` does not count images.
    """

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
        max_image_bytes: int = DEFAULT_IMAGE_BYTES,
    ) -> None:
        given = sync_files(files)
        if not isinstance(given, Workspace | Transaction):
            raise InvalidArgumentError(f"{files!r} is not a workspace or a transaction.")
        check_count("max_bytes", max_bytes)
        check_count("max_image_bytes", max_image_bytes, required=True)
        check_text("draft", draft)
        conversation = unwrap_conversation(conversation)

        workspace = _workspace_of(given)
        config = load_config(workspace)
        self._read_only = read_only or workspace.read_only
        handle = given.acting(
            author=author or context_of(given).actor.author or _default_author(conversation),
            authorizer=toolbox_rules(workspace, config, ask, read_only=self._read_only),
            limits=config.limits,
            conversation=conversation,
        )
        self._workspace = _workspace_of(handle)
        self._drafts = Drafts(self._workspace, fixed=handle if isinstance(handle, Transaction) else draft)
        self._read_tracker = ReadTracker(conversation)
        self._max_bytes = max_bytes
        self._max_image_bytes = max_image_bytes
        self._both_forms = both_forms
        self._memory = Memory()
        self._conversation: Conversation | None = None
        if conversation is not None:
            # The model gets only the instructions that its own rules let it read.
            self._conversation = conversation_through(conversation, context_of(self._workspace))
        self._tools = _offered_tools(self._drafts, _sync_cap(self._workspace), read_only=self._read_only)
        self._handlers = _HANDLERS | {"workspace_draft": self._drafts.handle}

    def __repr__(self) -> str:
        details = ""
        if self._drafts.name is not None:
            details += f" draft={self._drafts.name!r}"
        if self._read_only:
            details += " read_only=True"
        return f"<Toolbox{details} on {self._workspace!r}>"

    def definitions(self, provider: str | None = None) -> list[dict[str, Any]]:
        """Return the definitions of the tools, to send to a model.

        Args:
            provider: `"anthropic"`, `"openai"`, `"openai-chat"`, `"gemini"` or `"mcp"`, for that provider's
                form. OpenAI's two are for its Responses and its Chat Completions. By default, each definition
                has a `name`, a `description` and a JSON schema as `parameters`.
        """
        return definitions_for(self._tools, provider)

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Run a tool, and return its result. A failure is a result too, and is not raised.

        Args:
            name: The tool's name, such as `"workspace_read"`.
            arguments: The arguments as the model sent them: an object, or its JSON text.
        """
        call = Call(
            self._workspace,
            self._read_tracker,
            self._memory,
            self._conversation,
            both_forms=self._both_forms,
            image_budget=self._max_image_bytes,
        )
        call.set_budget(self._max_bytes or DEFAULT_BYTES)
        try:
            if not isinstance(name, str) or name not in self._tools:
                raise ToolError(
                    "unknown_tool", f"There is no such tool. There are: {', '.join(self._tools)}."
                )
            tool = self._tools[name]
            parsed = parse_arguments(tool.fields, arguments)
            call.set_budget(parsed.get("max_bytes", call.budget))
            result = self._run(name, call, parsed)
        except Exception as error:
            result = call.failure(error)
        return call.finish(result)

    async def acall(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Run `call` in a worker thread. If this is cancelled, a change finishes or rolls back first.

        Calls that are awaited together take effect in the order in which they began.
        """
        tool = self._tools.get(name) if isinstance(name, str) else None
        access = Access.READ if tool is None or tool.only_reads else Access.CHANGE
        if name in ("workspace_glob", "workspace_search"):
            access = Access.LONG
        return await in_thread(lambda: self.call(name, arguments), call_order_of(self._workspace), access)

    def files(self, *, only_reads: bool = False) -> Workspace | Transaction:
        """Return the open draft or else the workspace, under this toolbox's author and rules.

        Use it to write tools of your own.

        Args:
            only_reads: Do not begin the toolbox's `draft` if it does not exist yet, but return the workspace.
        """
        return self._drafts.files(only_reads=only_reads)

    @staticmethod
    def explain(error: Exception, /) -> str:
        """Return a message for an error that reveals nothing of the host or the rules, for tools of your own."""
        return str(describe_error(error, spellings={})["message"])

    def _run(self, name: str, call: Call, arguments: Json) -> ToolResult:
        only_reads = self._tools[name].only_reads
        call.files = self._drafts.files(only_reads=only_reads)
        try:
            return self._handlers[name](call, arguments)
        except TransactionEndedError:
            if not only_reads:
                raise
        # A person has just ended the draft. If it was fixed by name, the read now goes to the workspace.
        call.files = self._drafts.files(only_reads=True)
        return self._handlers[name](call, arguments)


def _workspace_of(files: Workspace | Transaction) -> Workspace:
    return files.parent if isinstance(files, Transaction) else files


def _default_author(conversation: Conversation | None) -> str:
    return "agent" if conversation is None else f"agent:{conversation.id}"


def _sync_cap(workspace: Workspace) -> int:
    """Return how many entries one sync examines at most, over all mounts."""
    context = context_of(workspace)
    return sum(map(context.resources.walk_cap, context.layout.mount_points))


def _offered_tools(drafts: Drafts, sync_cap: int, *, read_only: bool) -> dict[str, Tool]:
    """Return the tools that a model can use, with `workspace_draft` narrowed to the actions that it can."""
    if read_only:
        return {name: tool for name, tool in TOOLS.items() if tool.only_reads}
    tools = dict(TOOLS)
    sync_tool = tools["workspace_sync"]
    tools["workspace_sync"] = sync_tool._replace(description=sync_tool.description.format(cap=sync_cap))
    draft_tool = tools["workspace_draft"]
    action = draft_tool.fields["action"]._replace(choices=drafts.actions)
    tools["workspace_draft"] = draft_tool._replace(fields={**draft_tool.fields, "action": action})
    if drafts.is_fixed:
        for name in _NOT_IN_A_DRAFT:
            del tools[name]
    return tools


async def in_order(toolbox: Toolbox, work: Callable[[], T], *, only_reads: bool) -> T:
    """Run an adapter's own work in a worker thread, in order with the toolbox's calls."""
    order = call_order_of(toolbox._workspace)  # noqa: SLF001
    return await in_thread(work, order, Access.READ if only_reads else Access.CHANGE)
