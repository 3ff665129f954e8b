"""What `treehold undo` offers when it could not take all of a step back."""

import os
import shlex
import sys
from collections.abc import Iterator
from typing import NamedTuple

import click

from treehold import Applied, Effect, Kind, Reason, Step, StepKind, Transaction, Workspace
from treehold._authors import SETUP_AUTHOR
from treehold._cli.output import report, terminal
from treehold._cli.session import Session
from treehold._sqlite_files import main_file

_SEARCH_LIMIT = 200
"""How many of the newest steps are searched for the one before."""
_ONLY_BY_ID = (StepKind.UNDO, StepKind.REDO, StepKind.RECOVERY)
_SAVED_BUT_LEFT = (Reason.CHANGED_SINCE, Reason.IN_USE, Reason.DATABASE)


class Choice(NamedTuple):
    """A step that the person may want to undo next."""

    step: Step
    description: str


def next_choices(files: Workspace | Transaction, result: Applied) -> list[Choice]:
    """Return the ways to go on after a plain undo. There are none if it took back all of its step."""
    step = result.stopped_at or next(iter(result.reverted), None)
    if step is None or not (result.skipped or result.notes):
        return []
    choices = []
    reasons = {item.reason for item in result.skipped}
    if Reason.UNCERTAIN in reasons:
        choices.append(Choice(step, "take back its uncertain changes anyway"))
    elif Reason.IN_USE in reasons:
        choices.append(Choice(step, "try again, once no program is using those files"))
    earlier = _step_before(files, step)
    if earlier is not None:
        choices.append(
            Choice(earlier, f"leave that, and also take back the step before: {report.step_title(earlier)}")
        )
    return choices


def choice_lines(session: Session, choices: list[Choice]) -> Iterator[str]:
    """Yield the command for each choice."""
    if choices:
        yield "No older step was touched. To go on:"
    for choice in choices:
        yield f"  {command_for(session, 'undo')} {choice.step.id}  # {choice.description}"


def command_for(session: Session, name: str) -> str:
    """Return the start of a command for this history. Without its options, it could undo another one's step."""
    words = ["treehold", name] if session.directory is None else ["treehold", "-C", session.top, name]
    if session.draft_name is not None:
        words.append(f"--draft={session.draft_name}")
    return shlex.join(words)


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
    step = result.reverted[-1] if result.reverted else result.stopped_at
    left = [item.path for item in result.skipped if item.reason in _SAVED_BUT_LEFT]
    only_copies = [item.path for item in result.skipped if item.reason is Reason.ONLY_COPY]
    if step is None or not (left or only_copies):
        return
    revision = shlex.quote(f"{step.id}^")
    # A database's side files come and go, so it is restored by its own name. It is of no use printed without them.
    databases = {main_file(path) for path in left if main_file(path) != path}
    databases = {path for path in databases if os.path.isfile(os.path.join(session.root, path))}
    others = [path for path in left if main_file(path) not in databases]
    had_content = {
        change.path
        for change in (*step.changes, *step.changes.kept_aside)
        if change.kind is Kind.FILE and change.effect in (Effect.MODIFIED, Effect.DELETED)
    }
    printable = [path for path in others + only_copies if path in had_content]
    if printable:
        yield "To print a file as it was before:"
        yield f"  {command_for(session, 'show')} {revision} {shlex.quote(session.argument_for(printable[0]))}"
    if not left or session.draft is not None:
        return

    paths = sorted([*databases, *others])
    arguments = shlex.join(session.argument_for(path) for path in paths[: report.MAX_LISTED])
    yield "To put these back as they were before, once no program is using them:"
    yield f"  {command_for(session, 'restore')} {revision} -- {arguments}"
    if len(paths) > report.MAX_LISTED:
        yield f"  That leaves out {len(paths) - report.MAX_LISTED:,} more. Name a directory to put back all of it."


def _step_before(files: Workspace | Transaction, step: Step) -> Step | None:
    """Return the newest older step that a plain undo would act on."""
    for other in reversed(files.steps(limit=_SEARCH_LIMIT)):
        if other.time >= step.time or other.parent is not None or other.undone:
            continue
        if other.kind in _ONLY_BY_ID or other.author == SETUP_AUTHOR:
            continue
        if other.changes or other.changes.kept_aside or other.changes.skipped:
            return other
    return None
