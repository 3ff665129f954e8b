import dataclasses
import json

import click

from treehold import MountStatus, store_for
from treehold._cli import drafts, jsonable, report, terminal
from treehold._cli.session import Session, session_command


@click.command("status")
@session_command()
def command(session: Session) -> None:
    """Say what has changed lately, and what is not covered."""
    workspace = session.open(in_checkout=True)
    if session.draft is not None:
        drafts.show_status(session, session.draft, session.draft.status())
        return
    status, store = workspace.status(), store_for(session.root)
    if session.json:
        fields = {
            "root": session.root,
            "store": str(store),
            "options": status.options,
            "mounts": list(map(dataclasses.asdict, status.mounts)),
            "since": status.since,
            "recording": [step.id for step in status.recording],
            "omitted": jsonable.skipped(status.omitted),
        }
        terminal.print_json(fields | jsonable.changes(status.changes))
        return
    title = (
        f"Since {status.since}: {report.tally(status.changes)}"
        if status.since
        else "No checkpoint or step yet."
    )
    terminal.say(
        f"Root:  {session.root}",
        f"Store: {store}",
        "Options: " + ", ".join(f"{name} = {json.dumps(value)}" for name, value in status.options.items()),
        *(line for mount in status.mounts for line in _watching(mount)),
        *(f"Recording: {report.step_title(step)}" for step in status.recording),
        (title, "bold"),
        *report.change_lines(status.changes, complete=True),
        *report.skipped_lines([*status.changes.skipped, *status.omitted]),
    )


def _watching(mount: MountStatus) -> list[str]:
    walks = mount.walks_because
    return [
        "Covered: "
        + ("all of it" if mount.covered else "not all of it yet; `treehold checkpoint` covers the rest"),
        "Checkpoints: " + ("ask the watcher" if walks is None else f"walk the tree, because {walks}"),
    ]
