"""Passing each event to the handler of the root, or to that of the draft whose checkout the agent works in."""

import contextlib
import os
from pathlib import Path

from treehold import TransactionEndedError, TreeholdError, Workspace, store_for
from treehold._agents import events
from treehold._agents.conversations import DRAFT_FILE_NAME, ROOT_FILE_NAME
from treehold._agents.event_handler import EventHandler, Reply
from treehold._agents.events import Event
from treehold._real_path import real_path
from treehold._transaction.draft_tree import draft_context
from treehold._transaction.state import TransactionState
from treehold._workspace.tool_support import context_of

_ENDED_DRAFT = (
    "the draft that had this directory has been committed or discarded. "
    "Go on in the project, or in the checkout of another draft."
)


class Router:
    """The handlers of one workspace and its drafts. Only one thread may use it."""

    def __init__(self, workspace: Workspace, root: str) -> None:
        self._context = context_of(workspace)
        self._root_handler = EventHandler(self._context, root, store_for(root) / ROOT_FILE_NAME)
        self._draft_handlers: dict[str, EventHandler] = {}
        """By the names of their slots."""

    @property
    def is_recording(self) -> bool:
        """Whether any conversation has a tool running."""
        return any(handler.is_recording for handler in self._handlers())

    def handle(self, event: Event) -> Reply:
        """Handle one event."""
        if not event.checkout:
            return self._root_handler.handle(event)
        with contextlib.suppress(TransactionEndedError):
            return self._draft_handler(event.checkout).handle(event)
        # A conversation that has moved on still tells its old roots of its prompts, which is no cause for a warning.
        is_working_there = event.kind == events.BEFORE_TOOL or (
            event.kind == events.PROMPT and Path(event.cwd).is_relative_to(event.checkout)
        )
        return Reply(problem=_ENDED_DRAFT if is_working_there else "")

    def end_unreported_calls(self) -> None:
        """End the calls that are over although no event has said so, and those of drafts that have ended."""
        if self._draft_handlers:
            for name in self._draft_handlers.keys() - self._owners().keys():
                with contextlib.suppress(TreeholdError):
                    self._draft_handlers.pop(name).close()
        with contextlib.ExitStack() as ending:
            for handler in self._handlers():
                ending.callback(handler.end_unreported_calls)

    def close(self) -> None:
        """End every recording that is still open."""
        with contextlib.suppress(TransactionEndedError), contextlib.ExitStack() as closing:
            for handler in self._handlers():
                closing.callback(handler.close)

    def _handlers(self) -> list[EventHandler]:
        return [self._root_handler, *self._draft_handlers.values()]

    def _owners(self) -> dict[str, int]:
        """Return the numbers of the open transactions that have checkouts, by the names of their slots."""
        store = self._context.store
        return {
            row.path.partition("/")[0]: row.owner
            for row in store.checkouts.all()
            if row.owner is not None and store.transactions.get(row.owner) is not None
        }

    def _draft_handler(self, slot: str) -> EventHandler:
        """Return the handler for the checkout in a slot, or raise `TransactionEndedError` if no draft has it."""
        name = os.path.basename(slot)
        owner = self._owners().get(name)
        state = None if owner is None else TransactionState(self._context, owner)
        if state is None or state.checkout is None:
            raise TransactionEndedError(_ENDED_DRAFT)
        if name not in self._draft_handlers:
            directory = real_path(state.checkout.directory)
            self._draft_handlers[name] = EventHandler(
                draft_context(state), directory, Path(slot, DRAFT_FILE_NAME)
            )
        return self._draft_handlers[name]
