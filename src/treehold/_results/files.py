"""What reading a file or a directory returns."""

from dataclasses import dataclass

from treehold._objects.entry import Kind
from treehold._results.skipped import Reason


@dataclass(frozen=True)
class Content:
    """A file at one moment. `text` and `encoding` are None if it is binary."""

    data: bytes
    text: str | None
    encoding: str | None
    version: str


@dataclass(frozen=True)
class Info:
    path: str
    kind: Kind
    size: int
    mode: int
    version: str | None = None
    """Of the content that `read` would give. Listings leave it out, so that they read nothing."""
    omitted: Reason | None = None
    """Why the revision holds no content for it."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]
