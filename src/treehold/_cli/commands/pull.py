"""`treehold pull`: bring the workspace forward to what has been pushed."""

import click

from treehold._cli.options import remotes
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command


@click.command("pull")
@remotes.full_option
@session_command()
def command(session: Session, full: bool) -> None:
    """Bring the files and the history forward to the last push.

    Your own edits are kept, and `treehold undo` takes the pull back. If there are new steps both here and
    there, nothing is changed.
    """
    result = session.open(needs_history=True).pull(full=full)
    if session.json:
        terminal.print_json(result.to_dict())
    elif result.changed:
        steps = report.plural(len(result.steps), "step")
        terminal.say((f"Pulled {steps} of {result.name} from {result.url}.", "bold"))
        terminal.say(*report.change_lines(result.changes), *report.left_lines(result.changes.skipped))
        if result.changes or result.changes.kept_aside:
            terminal.say(("`treehold undo` takes that back, and keeps your own edits.", "dim"))
    else:
        terminal.say(f"Nothing new has been pushed to {result.name} on {result.url}.")
