import contextlib
import os
import shlex

import click

from treehold import Reason, Skipped, Step, UnavailableError
from treehold._cli import jsonable, report, terminal
from treehold._cli.child import Child
from treehold._cli.session import Session, session_command
from treehold._cli.upkeep import compact_if_large

_MAX_LABEL = 200


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--author", metavar="NAME", help="Whose step this is.")
@click.option("--label", metavar="TEXT", help="What to call the step, instead of the command.")
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@session_command()
def command(session: Session, author: str | None, label: str | None, arguments: tuple[str, ...]) -> int:
    """Run a command as one step that can be undone.

    Whatever changes in the tree while it runs is part of the step, your own edits too. The summary
    goes to stderr, and the exit status is the command's.
    """
    workspace, child, step = session.open(), Child(), None
    try:
        with (
            contextlib.ExitStack() as signals,
            workspace.record(author=author, label=label or shlex.join(arguments)[:_MAX_LABEL]) as step,
        ):
            signals.enter_context(child.taking_signals())
            status = child.run(arguments, os.environ | {"TREEHOLD_STEP": f"{step.id}:{session.root}"})
    except UnavailableError as error:
        if step is not None:
            error.hint = f"Make that directory again, then: treehold restore '{step.id}^' --accept-root"
        raise
    _summarize(session, step, status)
    compact_if_large(session, workspace)
    return status


def _summarize(session: Session, step: Step, status: int) -> None:
    changes = step.changes
    told = {each.path for each in changes.skipped}
    uncovered: list[Skipped] = [each for each in step.omitted if each.path not in told]
    if session.json:
        extra = {"omitted": jsonable.skipped(step.omitted)}
        terminal.print_json({"step": step.id, "status": status} | jsonable.changes(changes) | extra)
        return
    is_empty = not (changes or changes.kept_aside)
    has_loss = any(each.reason is Reason.UNRECOVERABLE for each in changes.skipped)
    offer = "" if is_empty else f". `treehold undo` takes {'the rest' if has_loss else 'it'} back"
    with contextlib.suppress(OSError):  # the terminal may have hung up
        terminal.note(
            (f"treehold: {step.id}: {report.tally(changes)}{offer}.", "bold"),
            *report.change_lines(changes),
            *report.skipped_lines([*changes.skipped, *uncovered]),
        )
