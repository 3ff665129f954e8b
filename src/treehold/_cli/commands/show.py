import base64
import sys

import click

from treehold import Kind, TreeholdError
from treehold._cli import terminal
from treehold._cli.session import Session, session_command

_PIECE = 8 << 20


@click.command("show")
@click.argument("revision", metavar="REV")
@click.argument("path")
@session_command()
def command(session: Session, revision: str, path: str) -> None:
    """Print a file, a link or a directory at a revision.

    A pipe or a file is given the exact bytes.
    """
    workspace = session.open(needs_history=True, is_going_back=True, in_checkout=True)
    where = session.path(path) if session.draft is None else session.relative(path)
    info = workspace.info(where, at=revision)
    fields = {"path": info.path, "kind": info.kind, "mode": info.mode}
    if info.kind is Kind.DIRECTORY:
        names = [
            each.name + "/" * (each.kind is Kind.DIRECTORY) for each in workspace.list(where, at=revision)
        ]
        terminal.print_json(fields | {"entries": names}) if session.json else terminal.say(*names)
    elif info.kind is Kind.SYMLINK:
        target = workspace.read_link(where, at=revision)
        terminal.print_json(fields | {"target": target}) if session.json else terminal.say(target)
    elif session.json:
        content = workspace.read(where, at=revision)
        data = base64.b64encode(content.data).decode() if content.text is None else None
        terminal.print_json(fields | {"text": content.text, "encoding": content.encoding, "base64": data})
    elif sys.stdout.isatty():
        text = workspace.read(where, at=revision).text
        if text is None:
            raise TreeholdError("it is a binary file.", path=path, hint="Redirect the output to a file.")
        terminal.page(terminal.safe_text(text))
    else:
        for offset in range(0, info.size + 1, _PIECE):
            terminal.print_bytes(workspace.read_bytes(where, offset=offset, length=_PIECE, at=revision))
