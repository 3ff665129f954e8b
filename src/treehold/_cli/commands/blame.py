"""`treehold blame`: show the step and the prompt that wrote each line of a file."""

import sys
from collections.abc import Iterator, Sequence

import click

from treehold import BlameLine
from treehold._authors import short_name
from treehold._cli.output import terminal
from treehold._cli.output.agent_trace import agent_trace
from treehold._cli.output.log_lines import fit
from treehold._cli.session import Session, draft_option, session_command

_LABEL_WIDTH = 24


@click.command("blame")
@click.argument("path")
@click.option("--at", metavar="REV", help="Blame the file as it was at this revision.")
@click.option("--agent-trace", "as_trace", is_flag=True, help="Print a record in the Agent Trace format.")
@draft_option
@session_command()
def command(session: Session, path: str, at: str | None, as_trace: bool) -> None:
    """Show the step, author and prompt that wrote each line."""
    files = session.open_history()
    lines = files.blame(session.path(path), at=at).items
    if as_trace:
        terminal.print_json(agent_trace(session.relative(path), lines))
    elif session.json:
        terminal.print_json({"path": session.relative(path), "lines": [line.to_dict() for line in lines]})
    else:
        terminal.page(terminal.render(_blame_lines(lines), sys.stdout))


def _blame_lines(lines: Sequence[BlameLine]) -> Iterator[terminal.Line]:
    credits = {
        line.step: f"{line.step} {short_name(line.author or '')}".rstrip() for line in lines if line.step
    }
    credit_width = max(map(len, credits.values()), default=1)
    number_width = len(str(len(lines)))
    for line in lines:
        label = line.label or ""
        if line.step is None:
            label = "(before history)" if line.before_history else "(outside any step)"
        credit = fit(credits.get(line.step or "", "-"), credit_width)
        text = (
            f"{credit} {fit(label, _LABEL_WIDTH)} {line.line_number:{number_width}}| {line.line.expandtabs()}"
        )
        yield text, "" if line.step else "dim"
