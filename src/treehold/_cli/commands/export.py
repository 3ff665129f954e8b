"""`treehold export`: make a git branch with one commit for each step."""

import click

from treehold._cli.output import report, terminal
from treehold._cli.session import Session, draft_option, session_command

_SHORT_HASH_LENGTH = 10


@click.command("export")
@click.option("--branch", metavar="NAME", required=True, help="The branch to make. It must not exist.")
@click.option("--since", metavar="REV", help="Export only the steps after this revision.")
@click.option(
    "--by", metavar="AUTHOR", help="Export only this author's steps. claude matches every claude:ID."
)
@click.option("--squash", is_flag=True, help="Make one commit of it all.")
@draft_option
@session_command()
def command(session: Session, branch: str, since: str | None, by: str | None, squash: bool) -> None:
    """Make a new git branch, with one commit for each step.

    It starts at the commit that the work started from. Changes made between steps get commits of their own,
    so its tip equals the working tree. HEAD, the index and your files are not touched.
    """
    files = session.open_history(tolerates_bad_config=False)
    result = files.export(branch, since=since, by=by, squash=squash)
    if session.json:
        terminal.print_json(result.to_dict())
        return
    base = "with no parent" if result.base is None else f"on top of {result.base[:_SHORT_HASH_LENGTH]}"
    terminal.say(
        (f"Made the branch {branch}: {report.plural(len(result.commits), 'commit')} {base}.", "bold")
    )
    width = max(len(commit.step or "") for commit in result.commits)
    for commit in result.commits:
        terminal.say(f"  {commit.id[:_SHORT_HASH_LENGTH]}  {commit.step or '':{width}}  {commit.subject}")
