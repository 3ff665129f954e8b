"""The top-level command: it finds the subcommand, and turns failures into messages and exit statuses."""

import contextlib
import gc
import importlib
import io
import os
import sys
import threading
from typing import NoReturn

import click

from treehold import ConflictError, LimitError, TreeholdError
from treehold._cli import exit_status
from treehold._cli.interpreter import exit_without_teardown
from treehold._cli.output import terminal
from treehold._cli.output.verbose import verbose_flag
from treehold._cli.overview import COMMANDS, VERSION_LINE
from treehold._cli.session import Session
from treehold._version import VERSION

_COMPLETION_VARIABLE = "_TREEHOLD_COMPLETE"
"""A shell sets it to ask for completions."""
_LONG_LIVED_COMMANDS = {"hook", "mcp", "ui", "watch"}
_CHANGING_COMMANDS = {"run", "undo", "redo", "restore", "bisect", "apply", "replace", "draft", "pull"}
"""These change the tree, or run a program that may."""


class _LazyGroup(click.Group):
    """A group that imports only the command that is run, because start-up time is paid on every call."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the commands' names, without importing them."""
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import a command's module and return the command, or None if there is no such command."""
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"treehold._cli.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        """Run the command. If its pipe is closed, click would exit with 1, which from a search means no match."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            ctx.exit(exit_status.BROKEN_PIPE)


@click.group("treehold", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "directory", metavar="DIR", help="Make DIR both the root and the current directory.")
@click.option("--force", is_flag=True, help="Allow / or the home directory as the root.")
@click.option("--accept-root", is_flag=True, help="Go on with a root that has been replaced.")
@verbose_flag
@click.version_option(VERSION, message=VERSION_LINE)
@click.pass_obj
def _treehold(session: Session, directory: str | None, force: bool, accept_root: bool) -> None:
    """Checkpoints and undo for a real directory, whatever changes it."""
    session.directory = directory
    session.force = force
    session.accept_root = accept_root
    command = click.get_current_context().invoked_subcommand
    session.may_change_tree = command in _CHANGING_COMMANDS
    if command in _LONG_LIVED_COMMANDS:
        from treehold._cli.preload import preload

        preload()


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    # Python sets a stream to None if the program was started with it closed.
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115

    if os.environ.get(_COMPLETION_VARIABLE):
        from treehold._cli.options.completion import complete_files_by_default

        complete_files_by_default()

    status = exit_status.FAILURE
    try:
        status = run(Session(), sys.argv[1:])
        sys.stdout.flush()
    except OSError as error:
        # Python flushes stdout again as it exits, which would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # `run` has reported any other failure.
            status = exit_status.BROKEN_PIPE
    if threading.active_count() == 1:
        exit_without_teardown(status)
    gc.freeze()  # This spares the exit a last collection.
    sys.exit(status)


def run(session: Session, arguments: list[str]) -> int:
    """Run a command, report any failure, and return the exit status."""
    try:
        with contextlib.closing(session):
            status = _treehold.main(arguments, prog_name="treehold", obj=session, standalone_mode=False)
        sys.stdout.flush()
        return int(status or exit_status.SUCCESS)
    except click.ClickException as error:
        _report_usage_error(error)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        terminal.note("treehold: interrupted.")
        return exit_status.INTERRUPTED
    except TreeholdError as error:
        report_error(error, as_json=session.json)
        return exit_status.CONFLICT if isinstance(error, ConflictError) else session.failure_status
    except BrokenPipeError:
        raise
    except OSError as error:
        terminal.note(f"treehold: {error}")
        return session.failure_status
    except MemoryError:
        report_error(LimitError("there is not enough memory to finish."), as_json=session.json)
        return session.failure_status
    except Exception:
        # Python would exit with 1, which from a search means that nothing matched.
        if session.failure_status == exit_status.FAILURE:
            raise
        sys.excepthook(*sys.exc_info())
        return session.failure_status


def _report_usage_error(error: click.ClickException) -> None:
    # The message may quote an argument, so it goes through `terminal` to be escaped.
    message = io.StringIO()
    error.show(message)
    terminal.note(*message.getvalue().removesuffix("\n").split("\n"))


def report_error(error: TreeholdError, *, as_json: bool) -> None:
    """Print an error and its hint to stderr, and with `as_json` to stdout too."""
    if as_json:
        terminal.print_json(error.to_dict())
    cause = error.message if error.path is None else f"{error.path}: {error.message}"
    hint_lines = (error.hint or "").splitlines()
    terminal.note(f"treehold: {cause}", *hint_lines)
