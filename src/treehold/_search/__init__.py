"""Globs, content search and the index."""
