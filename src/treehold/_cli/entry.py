"""The entry point of the `treehold` program.

Importing click and the library takes far longer than most commands do. So what needs neither is recognized here:
an agent's hook, `--help`, `--version`, and a command that a watcher can take over.
"""

import os
import sys

from treehold._cli import exit_status, overview
from treehold._cli.interpreter import collect_rarely, exit_without_teardown

_HOOK_OPTIONS = {"--serve", "--worktree", "--help", "-h"}
"""With one of these, `treehold hook` needs the full command line."""


def main() -> None:
    """Run the command in `sys.argv`, importing only what it needs."""
    collect_rarely()

    arguments = sys.argv[1:]
    root = None
    if len(arguments) >= 2 and arguments[0] == "-C":
        root = arguments[1]
        arguments = arguments[2:]

    if arguments[:1] == ["hook"] and _HOOK_OPTIONS.isdisjoint(arguments):
        from treehold._agents.client import run

        agent = arguments[1] if len(arguments) > 1 else ""
        run(root, agent)
    elif arguments in (["--help"], ["-h"]):
        _print(overview.HELP)
    elif arguments == ["--version"]:
        _print(overview.VERSION_LINE + "\n")
    else:
        _run_command(root, arguments)


def _print(text: str) -> None:
    """Print a short text without a buffer, which Python would fail to flush into a closed pipe."""
    try:
        if sys.stdout is not None:
            os.write(sys.stdout.fileno(), text.encode())
    except BrokenPipeError:
        sys.exit(exit_status.BROKEN_PIPE)
    except OSError as error:
        sys.exit(f"treehold: {error}")


def _run_command(root: str | None, arguments: list[str]) -> None:
    from treehold._cli.handover.client import hand_over

    status = hand_over(root, arguments)
    if status is not None:
        exit_without_teardown(status)

    from treehold._cli.main import main as run_here

    run_here()
