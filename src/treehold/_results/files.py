"""What reading a file or a directory returns."""

from dataclasses import dataclass

from treehold._objects.entry import Kind
from treehold._results.skipped import Reason


@dataclass(frozen=True)
class Content:
    """A file as it was at one moment."""

    data: bytes
    """Its bytes."""
    text: str | None
    """Its text without any byte order mark, or None if it is binary."""
    encoding: str | None
    """Python's name for its encoding, or None if it is binary."""
    version: str
    """A hash of its bytes. Pass it as an edit's `expect` to be sure that the file has not changed."""


@dataclass(frozen=True)
class Info:
    """A description of one entry."""

    path: str
    """Its path from the root."""
    kind: Kind
    """Whether it is a file, a directory, a symlink or something else."""
    size: int
    """Its size in bytes. It is 0 for a directory."""
    mode: int
    """Its permission bits."""
    version: str | None = None
    """The version that `read` would give. Listings leave it out, so that they need read no file."""
    omitted: Reason | None = None
    """Why the revision holds no content for it, if it holds none."""

    @property
    def name(self) -> str:
        """The last name in its path."""
        return self.path.rpartition("/")[2]
