"""`treehold log`: list steps and checkpoints together."""

import sys

import click

from treehold import Checkpoint, Step
from treehold._cli import jsonable, report, terminal
from treehold._cli.option_types import COUNT
from treehold._cli.outside_changes import OutsideChanges, recent_outside_changes
from treehold._cli.session import Session, session_command


@click.command("log")
@click.option("-n", "--limit", type=COUNT, default=50, show_default=True, help="How many to show.")
@session_command()
def command(session: Session, limit: int) -> None:
    """List steps and checkpoints, newest first."""
    workspace = session.open(needs_history=True, tolerates_bad_config=True, allows_checkout=True)
    # Asking for one more than the limit shows whether there are older ones.
    found: list[Step | Checkpoint] = [
        *workspace.steps(limit=limit + 1),
        *workspace.checkpoints(limit=limit + 1),
    ]
    is_truncated = len(found) > limit
    shown = sorted(found, key=lambda item: item.time, reverse=True)[:limit]
    if session.json:
        terminal.print_json(
            {
                "steps": [jsonable.step(item) for item in shown if isinstance(item, Step)],
                "checkpoints": [jsonable.checkpoint(item) for item in shown if isinstance(item, Checkpoint)],
                "truncated": is_truncated,
            }
        )
        return
    timed_lines = [
        (item.time, _step_line(item) if isinstance(item, Step) else _checkpoint_line(item)) for item in shown
    ]
    for changes in recent_outside_changes(workspace):
        if not is_truncated or (shown and changes.time > shown[-1].time):
            timed_lines.append((changes.time, _outside_line(changes)))
    timed_lines.sort(key=lambda timed_line: timed_line[0], reverse=True)
    terminal.page(terminal.render([line for _, line in timed_lines], sys.stdout))
    if is_truncated:
        terminal.note(("There are older ones: raise --limit to see them.", "dim"))


def _outside_line(changes: OutsideChanges) -> terminal.Line:
    names = report.first_paths(changes.paths, report.MAX_NAMED)
    return f"{'-':6} {report.local_time(changes.time)}  outside any step: {names}", "dim"


def _checkpoint_line(checkpoint: Checkpoint) -> terminal.Line:
    name = checkpoint.label or f"({checkpoint.origin})"
    description = f"checkpoint {name}: {report.counts(checkpoint.summary)}"
    return _line_text(checkpoint, description, remarks=[]), "cyan"


def _step_line(step: Step) -> terminal.Line:
    description = f"{step.label or step.kind}: {report.step_counts(step.changes)}"
    if lost := report.lost_paths(step.changes):
        description += f" ({report.first_paths(lost, report.MAX_NAMED)})"
    elif step.changes.skipped and not (step.changes or step.changes.kept_aside):
        unsaved = [item.path for item in step.changes.skipped]
        description += f" ({report.first_paths(unsaved, report.MAX_NAMED)})"
    remarks = []
    if step.parent:
        remarks.append(f"in {step.parent}")
    if step.recording:
        remarks.append("recording")
    if step.uncertain:
        remarks.append("uncertain")
    if step.partly_undone:
        remarks.append("partly undone")
    if step.undone:
        remarks.append("undone" if step.changes or step.changes.kept_aside else "passed by undo")
    style = "dim" if step.undone else ""
    return _line_text(step, description, remarks), style


def _line_text(item: Step | Checkpoint, description: str, remarks: list[str]) -> str:
    """Return the id, the time and the description, and then the author and the remarks in brackets."""
    text = f"{item.id:6} {report.local_time(item.time)}  {description}"
    if item.author:
        remarks = [f"by {item.author}", *remarks]
    if remarks:
        text += f" [{', '.join(remarks)}]"
    return text
