"""Workspace paths and ignore rules."""
