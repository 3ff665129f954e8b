"""Checkouts: the real directories that hold drafts."""
