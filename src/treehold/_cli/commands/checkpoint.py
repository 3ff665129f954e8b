"""`treehold checkpoint`: save the tree."""

import click

from treehold._cli.auto_compact import compact_if_large
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command
from treehold._plain_data import plain


@click.command("checkpoint")
@click.argument("label", required=False)
@session_command()
def command(session: Session, label: str | None) -> None:
    """Save the tree as it is now."""
    workspace = session.open()
    checkpoint = workspace.checkpoint(label)
    if session.json:
        omitted = plain(checkpoint.omitted)
        terminal.print_json({**checkpoint.to_dict(), "omitted": omitted})
    else:
        title = f"{report.checkpoint_title(checkpoint)}: {report.counts(checkpoint.summary)}"
        terminal.say((title, "bold"), *report.skipped_lines(checkpoint.omitted))
    compact_if_large(session, workspace)
