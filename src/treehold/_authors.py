"""The author that treehold itself uses."""

SETUP_AUTHOR = "treehold"
"""The author of treehold's own set-up, such as `install`. A plain undo passes over its steps."""
