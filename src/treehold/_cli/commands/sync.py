"""`treehold sync`: record outside changes in one bounded pass."""

import click

from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command


@click.command("sync")
@click.argument("path", required=False)
@click.option(
    "--walk-cap", type=click.IntRange(1), metavar="N", help="Take at most N entries. [default: 5000]"
)
@click.option(
    "--resume/--no-resume",
    default=True,
    help="Go on after the last pass, or start at the top and do not note where this one stops.",
)
@session_command()
def command(session: Session, path: str | None, walk_cap: int | None, resume: bool) -> None:
    """Record outside changes, in one bounded pass.

    Passes take turns: each takes the next files and links in order, and wraps round, so one pass may
    not reach a change. The cap does not bound the names listed, the directories entered or the bytes
    read. Checkpoints and restores are never cut short by it.
    """
    workspace = session.open() if walk_cap is None else session.open(walk_cap=walk_cap)
    scope = "." if path is None else session.path(path)
    result = workspace.sync(scope, resume=resume)
    if session.json:
        terminal.print_json(result.to_dict())
        return
    taken = report.plural(len(result.taken), "entry")
    terminal.say(
        (f"Took {taken}: {report.change_counts(result.changes)}", "bold"),
        *report.change_lines(result.changes, complete=True),
        *report.skipped_lines(result.incomplete),
    )
