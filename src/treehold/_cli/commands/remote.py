"""`treehold remote`: the subcommands that look after a remote. None of them needs a workspace."""

import click

from treehold import Remote
from treehold._cli import exit_status
from treehold._cli.options import remotes
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command

_url_argument = click.argument("url")


@click.group("remote")
def command() -> None:
    """Look after the workspaces on a remote.

    URL is a directory, or s3://, gs:// or az:// with a bucket and perhaps a prefix. The key is $TREEHOLD_KEY.
    """


@command.command("list")
@_url_argument
@session_command()
def list_(session: Session, url: str) -> None:
    """List the workspaces, with when each was last pushed."""
    workspaces = _open(session, url).list()
    if session.json:
        terminal.print_json({"workspaces": [workspace.to_dict() for workspace in workspaces]})
        return
    if not workspaces:
        terminal.say("It has no workspaces.")
    width = max((len(workspace.name) for workspace in workspaces), default=0)
    for workspace in workspaces:
        columns = [
            f"{workspace.name:{width}}",
            f"{workspace.time.astimezone():%Y-%m-%d %H:%M}",
            f"{report.plural(workspace.files, 'file')}, {report.size(workspace.size)}",
            *(remotes.describe_head(repository) for repository in workspace.repositories[:1]),
        ]
        terminal.say("  ".join(columns))


@command.command("fork")
@_url_argument
@click.argument("source")
@click.argument("name")
@session_command()
def fork(session: Session, url: str, source: str, name: str) -> None:
    """Make the workspace NAME, which starts as SOURCE is now. No content is copied."""
    workspace = _open(session, url).fork(source, name)
    if session.json:
        terminal.print_json(workspace.to_dict())
    else:
        terminal.say(f"Forked {source} as {name}.")


@command.command("delete")
@_url_argument
@click.argument("name")
@session_command()
def delete(session: Session, url: str, name: str) -> None:
    """Delete a workspace. `treehold remote gc` then frees its space."""
    _open(session, url).delete(name)
    if session.json:
        terminal.print_json({"deleted": name})
    else:
        terminal.say(f"Deleted {name}. `treehold remote gc` frees its space.")


@command.command("verify")
@_url_argument
@click.argument("name", required=False)
@session_command()
def verify(session: Session, url: str, name: str | None) -> int:
    """Download and check one workspace, or all of them."""
    result = _open(session, url).verify(name)
    if session.json:
        terminal.print_json(result.to_dict())
    elif result.ok:
        checked = (
            f"{report.plural(len(result.names), 'workspace')} and {report.plural(result.objects, 'object')}"
        )
        terminal.say(f"The remote is sound: {checked} checked.")
    else:
        terminal.say(*result.problems, (f"Workspaces affected: {', '.join(result.damaged)}", "red"))
    return exit_status.SUCCESS if result.ok else exit_status.FAILURE


@command.command("gc")
@_url_argument
@click.option(
    "--grace-hours",
    type=float,
    default=1,
    show_default=True,
    help="Delete no file that is younger than this.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be deleted, and change nothing.")
@session_command()
def gc(session: Session, url: str, grace_hours: float, dry_run: bool) -> None:
    """Free the space that no workspace uses. It is safe while others push."""
    result = _open(session, url).gc(grace_hours=grace_hours, dry_run=dry_run)
    if session.json:
        terminal.print_json(result.to_dict())
        return
    files = f"{report.plural(result.files, 'file')}, {report.size(result.bytes)}"
    repacked = report.plural(len(result.repacked), "workspace")
    if dry_run:
        terminal.say(f"Would delete {files}, and repack {repacked}.")
    else:
        terminal.say(f"Deleted {files}, and repacked {repacked}.")


def _open(session: Session, url: str) -> Remote:
    session.enter_directory()
    return Remote(url, progress=session.progress)
