"""`treehold instructions`: print the instruction files, such as `AGENTS.md`, that apply to a path."""

import click

from treehold._cli.options.option_types import COUNT
from treehold._cli.output import terminal
from treehold._cli.session import Session, session_command

_DEFAULT_MAX_BYTES = 32 << 10


@click.command("instructions")
@click.argument("path", default=".")
@click.option(
    "--name",
    "names",
    multiple=True,
    default=("AGENTS.md", "CLAUDE.md"),
    show_default=True,
    help="The files' names, by preference.",
)
@click.option(
    "--max-bytes",
    type=COUNT,
    default=_DEFAULT_MAX_BYTES,
    show_default=True,
    help="Cut the text to this size.",
)
@session_command()
def command(session: Session, path: str, names: tuple[str, ...], max_bytes: int) -> None:
    """Print the instructions that apply to PATH."""
    workspace = session.open(allows_checkout=True, tolerates_bad_config=True)
    text = workspace.instructions(session.relative(path), names=names, max_bytes=max_bytes)
    if session.json:
        terminal.print_json({"text": text})
    else:
        terminal.print_text(text)
