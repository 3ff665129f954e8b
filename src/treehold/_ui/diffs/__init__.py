"""Turning diffs and files into rows of HTML."""
