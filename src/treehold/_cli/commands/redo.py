import click

from treehold._cli import changing, report
from treehold._cli.session import CommandWithPaths, Session


@click.command("redo", cls=CommandWithPaths)
@changing.skip_conflicts_option
@changing.dry_run_option
@changing.going_back_command
def command(session: Session, skip_conflicts: bool, dry_run: bool, paths: tuple[str, ...]) -> None:
    """Take back the latest undo."""
    workspace = session.open(needs_history=True, is_going_back=True)
    result = workspace.redo(
        paths=session.paths(paths), skip_conflicts=skip_conflicts, dry_run=dry_run, force=session.force
    )
    changing.require_reverted(result, "nothing to redo.")
    title = f"{'Would take' if dry_run else 'Took'} back {report.step_title(result.reverted[0])}"
    changing.announce(session, result, title, dry_run)
