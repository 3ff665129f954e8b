"""A conformance suite for authors of `FileSystem` backends."""

from treehold.testing._conformance import FileSystemConformance

__all__ = ["FileSystemConformance"]
