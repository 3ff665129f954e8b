"""`treehold hook`: the command behind an agent's hooks. `hooks/__init__.py` traces the path of an event.

An ordinary event does not come this way: `entry.py` hands it straight to the client. This module gives the
`--help` text, and the hidden `--serve` with which the client starts the watcher.
"""

import click

from treehold._cli.hooks import watcher
from treehold._cli.session import Session


@click.command("hook")
@click.argument("agent", required=False)
@click.option("--serve", is_flag=True, hidden=True)
@click.pass_obj
def command(session: Session, agent: str | None, serve: bool) -> None:
    """What an agent runs once `treehold install` has set it up. It reads one event as JSON on stdin."""
    if serve:
        watcher.serve(session)
    else:
        from treehold._cli.hooks.client import run

        run(session.directory, agent or "")
