"""Edits, and how each one changes a mutable tree."""
