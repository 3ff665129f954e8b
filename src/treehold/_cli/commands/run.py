"""`treehold run`: run a command inside a recording, in a draft's checkout, or at a revision."""

import contextlib
import os
import shlex
from collections.abc import Iterator

import click

from treehold import ChangeSet, Kind, Step, StepKind, UnavailableError, Workspace
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.child import Child, step_variable
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, complete_draft_name, session_command
from treehold._plain_data import plain

_MAX_LABEL_LENGTH = 200
_OVERLAP_SEARCH_LIMIT = 20
"""How many of the newest steps are checked for having run at the same time."""
_STDOUT_AND_STDERR = (1, 2)


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--author", metavar="NAME", help="Whose step this is.")
@click.option("--label", metavar="TEXT", help="What to call the step, instead of the command.")
@click.option(
    "--draft",
    metavar="NAME",
    shell_complete=complete_draft_name,
    help="Run it in this draft's checkout. The draft is begun if need be.",
)
@click.option(
    "--at", metavar="REV", help="Run it in a throwaway checkout of this revision, and record nothing."
)
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@session_command()
def command(
    session: Session,
    author: str | None,
    label: str | None,
    draft: str | None,
    at: str | None,
    arguments: tuple[str, ...],
) -> int:
    """Run a command as one step that can be undone.

    Whatever changes in the tree while it runs is part of the step, your own edits too. The summary
    goes to stderr, and the exit status is the command's.
    """
    if at is not None:
        if (author, label, draft) != (None, None, None):
            raise click.UsageError("--at records nothing, so it cannot go with --author, --label or --draft.")
        from treehold._cli.drafts.run import run_at

        return run_at(session, at, arguments)

    workspace = session.open(allows_checkout=True, author=author if draft else None)
    step_label = label or shlex.join(arguments)[:_MAX_LABEL_LENGTH]
    if draft is not None or session.draft is not None:
        from treehold._cli.drafts.run import resume_or_begin, run_in_checkout

        transaction = session.draft if draft is None else resume_or_begin(workspace, draft, label)
        assert transaction is not None
        return run_in_checkout(session, transaction, arguments, author=author, label=step_label)

    step, status = _run_recorded(session, workspace, arguments, author=author, label=step_label)

    changes = [*step.changes, *step.changes.kept_aside]
    has_log_in_tree = any(
        change.kind is Kind.FILE and _is_our_output(session, change.path) for change in changes
    )
    overlapping = [
        other.id for other in workspace.steps(limit=_OVERLAP_SEARCH_LIMIT) if _overlapped(other, step)
    ]
    # If our output goes to a file in the tree, the summary must be part of the step. Otherwise it would be
    # a later change to that file, and `undo` would find a conflict.
    with workspace.record(step=step, protect=True) if has_log_in_tree else contextlib.nullcontext():
        _print_summary(session, step, status, overlapping)
    compact_if_large(session, workspace)
    return status


def _run_recorded(
    session: Session, workspace: Workspace, arguments: tuple[str, ...], *, author: str | None, label: str
) -> tuple[Step, int]:
    """Run the command inside a recording, and return the step and the command's exit status."""
    child = Child()
    step = None
    try:
        # `signals` is left last, so that no signal cuts short the snapshot that ends the recording.
        with (
            contextlib.ExitStack() as signals,
            workspace.record(author=author, label=label, protect=True) as step,
        ):
            signals.enter_context(child.forwarding_signals())
            status = child.run(arguments, os.environ | step_variable(session, step))
    except UnavailableError as error:
        if step is None:
            raise
        from treehold._cli.undo.advice import command_for

        # Unlike a restore, an undo brings back the protected data too.
        undo = f"{command_for(session, 'undo')} {step.id} --accept-root"
        if not os.path.isdir(session.root):
            error.hint = f"Make that directory again, then: {undo}"
        elif "--accept-root" in (error.hint or ""):
            error.hint = f"Put the original back, or fill this one as it was: {undo}"
        raise
    return step, status


def _is_our_output(session: Session, path: str) -> bool:
    """Return whether our stdout or stderr has been redirected to this file."""
    try:
        file_stat = os.lstat(os.path.join(session.root, path))
        return any(os.path.samestat(file_stat, os.fstat(fd)) for fd in _STDOUT_AND_STDERR)
    except OSError:
        return False


def _overlapped(other: Step, step: Step) -> bool:
    """Return whether `other` is a separate recording that was open while `step` was."""
    if other.id == step.id or other.kind is not StepKind.RECORDING:
        return False
    if other.parent is not None or step.parent is not None:
        return False
    return other.recording or other.time > step.time


def _print_summary(session: Session, step: Step, status: int, overlapping: list[str]) -> None:
    changes = step.changes
    if session.json:
        omitted = plain(step.omitted)
        terminal.say("")  # The command's output may have left a line open.
        terminal.print_json(
            {
                "step": step.id,
                "status": status,
                **changes.to_dict(diffs=False),
                "omitted": omitted,
                "overlapping": overlapping,
            }
        )
    else:
        with contextlib.suppress(OSError):  # The terminal may have hung up.
            terminal.note(*_summary_lines(step, changes, overlapping))


def _summary_lines(step: Step, changes: ChangeSet, overlapping: list[str]) -> Iterator[terminal.Line]:
    title = report.step_counts(changes)
    if changes or changes.kept_aside:
        if report.lost_paths(changes):
            title += ". `treehold undo` takes the rest back"
        elif changes.skipped:
            title += ". `treehold undo` takes back what was saved"
        else:
            title += ". `treehold undo` takes it back"
    yield f"treehold: {step.id}: {title}.", "bold"
    yield from report.change_lines(changes)
    yield from report.unsaved_change_lines(changes.skipped)

    skipped_paths = {item.path for item in changes.skipped}
    yield from report.skipped_lines([item for item in step.omitted if item.path not in skipped_paths])
    if overlapping:
        yield f"  {', '.join(overlapping)} ran meanwhile, and the newest step is given each change", "yellow"
