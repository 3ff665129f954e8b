"""Run the command line, for `python -m treehold`."""

from treehold._cli.entry import main

main()
