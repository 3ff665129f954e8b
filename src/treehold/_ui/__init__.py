"""The review page that `treehold ui` serves. It reaches a workspace only through the public API."""
