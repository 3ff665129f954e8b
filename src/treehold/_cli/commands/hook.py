"""`treehold hook`: the command behind an agent's hooks. `_agents/__init__.py` traces the path of an event.

An ordinary event does not come this way: `entry.py` hands it straight to the client. This module gives the
`--help` text, the hidden `--serve` with which the client starts the watcher, and the hidden `--worktree`.
"""

import click

from treehold import store_for
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.session import Session


@click.command("hook")
@click.argument("agent", required=False)
@click.option("--serve", is_flag=True, hidden=True)
@click.option("--worktree", is_flag=True, hidden=True)
@click.pass_obj
def command(session: Session, agent: str | None, serve: bool, worktree: bool) -> None:
    """What an agent runs once `treehold install` has set it up. It reads one event as JSON on stdin."""
    if serve:
        _serve(session)
    elif worktree:
        from treehold._cli.drafts.worktrees import handle_worktree_event

        handle_worktree_event(session, agent or "")
    else:
        from treehold._agents.client import run

        run(session.directory, agent or "")


def _serve(session: Session) -> None:
    from treehold._agents.watcher import serve
    from treehold._cli.handover.supervisor import accepting_commands

    session.leave_checkout()
    # If the home directory has a store, somebody has passed `--force` for it before.
    if session.directory is not None and store_for(session.directory).exists():
        session.force = True
    workspace = session.open(tolerates_bad_config=True, watch="always", progress=None)
    with accepting_commands(store_for(session.root)):
        serve(workspace, session.root, after_turn=lambda: compact_if_large(session, workspace))
