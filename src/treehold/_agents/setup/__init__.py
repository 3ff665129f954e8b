"""Connecting an agent: `treehold install` writes its hooks, and `treehold doctor` checks that they work."""
