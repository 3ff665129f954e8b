"""`Protection`: which ignored data a protected step saves."""

from dataclasses import dataclass

from treehold._plain_data import PlainData
from treehold._results.skipped import Skipped


@dataclass(frozen=True)
class Protection(PlainData):
    """What `record(protect=True)` would save now, besides what a checkpoint covers."""

    budget: int
    """How many bytes of ignored data it may save."""
    bytes: int
    """The size of the files that it would save, before compression."""
    files: int
    """How many files that is."""
    paths: tuple[str, ...]
    """The ignored files and directories that they are, or lie in."""
    unprotected: tuple[Skipped, ...]
    """The ignored paths that it would not save, and why."""
