import sys

import click

from treehold import Checkpoint, Step
from treehold._cli import jsonable, report, terminal
from treehold._cli.session import Session, session_command


@click.command("log")
@click.option(
    "-n", "--limit", type=click.IntRange(0, 1 << 60), default=50, show_default=True, help="How many to show."
)
@session_command()
def command(session: Session, limit: int) -> None:
    """List steps and checkpoints, newest first."""
    workspace = session.open(needs_history=True, is_going_back=True, in_checkout=True)
    found: list[Step | Checkpoint] = [
        *workspace.steps(limit=limit + 1),
        *workspace.checkpoints(limit=limit + 1),
    ]
    shown = sorted(found, key=lambda each: each.time, reverse=True)[:limit]
    if session.json:
        terminal.print_json(
            {
                "steps": [jsonable.step(each) for each in shown if isinstance(each, Step)],
                "checkpoints": [jsonable.checkpoint(each) for each in shown if isinstance(each, Checkpoint)],
                "truncated": len(found) > limit,
            }
        )
        return
    terminal.page(terminal.render(map(_line, shown), sys.stdout))
    if len(found) > limit:
        terminal.note(("There are older ones: raise --limit to see them.", "dim"))


def _line(item: Step | Checkpoint) -> terminal.Line:
    remarks = [f"by {item.author}"] if item.author else []
    if isinstance(item, Checkpoint):
        title, counts, style = (
            f"checkpoint {item.label or f'({item.origin})'}",
            report.counts(item.summary),
            "cyan",
        )
    else:
        title, counts, style = (
            item.label or item.kind,
            report.tally(item.changes),
            "dim" if item.undone else "",
        )
        remarks += [f"in {item.parent}"] if item.parent else []
        remarks += [state for state in ("recording", "uncertain", "undone") if getattr(item, state)]
    when = item.time.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    return f"{item.id:6} {when}  {title}: {counts}" + (f" [{', '.join(remarks)}]" if remarks else ""), style
