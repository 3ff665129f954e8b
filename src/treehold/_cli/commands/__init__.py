"""One module for each command, which defines it as `command`. `overview.py` lists them.

The docstring of a click command is its `--help` text, so it is written for users. What a command returns
is its exit status.
"""
