"""The entry point of the `treehold` program.

A hook runs around every tool call of an agent, so it is recognized here, before click and the library
are imported.
"""

import gc
import sys

_GC_THRESHOLD = 100_000
_HOOK_OPTIONS = {"--serve", "--worktree", "--help", "-h"}
"""With one of these, `treehold hook` needs the full command line."""


def main() -> None:
    """Run the command in `sys.argv`, importing only what it needs."""
    # Imports and walks make many objects and few cycles, so frequent collections would find nothing.
    gc.set_threshold(_GC_THRESHOLD)

    arguments = sys.argv[1:]
    root = None
    if len(arguments) >= 2 and arguments[0] == "-C":
        root = arguments[1]
        arguments = arguments[2:]

    if arguments[:1] == ["hook"] and _HOOK_OPTIONS.isdisjoint(arguments):
        from treehold._agents.client import run

        agent = arguments[1] if len(arguments) > 1 else ""
        run(root, agent)
    else:
        from treehold._cli.main import main as run_command

        run_command()
