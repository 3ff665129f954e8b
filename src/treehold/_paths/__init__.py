"""Workspace paths, the layout of mounts, globs and ignore patterns."""
