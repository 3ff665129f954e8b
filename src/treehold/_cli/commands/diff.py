"""`treehold diff`: compare revisions, or, inside a checkout, the draft with its base."""

import click

from treehold._cli import diffs
from treehold._cli.option_types import COUNT
from treehold._cli.session import CommandWithPaths, Session, session_command


@click.command("diff", cls=CommandWithPaths)
@click.argument("old", metavar="[FROM", required=False)
@click.argument("new", metavar="[TO]]", required=False)
@click.option("--step", metavar="STEP", help="Show what this step changed.")
@click.option("--stat", is_flag=True, help="Count lines instead of showing them.")
@click.option("--binary", is_flag=True, help="Include binary and large files, in git's binary format.")
@click.option(
    "--max-text-bytes",
    type=COUNT,
    default=1_000_000,
    show_default=True,
    help="Larger files are named, not compared.",
)
@session_command()
def command(
    session: Session,
    old: str | None,
    new: str | None,
    step: str | None,
    stat: bool,
    binary: bool,
    max_text_bytes: int,
    paths: tuple[str, ...],
) -> None:
    """Print a patch that `git apply` accepts.

    FROM defaults to the latest checkpoint or the start of the latest step, whichever is newer, and TO to now.
    """
    if step is not None and old is not None:
        raise click.UsageError("Give either --step or revisions.")
    workspace = session.open(needs_history=True, tolerates_bad_config=True, allows_checkout=True)
    if session.draft is not None:
        if old is not None or step is not None:
            raise click.UsageError(f"A draft has no revisions. For the parent's, add: -C {session.root}")
        changes = session.draft.diff(paths=session.paths(paths), max_text_bytes=max_text_bytes)
    elif old is None:
        changes = workspace.diff(step=step, paths=session.paths(paths), max_text_bytes=max_text_bytes)
    else:
        changes = workspace.diff(old, new, paths=session.paths(paths), max_text_bytes=max_text_bytes)
    diffs.show(changes, as_json=session.json, stat=stat, binary=binary)
