"""`treehold diff`: compare revisions, or a draft with its base."""

import re

import click

from treehold import Workspace
from treehold._cli.options.authors import full_name
from treehold._cli.options.option_types import COUNT
from treehold._cli.output import diffs
from treehold._cli.session import CommandWithPaths, Session, draft_option, session_command

_RANGE = re.compile(r"([cs][0-9]+\^?)\.\.([cs][0-9]+\^?)?")
_MAX_STEPS_SEARCHED = 100


@click.command("diff", cls=CommandWithPaths)
@click.argument("old", metavar="[FROM", required=False)
@click.argument("new", metavar="[TO]]", required=False)
@click.option("--step", metavar="STEP", help="Show what this step changed.")
@click.option("--by", metavar="AUTHOR", help="Show the net change of this author's steps.")
@click.option("--stat", is_flag=True, help="Count lines instead of showing them.")
@click.option("--binary", is_flag=True, help="Include binary and large files, in git's binary format.")
@click.option(
    "--max-text-bytes",
    type=COUNT,
    default=1_000_000,
    show_default=True,
    help="Larger files are named, not compared.",
)
@draft_option
@session_command()
def command(
    session: Session,
    old: str | None,
    new: str | None,
    step: str | None,
    by: str | None,
    stat: bool,
    binary: bool,
    max_text_bytes: int,
    paths: tuple[str, ...],
) -> None:
    """Print a patch that `git apply` accepts.

    FROM defaults to the latest checkpoint or the start of the latest step that changed something, whichever is
    newer, and TO to now. FROM..TO is the same as FROM TO. In a draft, FROM defaults to its base.
    """
    if step is not None and old is not None:
        raise click.UsageError("Give either --step or revisions.")
    if by is not None and (step is not None or old is not None):
        raise click.UsageError("Give no step or revision with --by.")
    match = _RANGE.fullmatch(old or "")
    if match and new is None:
        old, new = match.groups()
    files = session.open_history()
    if isinstance(files, Workspace) and old is None and step is None and by is None:
        old = _start_of_latest_change(files)
    selected = session.paths(paths)
    if old is None:
        changes = files.diff(
            step=step, by=full_name(files, by), paths=selected, max_text_bytes=max_text_bytes
        )
    else:
        changes = files.diff(old, new, paths=selected, max_text_bytes=max_text_bytes)
    diffs.show(changes, as_json=session.json, stat=stat, binary=binary)


def _start_of_latest_change(workspace: Workspace) -> str | None:
    """Return the revision to start from if the latest steps changed nothing, or None if the library's default does."""
    checkpoints = workspace.checkpoints(limit=1)
    since = checkpoints[0].time if checkpoints else None
    steps = [step for step in workspace.steps(limit=_MAX_STEPS_SEARCHED, since=since) if step.parent is None]
    for step in reversed(steps):
        if step.recording or step.changes or step.changes.kept_aside or step.changes.skipped:
            return None if step is steps[-1] else f"{step.id}^"
    return checkpoints[0].id if checkpoints else None
