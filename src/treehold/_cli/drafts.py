"""What `draft`, `status` and `run --draft` have in common: printing a draft, and running a command in one."""

import collections
import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from treehold import (
    ExistsError,
    NotFoundError,
    Page,
    PathState,
    PathStatus,
    Resolution,
    Step,
    Transaction,
    TransactionEndedError,
    TreeholdError,
    Workspace,
)
from treehold._cli import report, terminal
from treehold._cli.checkout_setup import PARENT_VARIABLES, set_up
from treehold._cli.child import Child
from treehold._cli.session import Session
from treehold._plain_data import plain
from treehold._real_path import real_path

_STATE_STYLES = {PathState.DRAFT: "green", PathState.DELETED: "red", PathState.CONFLICT: "yellow"}
_STATE_TEXTS = {PathState.DRAFT: "changed", PathState.DELETED: "deleted", PathState.CONFLICT: "in conflict"}


def resume_or_begin(workspace: Workspace, name: str, label: str | None = None) -> Transaction:
    """Return the draft that has this name, beginning it if there is none."""
    with contextlib.suppress(NotFoundError):
        return workspace.resume(name)
    with contextlib.suppress(ExistsError):
        return workspace.begin(name, label=label)
    # Another process has begun it meanwhile.
    return workspace.resume(name)


def draft_json(draft: Transaction) -> terminal.Json:
    """Return what `--json` says of a draft, without its changes."""
    directory = draft.directory
    return {
        "name": draft.name,
        "label": draft.label,
        "author": draft.author,
        "time": draft.time.isoformat(),
        "directory": None if directory is None else str(directory),
    }


def show_status(session: Session, draft: Transaction, status: Page[PathStatus]) -> None:
    """Print the state of every path that the draft has changed."""
    if session.json:
        terminal.print_json(_status_json(draft, status))
    else:
        terminal.say(*_status_lines(draft, status))


def show_resolution(session: Session, draft: Transaction, resolution: Resolution) -> None:
    """Print the draft's status after a conflict was ended, and each clean change that this dropped."""
    status = draft.status()
    if session.json:
        terminal.print_json({**_status_json(draft, status), "dropped": plain(resolution.dropped)})
        return
    terminal.say(*_status_lines(draft, status))
    for change in resolution.dropped:
        where = change.path if change.line_number is None else f"line {change.line_number} of {change.path}"
        title = f"Dropped the {change.side}'s change to {where}, which was in no conflict."
        terminal.note((title, "yellow"), *(f"  {line}" for line in (change.diff or "").splitlines()))


def show_conflict(session: Session, draft: Transaction, path: str) -> None:
    """Print a conflicting file's merged text, with conflict markers."""
    conflict = next((item.conflict for item in draft.status() if item.path == path), None)
    if conflict is None or conflict.merged is None:
        raise TreeholdError("no conflict of two texts is listed there.", path=path)
    if session.json:
        terminal.print_json(conflict.to_dict())
    else:
        terminal.print_text(conflict.merged)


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


def step_variable(session: Session, step: Step) -> dict[str, str]:
    """Return the environment variable that makes any step that a command itself takes a part of ours."""
    return {"TREEHOLD_STEP": f"{step.id}:{session.root}"}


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
        terminal.print_json({"status": command_status, "draft_step": step.id, **_status_json(draft, status)})
    else:
        terminal.note(*_status_lines(draft, status, limit=report.MAX_LISTED))
        if step.changes or step.changes.kept_aside or step.changes.skipped:
            undo = shlex.join(["treehold", "undo", f"--draft={draft.name}"])
            effect = "takes back what was saved" if step.changes.skipped else "takes it back"
            title = f"treehold: {step.id}: {report.step_counts(step.changes)}. `{undo}` {effect}."
            terminal.note(title, *report.unsaved_change_lines(step.changes.skipped))


def _status_json(draft: Transaction, status: Page[PathStatus]) -> terminal.Json:
    return {
        **draft_json(draft),
        "paths": [item.to_dict() for item in status],
        "skipped": plain(status.skipped),
        "not_checked_out": plain(status.incomplete),
    }


def _status_lines(
    draft: Transaction, status: Page[PathStatus], limit: int | None = None
) -> Iterator[terminal.Line]:
    """Yield a title with counts, a line for each of the first `limit` paths, and what was left out."""
    counts = collections.Counter(item.state for item in status)
    phrases = [f"{counts[state]:,} {text}" for state, text in _STATE_TEXTS.items() if counts[state]]
    yield f"Draft {draft.name}: {', '.join(phrases) or 'no changes'}", "bold"

    for item in status.items[:limit]:
        path = report.marked_path(item.path, item.kind)
        remark = f" ({item.conflict.kind})" if item.conflict else ""
        yield f"  {item.state:9}{path}{remark}", _STATE_STYLES[item.state]
    if limit is not None and len(status) > limit:
        yield f"  and {len(status) - limit:,} more (`treehold draft status` lists all)", "dim"

    yield from report.skipped_lines(status.skipped)
    if status.incomplete:
        absent = report.first_paths([item.path for item in status.incomplete], report.MAX_NAMED)
        yield f"  not copied to the checkout (see `share`): {absent}", "dim"
