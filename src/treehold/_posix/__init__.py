"""Everything that needs a call which only Linux and macOS have.

The rest of treehold reaches `fcntl`, signals, Unix sockets and `/proc` through this package, so that a backend for
Windows can be added beside it. `filesystem`, `locks` and `system` are imported even for a workspace in memory, so
they must be importable on Windows. This file imports nothing, because the hook client must start quickly.

The modules for the disk start from `filesystem`, and those for other processes are `processes`, `workers`, `sockets`
and `locks`.
"""
