"""The entry point. A hook runs around every tool call of an agent, so it imports none of the rest."""

import gc
import sys


def main() -> None:
    # Imports and walks make many objects and few cycles, so frequent collections would find nothing.
    gc.set_threshold(100_000)
    arguments = sys.argv[1:]
    root, rest = (
        (arguments[1], arguments[2:]) if arguments[:1] == ["-C"] and arguments[1:] else (None, arguments)
    )
    if rest[:1] == ["hook"] and not {"--serve", "--help", "-h"} & set(rest):
        from treehold._cli.hooks.client import run

        run(root, rest[1] if rest[1:] else "")
    else:
        from treehold._cli.main import main

        main()
