"""`treehold compact`: drop old history when asked. `auto_compact.py` does it unasked."""

import click

from treehold._cli.options import edit_options
from treehold._cli.options.option_types import COUNT
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command


@click.command("compact")
@click.option(
    "--keep-latest", type=COUNT, default=50, show_default=True, help="The newest checkpoints to keep."
)
@click.option("--keep-all", is_flag=True, help="Keep every checkpoint.")
@click.option("--keep", metavar="REV", multiple=True, help="Keep this checkpoint too. May be repeated.")
@click.option("--keep-steps", type=COUNT, default=200, show_default=True, help="The newest steps to keep.")
@click.option(
    "--keep-days", type=float, default=14, show_default=True, help="Keep all history of this many days."
)
@edit_options.dry_run_option
@session_command()
def command(
    session: Session,
    keep_latest: int,
    keep_all: bool,
    keep: tuple[str, ...],
    keep_steps: int,
    keep_days: float,
    dry_run: bool,
) -> None:
    """Drop old checkpoints and history, and give their space back.

    Labelled checkpoints are always kept.
    """
    workspace = session.open(needs_history=True, tolerates_bad_config=True, allows_checkout=True)
    result = workspace.compact(
        keep_latest=None if keep_all else keep_latest,
        keep_steps=keep_steps,
        keep_days=keep_days,
        keep=keep,
        dry_run=dry_run,
    )
    if session.json:
        terminal.print_json(result.to_dict() | {"dry_run": dry_run})
    else:
        verb = "Would drop" if dry_run else "Dropped"
        terminal.say(f"{verb} {report.compaction(result)}.")
