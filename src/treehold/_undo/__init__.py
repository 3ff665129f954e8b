"""Undo, redo and restore."""
