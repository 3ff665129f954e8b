"""The command line. It reaches a workspace only through the public API.

A call begins in `entry.py`. `main.py` then picks a module of `commands/`, and hands it a `Session`
(`session.py`), which finds and opens the root. Results become words in `output/report.py`, or JSON by their own
`to_dict`, and are printed by `output/terminal.py`. An agent's hooks take a shorter path: see the package `_agents`.
While a watcher is running, so do the most common commands: see `handover/`.
"""
