import click

from treehold._cli import report, terminal
from treehold._cli.session import Session, session_command


@click.command("index")
@session_command()
def command(session: Session) -> None:
    """Bring the search index up to date. `watch` and `mcp` do that by themselves."""
    count = session.open(in_checkout=True).build_index()
    terminal.print_json({"indexed": count}) if session.json else terminal.say(
        f"Indexed {report.plural(count, 'new content')}."
    )
