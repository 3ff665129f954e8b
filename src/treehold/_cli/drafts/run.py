"""Running a command in a draft's checkout."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from treehold import (
    ExistsError,
    NotFoundError,
    Step,
    Transaction,
    TransactionEndedError,
    Workspace,
)
from treehold._cli.child import Child, step_variable
from treehold._cli.drafts.checkout_setup import PARENT_VARIABLES, set_up
from treehold._cli.drafts.status import status_json, status_lines
from treehold._cli.output import report, terminal
from treehold._cli.session import Session
from treehold._real_path import real_path


def resume_or_begin(workspace: Workspace, name: str, label: str | None = None) -> Transaction:
    """Return the draft that has this name, beginning it if there is none."""
    with contextlib.suppress(NotFoundError):
        return workspace.resume(name)
    with contextlib.suppress(ExistsError):
        return workspace.begin(name, label=label)
    # Another process has begun it meanwhile.
    return workspace.resume(name)


def enter_checkout(session: Session, draft: Transaction, directory: Path, program: str) -> dict[str, str]:
    """Go to the checkout's counterpart of the current directory, or else its top. Return a program's environment."""
    counterpart = Path(directory, session.relative("."))
    is_usable = counterpart.is_dir() and not counterpart.is_symlink()
    os.chdir(counterpart if is_usable else directory)
    inherited = {name: value for name, value in os.environ.items() if name not in PARENT_VARIABLES}
    return draft.environment(inherited, command=program) | {"PWD": os.getcwd()}


def warn_of_unrecorded_agents(session: Session, directory: Path) -> None:
    """Name each agent whose turns are recorded in the parent, and would not be in a checkout."""
    from treehold._agents.setup.agent_checks import lost_in_checkout

    for agent in lost_in_checkout(session.root, real_path(str(directory))):
        terminal.note(
            (f"treehold: the turns of {agent.title} will not be recorded in this checkout.", "yellow"),
            f"  `treehold install {agent.name} --global` covers every checkout. `treehold doctor` there says more.",
        )


def run_in_checkout(
    session: Session, draft: Transaction, arguments: Sequence[str], *, author: str | None, label: str
) -> int:
    """Run a command in the draft's checkout as one step, print the draft's status, and return the exit status."""
    child = Child()
    is_new = draft.directory is None
    # `signals` is left last, so that no signal cuts short the scan that ends the checkout's block.
    with contextlib.ExitStack() as signals, draft.checkout(share=session.config.share) as directory:
        set_up(session.root, session.config.setup, draft)
        if is_new:
            warn_of_unrecorded_agents(session, directory)
        environment = enter_checkout(session, draft, directory, arguments[0])
        with draft.record(author=author, label=label, protect=True) as step:
            signals.enter_context(child.forwarding_signals())
            command_status = child.run(arguments, environment | step_variable(session, step))
    with contextlib.suppress(BrokenPipeError):
        _print_run_summary(session, draft, directory, step, command_status)
    return command_status


def run_at(session: Session, revision: str, arguments: Sequence[str]) -> int:
    """Run a command in a throwaway checkout of a revision, and return its exit status."""
    draft = session.open(needs_history=True).begin(at=revision)
    child = Child()
    try:
        with draft.checkout(share=session.config.share) as directory:
            set_up(session.root, session.config.setup, draft)
            with child.forwarding_signals():
                status = child.run(arguments, enter_checkout(session, draft, directory, arguments[0]))
    finally:
        draft.discard()
        terminal.note(*report.kept_git_lines(draft.kept_git))
    if session.json:
        terminal.say("")  # The command's output may have left a line open.
        terminal.print_json({"at": revision, "status": status})
    return status


def _print_run_summary(
    session: Session, draft: Transaction, directory: Path, step: Step, command_status: int
) -> None:
    try:
        status = draft.status()
    except TransactionEndedError:
        terminal.note(
            (f"treehold: the draft {draft.name} ended while the command ran.", "yellow"),
            f"What was written since is in {directory}, and becomes a draft recovered-N when that is used again.",
        )
        return
    if session.json:
        terminal.say("")  # The command's output may have left a line open.
        terminal.print_json({"status": command_status, "draft_step": step.id, **status_json(draft, status)})
    else:
        terminal.note(*status_lines(draft, status, limit=report.MAX_LISTED))
        if step.changes or step.changes.kept_aside or step.changes.skipped:
            undo = shlex.join(["treehold", "undo", f"--draft={draft.name}"])
            effect = "takes back what was saved" if step.changes.skipped else "takes it back"
            title = f"treehold: {step.id}: {report.step_counts(step.changes)}. `{undo}` {effect}."
            terminal.note(title, *report.unsaved_change_lines(step.changes.skipped))
