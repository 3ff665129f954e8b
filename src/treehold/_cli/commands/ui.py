"""`treehold ui`: serve the review page of `_ui`."""

import contextlib
import os
import sys
import threading
import webbrowser

import click

from treehold import TreeholdError, UnavailableError, store_for
from treehold._cli.checkup import Finding, examine
from treehold._cli.output import terminal
from treehold._cli.session import Session, session_command


@click.command("ui")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, any free port."
)
@click.option("--no-open", is_flag=True, help="Only print the address, and open no browser.")
@session_command()
def command(session: Session, port: int, no_open: bool) -> None:
    """Review turns and drafts in a browser.

    The first line of output is the page's address. Whoever has it can change your files.
    """
    try:
        from treehold._ui.project import Project
        from treehold._ui.server import serve
    except ImportError as error:
        raise TreeholdError(
            f"the review page needs the `ui` extra ({error}).",
            hint="In a clone of treehold, run: pipx install --force '.[mcp,ui]'",
        ) from None

    session.find_root()
    if not os.path.isdir(session.root) and not store_for(session.root).exists():
        raise UnavailableError("there is no such directory.", path=session.root)

    def check_health() -> list[Finding]:
        with contextlib.closing(Session()) as own:
            own.directory = session.root
            own.force = session.force
            return list(examine(own))

    def announce(address: str, launch_address: str) -> None:
        if session.json:
            terminal.print_json({"url": address, "root": session.root})
        else:
            terminal.say(address)
        sys.stdout.flush()
        terminal.note((f"treehold: reviewing {session.root}. Press Ctrl-C to stop.", "dim"))
        if not no_open:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[launch_address], daemon=True).start()

    project = Project(
        session.root,
        open_workspace=lambda: session.open(
            tolerates_bad_config=True, allows_checkout=True, watch="always", progress=None
        ),
        check_health=check_health,
    )
    serve(project, port=port, announce=announce)
