"""The entry point: finds the command, and turns failures into messages and exit statuses."""

import contextlib
import gc
import importlib
import io
import os
import sys
from typing import NoReturn

import click

from treehold import ConflictError, TreeholdError
from treehold._cli import jsonable, terminal
from treehold._cli.session import Session

_COMMANDS = (
    "run",
    "undo",
    "redo",
    "checkpoint",
    "log",
    "status",
    "show",
    "diff",
    "restore",
    "apply",
    "replace",
    "draft",
    "glob",
    "grep",
    "index",
    "instructions",
    "watch",
    "sync",
    "mcp",
    "install",
    "hook",
    "compact",
    "verify",
    "stores",
)
CONFLICT, INTERRUPTED, BROKEN_PIPE = 3, 130, 141


class _Commands(click.Group):
    """Imports only the command that is run: start-up time is paid on every call."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"treehold._cli.commands.{cmd_name}").command
        return command


@click.group("treehold", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "directory", metavar="DIR", help="Make DIR both the root and the current directory.")
@click.option("--force", is_flag=True, help="Allow / or the home directory as the root.")
@click.option("--accept-root", is_flag=True, help="Go on with a root that has been replaced.")
@click.version_option(package_name="treehold")
@click.pass_obj
def _treehold(session: Session, directory: str | None, force: bool, accept_root: bool) -> None:
    """Checkpoints and undo for a real directory, whatever changes it."""
    session.directory, session.force, session.accept_root = directory, force, accept_root


def main() -> NoReturn:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        status = _run(Session())
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = BROKEN_PIPE
    gc.freeze()  # spares the exit a last collection
    sys.exit(status)


def _run(session: Session) -> int:
    try:
        with contextlib.closing(session):
            return int(_treehold.main(prog_name="treehold", obj=session, standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        terminal.note(*usage.getvalue().removesuffix("\n").split("\n"))
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        terminal.note("treehold: interrupted.")
        return INTERRUPTED
    except TreeholdError as error:
        if session.json:
            terminal.print_json(jsonable.error(error))
        cause = error.message if error.path is None else f"{error.path}: {error.message}"
        terminal.note(f"treehold: {cause}", *(error.hint or "").splitlines())
        return CONFLICT if isinstance(error, ConflictError) else session.failure_status
    except BrokenPipeError:
        raise
    except OSError as error:
        terminal.note(f"treehold: {error}")
        return session.failure_status
