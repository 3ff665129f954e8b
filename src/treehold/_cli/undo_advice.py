"""What `treehold undo` offers when it could not take all of a step back."""

import shlex
import sys
from collections.abc import Iterator
from typing import NamedTuple

import click

from treehold import Applied, Reason, Step, StepKind, Workspace
from treehold._authors import SETUP_AUTHOR
from treehold._cli import report, terminal
from treehold._cli.session import Session

_SEARCH_LIMIT = 200
"""How many of the newest steps are searched for the one before."""
_ONLY_BY_ID = (StepKind.UNDO, StepKind.REDO, StepKind.RECOVERY)
_SAVED_BUT_LEFT = (Reason.CHANGED_SINCE, Reason.IN_USE, Reason.DATABASE)


class Choice(NamedTuple):
    """A step that the person may want to undo next."""

    step: Step
    description: str


def next_choices(workspace: Workspace, result: Applied) -> list[Choice]:
    """Return the ways to go on after a plain undo. There are none if it took back all of its step."""
    step = result.stopped_at or next(iter(result.reverted), None)
    if step is None or not (result.skipped or result.notes):
        return []
    choices = []
    if result.stopped_at is not None:
        choices.append(Choice(step, "take back its uncertain changes anyway"))
    earlier = _step_before(workspace, step)
    if earlier is not None:
        choices.append(
            Choice(earlier, f"leave that, and also take back the step before: {report.step_title(earlier)}")
        )
    return choices


def choice_lines(choices: list[Choice]) -> Iterator[str]:
    """Yield the command for each choice."""
    if choices:
        yield "No older step was touched. To go on:"
    for choice in choices:
        yield f"  treehold undo {choice.step.id}  # {choice.description}"


def is_interactive() -> bool:
    """Return whether a person can be asked."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def ask(choices: list[Choice]) -> Choice | None:
    """Ask the person how to go on. Return None, the default, if they want to stop."""
    terminal.say("No older step was touched. What next?", "  0. stop here")
    for number, choice in enumerate(choices, 1):
        terminal.say(f"  {number}. {choice.description} (treehold undo {choice.step.id})")
    try:
        number = click.prompt("Choice", type=click.IntRange(0, len(choices)), default=0)
    except click.Abort:
        return None  # The undo itself has been done, so this is no failure.
    return choices[number - 1] if number else None


def old_content_lines(session: Session, result: Applied) -> Iterator[str]:
    """Yield the commands that get the old content of the files that an undo left although they are saved."""
    paths = [item.path for item in result.skipped if item.reason in _SAVED_BUT_LEFT]
    if not paths:
        return
    revision = shlex.quote(f"{result.reverted[-1].id}^")
    arguments = [shlex.quote(session.argument_for(path)) for path in paths[: report.MAX_LISTED]]
    yield "To print a file as it was before, or to put these back once no program is using them:"
    yield f"  treehold show {revision} {arguments[0]}"
    yield f"  treehold restore {revision} -- {' '.join(arguments)}"


def _step_before(workspace: Workspace, step: Step) -> Step | None:
    """Return the newest older step that a plain undo would act on."""
    for other in reversed(workspace.steps(limit=_SEARCH_LIMIT)):
        if other.time >= step.time or other.parent is not None or other.undone:
            continue
        if other.kind in _ONLY_BY_ID or other.author == SETUP_AUTHOR:
            continue
        if other.changes or other.changes.kept_aside or other.changes.skipped:
            return other
    return None
