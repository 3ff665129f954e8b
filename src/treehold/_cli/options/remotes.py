"""What the commands for remotes share: their arguments, and the lines that they print."""

import os
import shlex
from collections.abc import Iterator

import click

from treehold import RemoteRepository

name_option = click.option("--name", metavar="NAME", help="The workspace's name on the remote.")
full_option = click.option(
    "--full", is_flag=True, help="Fetch all old content too, so that the remote is no longer needed."
)

_SHORT_HASH_LENGTH = 10


def describe_head(repository: RemoteRepository) -> str:
    """Return where a repository's HEAD was, in words."""
    commit = "no commit" if repository.commit is None else repository.commit[:_SHORT_HASH_LENGTH]
    return f"{repository.branch or 'a detached HEAD'} at {commit}"


def attach_advice(directory: str, repository: RemoteRepository) -> Iterator[str]:
    """Yield the lines that say how to give a clone a repository's data, without touching its files."""
    top = os.path.normpath(os.path.join(directory, repository.path))
    yield f"{top} was a git repository, on {describe_head(repository)}. Its .git is not pushed."
    if ".." in repository.path.split("/"):
        yield "Check that commit out, and clone into the same subdirectory of it."
        return
    # The branch and the commit come from the remote, so neither may be read as an option or by the shell.
    git = f"git -C {shlex.quote(top)}"
    yield "To attach it, with ORIGIN as the place to fetch from:"
    yield f"  {git} init" + (
        f" {shlex.quote('--initial-branch=' + repository.branch)}" if repository.branch else ""
    )
    yield f"  {git} remote add origin ORIGIN"
    yield f"  {git} fetch origin"
    if repository.commit is not None and repository.commit.isalnum():
        yield f"  {git} reset --quiet {repository.commit}"
