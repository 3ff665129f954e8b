import os

import click

from treehold import TreeholdError
from treehold._cli import terminal
from treehold._cli.session import Session, too_large


@click.command("mcp")
@click.argument("directories", metavar="[DIR]...", nargs=-1)
@click.option("--read-only", is_flag=True, help="Offer only the tools that read.")
@click.option("--draft", metavar="NAME", help="Keep edits in this draft, until `treehold draft commit`.")
@click.option("--author", metavar="NAME", help="Whose steps these are. By default, a new mcp:ID.")
@click.option("--compat", is_flag=True, help="Offer the tools of the reference filesystem server instead.")
@click.option("--force", is_flag=True, help="Allow / or the home directory.")
@click.pass_obj
def command(
    session: Session,
    directories: tuple[str, ...],
    read_only: bool,
    draft: str | None,
    author: str | None,
    compat: bool,
    force: bool,
) -> None:
    """Serve the model tools over stdio.

    They work on the root, or on the directories that are given.
    """
    try:
        from treehold.integrations.mcp import serve
    except ImportError as error:
        raise TreeholdError(str(error)) from None
    if draft == "":
        raise click.UsageError("--draft needs a name.")
    session.force |= force
    roots = [
        os.path.realpath(os.path.join(session.directory or ".", os.path.expanduser(each)))
        for each in directories
    ]
    missing = [root for root in roots if not os.path.isdir(root)]
    if missing and (not compat or missing == roots):
        raise TreeholdError("there is no such directory.", path=missing[0])
    if not session.force and (wide := set(roots) & set(too_large())):
        raise TreeholdError(
            f"{wide.pop()} is your home directory or /.", hint="Name a project, or pass --force."
        )
    terminal.note(*(f"treehold: {root} is no directory, and is passed over." for root in missing))
    if not roots and not compat:
        session.open(in_checkout=True)
        roots, draft = [session.root], draft or (session.draft.name if session.draft else None)
    serve(
        [root for root in roots if root not in missing],
        read_only=read_only,
        draft=draft,
        author=author,
        compat=compat,
        refused_roots=() if session.force else too_large(),
    )
