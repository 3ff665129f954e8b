"""`treehold show`: print a step, or one path as it was at a revision."""

import base64
import re
import sys

import click

from treehold import ChangeSet, Kind, Transaction, TreeholdError, Workspace
from treehold._cli.output import diffs, report, terminal
from treehold._cli.session import Session, draft_option, session_command

_CHUNK_BYTES = 8 << 20


@click.command("show")
@click.argument("revision", metavar="REV")
@click.argument("path", required=False)
@draft_option
@session_command()
def command(session: Session, revision: str, path: str | None) -> None:
    """Print a step, or a path as it was at a revision.

    Without PATH, REV is a step, which is printed with its patch. PATH may be a file, a link or a directory.
    A pipe or a file is given a file's exact bytes.
    """
    if path is None and not re.fullmatch("s[0-9]+", revision):
        raise click.UsageError("Give a PATH too, or else the id of a step, such as s7.")
    files = session.open_history()
    if path is None:
        _show_step(session, files, revision)
        return
    target = session.path(path)
    info = files.info(target, at=revision)
    fields = {"path": info.path, "kind": info.kind, "mode": info.mode}

    if info.kind is Kind.DIRECTORY:
        names = [report.marked_path(entry.name, entry.kind) for entry in files.list(target, at=revision)]
        if session.json:
            terminal.print_json({**fields, "entries": names})
        else:
            terminal.say(*names)
    elif info.kind is Kind.SYMLINK:
        link_target = files.read_link(target, at=revision)
        if session.json:
            terminal.print_json({**fields, "target": link_target})
        else:
            terminal.say(link_target)
    elif session.json:
        content = files.read(target, at=revision)
        encoded = base64.b64encode(content.data).decode() if content.text is None else None
        terminal.print_json({**fields, "text": content.text, "encoding": content.encoding, "base64": encoded})
    elif sys.stdout.isatty():
        text = files.read(target, at=revision).text
        if text is None:
            raise TreeholdError("it is a binary file.", path=path, hint="Redirect the output to a file.")
        terminal.page(terminal.safe_text(text))
    else:
        # Even a file whose size is given as 0 is read once, so that an error is raised if it cannot be.
        for offset in range(0, info.size + 1, _CHUNK_BYTES):
            chunk = files.read_bytes(target, offset=offset, length=_CHUNK_BYTES, at=revision)
            terminal.print_bytes(chunk)


def _show_step(session: Session, files: Workspace | Transaction, step_id: str) -> None:
    changes = _with_ignored_files_aside(files.diff(step=step_id))
    step = files.step(step_id)
    if session.json:
        terminal.print_json(step.to_dict() | changes.to_dict())
        return
    state = "undone" if step.undone else "partly undone" if step.partly_undone else "in effect"
    if step.commit is not None:
        state += f", committed in {step.commit}"
    elif step.draft is not None:
        state += f" in the draft {step.draft}"
    terminal.say(
        (f"{step.id} by {step.author or 'no author'}, {report.local_time(step.time)}, {state}", "bold"),
        *(f"    {line}" for line in (step.label or step.kind).splitlines()),
        "",
        *diffs.line_count_lines(changes),
        "",
    )
    diffs.show(changes, as_json=False, stat=False)


def _with_ignored_files_aside(changes: ChangeSet) -> ChangeSet:
    """Return changes in which an ignored file is only named, even if it was an edit that wrote it."""
    covered = tuple(change for change in changes if change.covered)
    ignored = tuple(change for change in changes if not change.covered)
    return ChangeSet(covered, kept_aside=(*ignored, *changes.kept_aside), skipped=changes.skipped)
