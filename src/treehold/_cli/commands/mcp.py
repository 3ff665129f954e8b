"""`treehold mcp`: choose the roots, and start the MCP server of `integrations.mcp`."""

import os

import click

from treehold import TreeholdError
from treehold._cli.output import terminal
from treehold._cli.session import Session, complete_draft_name, roots_needing_force
from treehold._real_path import real_path


@click.command("mcp")
@click.argument("directories", metavar="[DIR]...", nargs=-1)
@click.option("--read-only", is_flag=True, help="Offer only the tools that read.")
@click.option(
    "--draft",
    metavar="NAME",
    shell_complete=complete_draft_name,
    help="Keep edits in this draft, until `treehold draft commit`.",
)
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

    roots = _resolve_roots(session, directories, skip_missing=compat)
    # With --compat there may be no root yet, because the client can name its own.
    if not roots and not compat:
        session.open(allows_checkout=True)
        roots = [session.root]
        if draft is None and session.draft is not None:
            draft = session.draft.name
    serve(
        roots,
        read_only=read_only,
        draft=draft,
        author=author,
        compat=compat,
        refused_roots=() if session.force else roots_needing_force(),
    )


def _resolve_roots(session: Session, directories: tuple[str, ...], *, skip_missing: bool) -> list[str]:
    """Return the real paths of the directories that were given, after checking them.

    With `skip_missing`, one that is missing gets only a warning, so long as another exists.
    """
    start = session.directory or "."
    # An MCP client starts the server without a shell, so nothing else has expanded `~`.
    roots = [os.path.realpath(os.path.join(start, os.path.expanduser(name))) for name in directories]
    missing = [root for root in roots if not os.path.isdir(root)]
    if missing and (not skip_missing or missing == roots):
        raise TreeholdError("there is no such directory.", path=missing[0])
    if not session.force:
        refused = set(map(real_path, roots)) & set(roots_needing_force())
        if refused:
            raise TreeholdError(
                f"{refused.pop()} is your home directory or /.", hint="Name a project, or pass --force."
            )
    terminal.note(*(f"treehold: {root} is no directory, and is passed over." for root in missing))
    return [root for root in roots if root not in missing]
