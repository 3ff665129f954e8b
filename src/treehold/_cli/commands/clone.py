"""`treehold clone`: make a directory the same as a workspace on a remote."""

import os

import click

from treehold import Remote, Workspace
from treehold._cli.options import remotes
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command


@click.command("clone")
@click.argument("url")
@click.argument("directory", metavar="DIR")
@remotes.name_option
@click.option("--at", "revision", metavar="REV", help="Then restore this revision.")
@remotes.full_option
@session_command()
def command(
    session: Session, url: str, directory: str, name: str | None, revision: str | None, full: bool
) -> None:
    """Make DIR the same as a workspace on a remote.

    It gets all the history. What DIR holds already is not downloaded, and nothing is overwritten that the remote
    does not have. Old content is fetched when it is needed.
    """
    session.enter_directory()
    if not directory:
        raise click.UsageError("DIR cannot be empty.")
    session.check_is_project(directory)
    name = name or "main"
    Workspace.clone(url, directory, name=name, at=revision, full=full, progress=session.progress).close()
    remote = Remote(url)
    cloned = remote.info(name)
    if session.json:
        terminal.print_json({"url": remote.url, "directory": os.path.realpath(directory), **cloned.to_dict()})
        return
    size = f"{report.plural(cloned.files, 'file')}, {report.size(cloned.size)}"
    restored = "" if revision is None else f" Restored {revision}."
    terminal.say((f"Cloned {name} into {directory}: {size}.{restored}", "bold"))
    for repository in cloned.repositories:
        if not os.path.lexists(os.path.join(directory, repository.path, ".git")):
            terminal.say(*remotes.attach_advice(directory, repository))
