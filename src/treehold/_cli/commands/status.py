"""`treehold status`: describe the workspace, or, inside a checkout, the draft."""

import json
import sys
from collections.abc import Iterator

import click

from treehold import MountStatus, Protection, Status, store_for
from treehold._cli.output import report, terminal
from treehold._cli.output.agents_summary import agents_summary
from treehold._cli.session import Session, session_command


@click.command("status")
@session_command()
def command(session: Session) -> None:
    """Say what has changed lately, and what is not covered."""
    workspace = session.open(allows_checkout=True)
    if session.draft is not None:
        from treehold._cli.drafts.status import show_status

        show_status(session, session.draft, session.draft.status())
    elif session.json:
        terminal.print_json(_status_json(session.root, workspace.status()))
    else:
        terminal.say(*_status_lines(session.root, workspace.status()))


def _status_json(root: str, status: Status) -> terminal.Json:
    return {
        "root": root,
        "store": str(store_for(root)),
        "agents": agents_summary(root),
        **status.to_dict(),
    }


def _status_lines(root: str, status: Status) -> Iterator[terminal.Line]:
    yield f"Root:  {root}"
    yield f"Store: {store_for(root)}"
    yield f"Agents: {agents_summary(root)}"
    yield "Options: " + ", ".join(f"{name} = {json.dumps(value)}" for name, value in status.options.items())
    for mount in status.mounts:
        yield from _mount_lines(mount)
    for step in status.recording:
        yield f"Recording: {report.step_title(step)}"

    if status.since:
        yield f"Since {status.since}: {report.change_counts(status.changes)}", "bold"
    else:
        yield "No checkpoint or step yet.", "bold"
    yield from report.change_lines(status.changes, complete=not sys.stdout.isatty())
    yield from report.skipped_lines([*status.changes.skipped, *status.omitted])
    yield from _protection_lines(status.protection)


def _protection_lines(protection: Protection) -> Iterator[terminal.Line]:
    if not (protection.files or protection.unprotected):
        return
    amount = f"{report.plural(protection.files, 'file')}, {report.size(protection.bytes)}"
    yield (
        f"Ignored data that `run` and hooks protect: {amount} (the budget is {report.size(protection.budget)})",
        "bold",
    )
    if protection.paths:
        yield f"  protected: {report.first_paths(protection.paths, report.MAX_LISTED)}"
    yield from report.skipped_lines(protection.unprotected)


def _mount_lines(mount: MountStatus) -> Iterator[str]:
    if mount.covered:
        yield "Covered: all of it"
    else:
        yield "Covered: not all of it yet; `treehold checkpoint` covers the rest"
    if mount.walks_because is None:
        yield "Checkpoints: ask the watcher"
    else:
        yield f"Checkpoints: walk the tree, because {mount.walks_because}"
