"""`treehold undo`: revert a step, or several."""

import click

from treehold._cli import edit_options, report
from treehold._cli.session import CommandWithPaths, Session


@click.command("undo", cls=CommandWithPaths)
@click.argument("step", required=False)
@click.option("--by", metavar="AUTHOR", help="Take back everything that this author did.")
@click.option(
    "--since", metavar="REV", help="Take back every step since this revision; with --by, that author's."
)
@edit_options.skip_conflicts_option
@edit_options.dry_run_option
@edit_options.reverting_command
def command(
    session: Session,
    step: str | None,
    by: str | None,
    since: str | None,
    skip_conflicts: bool,
    dry_run: bool,
    paths: tuple[str, ...],
) -> None:
    """Take back a step, by default the latest in effect.

    Run it again to take back the step before. Later changes by others are kept.
    """
    workspace = session.open(needs_history=True, tolerates_bad_config=True)
    result = workspace.undo(
        step,
        by=by,
        since=since,
        paths=session.paths(paths),
        skip_conflicts=skip_conflicts,
        dry_run=dry_run,
        force=session.force,
    )
    where = " at those paths" if paths else ""
    failure = f"nothing of {step} is in effect{where}." if step else f"nothing to undo{where}."
    edit_options.require_reverted(result, failure)

    verb = "Would undo" if dry_run else "Undid"
    if len(result.reverted) == 1:
        title = f"{verb} {report.step_title(result.reverted[0])}"
    else:
        title = f"{verb} {report.plural(len(result.reverted), 'step')}"
    edit_options.print_applied(session, result, title, dry_run=dry_run)
