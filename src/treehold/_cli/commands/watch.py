"""`treehold watch`: print changes as they happen, and perhaps run a command after each burst of them."""

import contextlib
import functools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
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
    store_for,
)
from treehold._cli.auto_compact import compact_if_large
from treehold._cli.handover.supervisor import accepting_commands
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command
from treehold._cli.signals import Stopper
from treehold._posix.processes import start_process_group

_Event = ChangeEvent | CheckpointEvent | IncompleteScan | InstructionsDiscovered

_MAX_DEBOUNCE_MS = 60_000
_MAX_BURST_WINDOWS = 10
_MIN_BURST_LIMIT_SECONDS = 1
"""A burst ends after `_MAX_BURST_WINDOWS` debounce windows, or after this long if that is longer."""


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
    "--ready-file",
    type=click.Path(dir_okay=False),
    help="Make this file once no edit can be missed. With --exec, that is when the first run has ended.",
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
    _remove_ready_file(ready_file)
    workspace = session.open(watch="always", poll_interval=poll_interval, progress=None)
    scope = "." if path is None else session.path(path)
    window_seconds = min(debounce, _MAX_DEBOUNCE_MS) / 1000
    with (
        accepting_commands(store_for(session.root)),
        workspace.events(scope, debounce=window_seconds, glob=globs or None) as events,
    ):
        try:
            stopper.arm(events.close)
            on_ready = functools.partial(_announce_ready, session, workspace, ready_file)
            for burst in _bursts(session, events, stopper, script, window_seconds, on_ready):
                if clear and _has_changes(burst) and sys.stdout.isatty():
                    terminal.clear()
                _print_burst(session, burst)
                if not stopper.stop_requested.is_set():
                    compact_if_large(session, workspace)
        finally:
            _remove_ready_file(ready_file)


def _announce_ready(session: Session, workspace: Workspace, ready_file: str | None) -> None:
    """Say that no edit can be missed from now on, and make the ready file."""
    walks_because = workspace.status().mounts[0].walks_because
    if session.json:
        terminal.print_json({"event": "ready", "root": session.root, "walks_because": walks_because})
    else:
        lines = [f"treehold: watching {session.root}"]
        if walks_because:
            lines.append(f"Changes may be noticed late: {walks_because}.")
        terminal.note(*lines)
    if ready_file is not None:
        Path(ready_file).touch()


def _remove_ready_file(ready_file: str | None) -> None:
    """Delete the ready file if it is empty. One that holds something is not ours."""
    if ready_file is None:
        return
    with contextlib.suppress(OSError):
        if Path(ready_file).is_file() and os.lstat(ready_file).st_size == 0:
            os.unlink(ready_file)


def _bursts(
    session: Session,
    events: Events,
    stopper: Stopper,
    script: str | None,
    window_seconds: float,
    on_ready: Callable[[], None],
) -> Iterator[list[_Event]]:
    """Yield each burst of events, until a signal ends the stream.

    The script is run at the start, and after each burst that changed something. `on_ready` is called when the
    first run has ended, because an edit during a run is judged only by its net effect, and might go unreported.
    """
    should_run_script = True
    is_ready = False
    while True:
        burst: list[_Event] = []
        if script is not None and should_run_script:
            _run_script(session, stopper, script)
            burst = _burst_during_script(events, stopper, window_seconds)
        if not is_ready and not stopper.stop_requested.is_set():
            on_ready()
            is_ready = True
        if not burst:
            burst = _wait_for_burst(events)
        if not burst:
            break
        should_run_script = _has_changes(burst)
        yield burst
    if not stopper.stop_requested.is_set():
        raise TreeholdError("the change feed has stopped.")


def _wait_for_burst(events: Events) -> list[_Event]:
    """Wait for an event, and return it with those queued behind it. Return none if the stream has ended."""
    burst: list[_Event] = []
    event = events.get()
    while event is not None:
        burst.append(event)
        event = events.get(timeout=0)
    return burst


def _burst_during_script(events: Events, stopper: Stopper, window_seconds: float) -> list[_Event]:
    """Return what changed while the script ran, and what follows until the tree is quiet.

    The changes are taken as a whole. So output that the script wrote again with the same content is no
    change, and does not run the script again.
    """
    latest = events.drain()
    burst = list(latest)
    deadline = time.monotonic() + max(_MAX_BURST_WINDOWS * window_seconds, _MIN_BURST_LIMIT_SECONDS)
    while _has_changes(latest) and time.monotonic() < deadline:
        if stopper.stop_requested.wait(window_seconds):
            break
        latest = events.drain()
        burst += latest
    return burst


def _has_changes(burst: list[_Event]) -> bool:
    """Return whether files changed, or may have: a compaction can drop changes before they are reported."""
    return any(
        isinstance(event, ChangeEvent)
        or (isinstance(event, IncompleteScan) and event.reason is Reason.COMPACTED)
        for event in burst
    )


def _run_script(session: Session, stopper: Stopper, script: str) -> None:
    # With --json, stdout is kept for the events.
    stdout = sys.stderr if session.json else None

    def start() -> "subprocess.Popen[bytes]":
        return start_process_group(script, stdout=stdout)

    status = stopper.run(start)
    if status != 0:
        terminal.note((f"treehold: the command ended with status {status}.", "yellow"))


def _print_burst(session: Session, burst: list[_Event]) -> None:
    for event in burst:
        if session.json:
            terminal.print_json(event.to_dict())
        else:
            terminal.say(*_event_lines(event))


def _event_lines(event: _Event) -> list[terminal.Line]:
    if isinstance(event, CheckpointEvent):
        return [(f"checkpoint {report.checkpoint_title(event.checkpoint)}", "cyan")]
    if isinstance(event, InstructionsDiscovered):
        return [(f"conversation {event.conversation} discovered {event.path}", "dim")]
    if isinstance(event, IncompleteScan):
        return list(report.skipped_lines([Skipped(event.path, event.reason)]))
    title = report.change_counts(event.changes)
    if event.author:
        title += f", by {event.author}"
    return [(title, "bold"), *report.change_lines(event.changes, complete=True)]
