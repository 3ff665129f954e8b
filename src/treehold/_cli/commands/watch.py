import contextlib
import dataclasses
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click

from treehold import (
    ChangeEvent,
    CheckpointEvent,
    Events,
    IncompleteScan,
    InstructionsDiscovered,
    Reason,
    Skipped,
    TreeholdError,
    Workspace,
)
from treehold._cli import jsonable, report, terminal
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.session import Session, session_command
from treehold._cli.signals import Stopper

_Event = ChangeEvent | CheckpointEvent | IncompleteScan | InstructionsDiscovered


@click.command("watch")
@click.argument("path", required=False)
@click.option(
    "--glob",
    "globs",
    metavar="GLOB",
    multiple=True,
    help="Only what this matches, from PATH. May be repeated.",
)
@click.option(
    "--exec", "script", metavar="CMD", help="Run a shell command at the start, and then once for each burst."
)
@click.option(
    "--debounce",
    metavar="MS",
    type=click.IntRange(0),
    default=100,
    show_default=True,
    help="A burst ends once this long has passed with no change; but at the latest 10 times this (at least 1 s) "
    "after it began, or after 10,000 notices. Reads and ignored paths neither begin nor extend one. A file that "
    "is being saved is waited for. 0 turns it off, and over 60000 counts as 60000.",
)
@click.option(
    "--poll-interval",
    metavar="SECONDS",
    type=click.FloatRange(0.001, 86_400),
    default=1.0,
    show_default=True,
    help="The least time between the bounded passes that back up the feed. They use under 2% of a core.",
)
@click.option("--clear", is_flag=True, help="Clear the screen before each burst, if it is a terminal.")
@click.option(
    "--ready-file", type=click.Path(dir_okay=False), help="Make this file once no edit can be missed."
)
@session_command()
def command(
    session: Session,
    path: str | None,
    globs: tuple[str, ...],
    script: str | None,
    debounce: int,
    poll_interval: float,
    clear: bool,
    ready_file: str | None,
) -> None:
    """Print changes as they happen, until Ctrl+C.

    While it runs, other treehold commands on this root ask it what has changed instead of walking.
    """
    stopper = Stopper()
    _withdraw(ready_file)
    workspace = session.open(watch="always", poll_interval=poll_interval, progress=None)
    scope = "." if path is None else session.path(path)
    window = min(debounce, 60_000) / 1000
    with workspace.events(scope, debounce=window, glob=globs or None) as events:
        try:
            stopper.arm(events.close)
            _announce(session, workspace, ready_file)
            for burst in _bursts(session, events, stopper, script, window):
                if clear and _has_changed(burst) and sys.stdout.isatty():
                    terminal.clear()
                _show(session, burst)
                if not stopper.asked.is_set():
                    compact_if_large(session, workspace)
        finally:
            _withdraw(ready_file)


def _announce(session: Session, workspace: Workspace, ready_file: str | None) -> None:
    doubt = workspace.status().mounts[0].walks_because
    if session.json:
        terminal.print_json({"event": "ready", "root": session.root, "walks_because": doubt})
    else:
        terminal.note(
            f"treehold: watching {session.root}", *[f"Changes may be noticed late: {doubt}."] * bool(doubt)
        )
    if ready_file is not None:
        Path(ready_file).touch()


def _withdraw(ready_file: str | None) -> None:
    """A file that holds something is not one of ours."""
    with contextlib.suppress(OSError):
        if ready_file is not None and Path(ready_file).is_file() and os.lstat(ready_file).st_size == 0:
            os.unlink(ready_file)


def _bursts(
    session: Session, events: Events, stopper: Stopper, script: str | None, window: float
) -> Iterator[list[_Event]]:
    """The command is run at the start, and after each burst that changed something."""
    is_owed = True
    while True:
        burst: list[_Event] = []
        if script is not None and is_owed:
            _execute(session, stopper, script)
            burst = _meanwhile(events, stopper, window)
        if not burst:
            if (first := events.get()) is None:
                break
            burst = [first, *iter(lambda: events.get(timeout=0), None)]
        is_owed = _has_changed(burst)
        yield burst
    if not stopper.asked.is_set():
        raise TreeholdError("the change feed has stopped.")


def _meanwhile(events: Events, stopper: Stopper, window: float) -> list[_Event]:
    """What changed while the command ran, taken as a whole: output that it wrote again the same is no change."""
    burst, cap = events.drain(), time.monotonic() + max(10 * window, 1)
    more = burst
    while _has_changed(more) and time.monotonic() < cap and not stopper.asked.wait(window):
        burst += (more := events.drain())
    return burst


def _has_changed(burst: list[_Event]) -> bool:
    return any(
        isinstance(event, ChangeEvent)
        or (isinstance(event, IncompleteScan) and event.reason is Reason.COMPACTED)
        for event in burst
    )


def _show(session: Session, burst: list[_Event]) -> None:
    for event in burst:
        terminal.print_json(_jsonable(event)) if session.json else terminal.say(*_lines(event))


def _execute(session: Session, stopper: Stopper, script: str) -> None:
    """With --json, stdout is kept for the events."""
    stdout = sys.stderr if session.json else None
    if status := stopper.run(
        lambda: subprocess.Popen(script, shell=True, stdin=subprocess.DEVNULL, stdout=stdout, process_group=0)
    ):
        terminal.note((f"treehold: the command ended with status {status}.", "yellow"))


def _lines(event: _Event) -> list[terminal.Line]:
    if isinstance(event, CheckpointEvent):
        return [(f"checkpoint {report.checkpoint_title(event.checkpoint)}", "cyan")]
    if isinstance(event, InstructionsDiscovered):
        return [(f"conversation {event.conversation} discovered {event.path}", "dim")]
    if isinstance(event, IncompleteScan):
        return list(report.skipped_lines([Skipped(event.path, event.reason)]))
    title = report.tally(event.changes) + (f", by {event.author}" if event.author else "")
    return [(title, "bold"), *report.change_lines(event.changes, complete=True)]


def _jsonable(event: _Event) -> jsonable.Json:
    if isinstance(event, CheckpointEvent):
        return {"event": "checkpoint"} | jsonable.checkpoint(event.checkpoint)
    if isinstance(event, InstructionsDiscovered):
        return {"event": "instructions"} | dataclasses.asdict(event)
    if isinstance(event, IncompleteScan):
        return {"event": "incomplete", "path": event.path, "reason": event.reason}
    fields: jsonable.Json = {
        "event": "change",
        "author": event.author,
        "steps": event.steps,
        "closed": event.closed,
    }
    return fields | jsonable.changes(event.changes, with_diffs=True)
