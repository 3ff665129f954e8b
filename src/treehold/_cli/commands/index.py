"""`treehold index`: update the search index."""

import click

from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command


@click.command("index")
@session_command()
def command(session: Session) -> None:
    """Bring the search index up to date. `watch` and `mcp` do that by themselves."""
    workspace = session.open(allows_checkout=True)
    count = workspace.build_index()
    if session.json:
        terminal.print_json({"indexed": count})
    else:
        terminal.say(f"Indexed {report.plural(count, 'new content')}.")
