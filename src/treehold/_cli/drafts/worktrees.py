"""The hooks of `install --worktrees`, which give an agent a draft's checkout whenever it asks for a worktree."""

import json
import sys
from pathlib import Path

from treehold import Transaction, TreeholdError, Workspace
from treehold._agents.adapters import NAMES, adapter_for
from treehold._agents.adapters.base import text_of
from treehold._cli.drafts.checkout_setup import set_up
from treehold._cli.drafts.run import resume_or_begin
from treehold._cli.output import terminal
from treehold._cli.session import Session


def handle_worktree_event(session: Session, agent: str) -> None:
    """Handle the event on stdin. For a new worktree, print the directory, and nothing else, on stdout."""
    try:
        payload = json.loads(sys.stdin.buffer.read())
    except ValueError as error:
        raise TreeholdError(f"the event is not JSON: {error}.") from None
    event_names = list(adapter_for(agent).worktree_events) if agent in NAMES else []
    event_name = text_of(payload, "hook_event_name")
    if event_name not in event_names:
        raise TreeholdError(f"{event_name!r} is not an event about a worktree of {agent!r}.")
    workspace = session.open(allows_checkout=True)
    if event_name == event_names[0]:
        _create(session, workspace, text_of(payload, "name"))
    else:
        _remove(workspace, text_of(payload, "worktree_path"))


def _create(session: Session, workspace: Workspace, name: str) -> None:
    if not name:
        raise TreeholdError("the event names no worktree.")
    draft = resume_or_begin(workspace, name)
    with draft.checkout(share=session.config.share) as directory:
        set_up(session.root, session.config.setup, draft, may_ask=False)
        terminal.print_bytes(bytes(directory) + b"\n")


def _remove(workspace: Workspace, path: str) -> None:
    """Discard the draft if it holds nothing. The agent may ask for this unprompted, so work is always kept."""
    for draft in workspace.transactions():
        directory = draft.directory
        if directory is None or directory.resolve() != Path(path).resolve():
            continue
        if _holds_work(draft):
            terminal.note(
                f"treehold: the draft {draft.name} is kept. Commit or discard it with `treehold draft`."
            )
        else:
            draft.discard()


def _holds_work(draft: Transaction) -> bool:
    status = draft.status()
    return bool(status or status.skipped)
