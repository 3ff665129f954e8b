"""`treehold restore`: make the tree match a revision."""

import click

from treehold._cli.options import edit_options
from treehold._cli.session import Session


@click.command("restore")
@click.argument("revision", metavar="REV")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@edit_options.dry_run_option
@edit_options.reverting_command
def command(session: Session, revision: str, paths: tuple[str, ...], dry_run: bool) -> None:
    """Make the tree, or some paths, match a revision.

    REV is a checkpoint (c12), a label, or the state after (s7) or before (s7^) a step. What is
    replaced is saved first, and `treehold undo` brings it back.
    """
    workspace = session.open(needs_history=True, tolerates_bad_config=True)
    result = workspace.restore(revision, paths=session.paths(paths), dry_run=dry_run, force=session.force)
    verb = "Would restore" if dry_run else "Restored"
    edit_options.print_applied(session, result, f"{verb} {revision}", dry_run=dry_run)
