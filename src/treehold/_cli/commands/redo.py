"""`treehold redo`: revert the latest undo."""

import click

from treehold._cli.options import edit_options
from treehold._cli.output import report
from treehold._cli.session import CommandWithPaths, Session, draft_option


@click.command("redo", cls=CommandWithPaths)
@edit_options.skip_conflicts_option
@edit_options.dry_run_option
@draft_option
@edit_options.reverting_command
def command(session: Session, skip_conflicts: bool, dry_run: bool, paths: tuple[str, ...]) -> None:
    """Take back the undo just made."""
    files = session.open_history()
    result = files.redo(
        paths=session.paths(paths), skip_conflicts=skip_conflicts, dry_run=dry_run, force=session.force
    )
    edit_options.require_reverted(
        result,
        "nothing to redo.",
        hint="Only the undo just made is redone. For an older one in `treehold log`, run `treehold undo STEP`.",
    )
    verb = "Would take back" if dry_run else "Took back"
    title = f"{verb} {report.step_title(result.reverted[0])}"
    edit_options.print_applied(session, result, title, dry_run=dry_run)
