"""`treehold show`: print one path as it was at a revision."""

import base64
import sys

import click

from treehold import Kind, TreeholdError
from treehold._cli import report, terminal
from treehold._cli.session import Session, session_command

_CHUNK_BYTES = 8 << 20


@click.command("show")
@click.argument("revision", metavar="REV")
@click.argument("path")
@session_command()
def command(session: Session, revision: str, path: str) -> None:
    """Print a file, a link or a directory at a revision.

    A pipe or a file is given the exact bytes.
    """
    workspace = session.open(needs_history=True, tolerates_bad_config=True, allows_checkout=True)
    # A host path in a checkout is outside the parent's root, so it is given as a workspace path.
    target = session.path(path) if session.draft is None else session.relative(path)
    info = workspace.info(target, at=revision)
    fields = {"path": info.path, "kind": info.kind, "mode": info.mode}

    if info.kind is Kind.DIRECTORY:
        names = [report.marked_path(entry.name, entry.kind) for entry in workspace.list(target, at=revision)]
        if session.json:
            terminal.print_json({**fields, "entries": names})
        else:
            terminal.say(*names)
    elif info.kind is Kind.SYMLINK:
        link_target = workspace.read_link(target, at=revision)
        if session.json:
            terminal.print_json({**fields, "target": link_target})
        else:
            terminal.say(link_target)
    elif session.json:
        content = workspace.read(target, at=revision)
        encoded = base64.b64encode(content.data).decode() if content.text is None else None
        terminal.print_json({**fields, "text": content.text, "encoding": content.encoding, "base64": encoded})
    elif sys.stdout.isatty():
        text = workspace.read(target, at=revision).text
        if text is None:
            raise TreeholdError("it is a binary file.", path=path, hint="Redirect the output to a file.")
        terminal.page(terminal.safe_text(text))
    else:
        # Even a file whose size is given as 0 is read once, so that an error is raised if it cannot be.
        for offset in range(0, info.size + 1, _CHUNK_BYTES):
            chunk = workspace.read_bytes(target, offset=offset, length=_CHUNK_BYTES, at=revision)
            terminal.print_bytes(chunk)
