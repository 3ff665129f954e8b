"""Remotes: pushing a workspace to a directory or an object store, and bringing it back.

docs/design/remote-format.md has the format, and the invariants that the order of the writes follows from.
"""
