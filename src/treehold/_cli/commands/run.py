import contextlib
import os
import shlex

import click

from treehold import Kind, Reason, Step, StepKind, UnavailableError
from treehold._cli import drafts, jsonable, report, terminal
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.child import Child
from treehold._cli.session import Session, session_command

_MAX_LABEL = 200


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--author", metavar="NAME", help="Whose step this is.")
@click.option("--label", metavar="TEXT", help="What to call the step, instead of the command.")
@click.option(
    "--draft", metavar="NAME", help="Run it in this draft's checkout. The draft is begun if need be."
)
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@session_command()
def command(
    session: Session, author: str | None, label: str | None, draft: str | None, arguments: tuple[str, ...]
) -> int:
    """Run a command as one step that can be undone.

    Whatever changes in the tree while it runs is part of the step, your own edits too. The summary
    goes to stderr, and the exit status is the command's.
    """
    workspace, child, step = session.open(in_checkout=True, author=author if draft else None), Child(), None
    if (
        chosen := session.draft if draft is None else drafts.resume_or_begin(workspace, draft, label)
    ) is not None:
        return drafts.run_in(session, chosen, arguments)
    try:
        with (
            contextlib.ExitStack() as signals,
            workspace.record(author=author, label=label or shlex.join(arguments)[:_MAX_LABEL]) as step,
        ):
            signals.enter_context(child.taking_signals())
            status = child.run(arguments, os.environ | {"TREEHOLD_STEP": f"{step.id}:{session.root}"})
    except UnavailableError as error:
        if step is not None and not os.path.isdir(session.root):
            error.hint = f"Make that directory again, then: treehold restore '{step.id}^' --accept-root"
        raise
    # Our own summary must not count as a later change to a log that the command wrote in the tree.
    logs = [
        each.path for each in step.changes if each.kind is Kind.FILE and _is_our_output(session, each.path)
    ]
    others = [each.id for each in workspace.steps(limit=20) if _ran_beside(each, step)]
    with workspace.record(step=step) if logs else contextlib.nullcontext():
        _summarize(session, step, status, others)
    compact_if_large(session, workspace)
    return status


def _is_our_output(session: Session, path: str) -> bool:
    with contextlib.suppress(OSError):
        found = os.lstat(os.path.join(session.root, path))
        return any(os.path.samestat(found, os.fstat(fd)) for fd in (1, 2))
    return False


def _ran_beside(other: Step, step: Step) -> bool:
    is_stranger = other.kind is StepKind.RECORDING and other.parent is None and step.parent is None
    return is_stranger and other.id != step.id and (other.recording or other.time > step.time)


def _summarize(session: Session, step: Step, status: int, others: list[str]) -> None:
    changes = step.changes
    if session.json:
        extra = {"omitted": jsonable.skipped(step.omitted), "overlapping": others}
        terminal.say("")  # the command's output may have left a line open
        terminal.print_json({"step": step.id, "status": status} | jsonable.changes(changes) | extra)
        return
    told = {each.path for each in changes.skipped}
    has_loss = any(each.reason is Reason.UNRECOVERABLE for each in changes.skipped)
    title = report.tally(changes)
    if changes or changes.kept_aside:
        title += f". `treehold undo` takes {'the rest' if has_loss else 'it'} back"
    overlap = f"  {', '.join(others)} ran meanwhile, and the newest step is given each change"
    with contextlib.suppress(OSError):  # the terminal may have hung up
        terminal.note(
            (f"treehold: {step.id}: {title}.", "bold"),
            *report.change_lines(changes),
            *report.skipped_lines(
                [*changes.skipped, *(each for each in step.omitted if each.path not in told)]
            ),
            *[(overlap, "yellow")] * bool(others),
        )
