"""What reading a file or a directory returns."""

from dataclasses import dataclass
from typing import Any

from treehold._objects.entry import Kind
from treehold._plain_data import PlainData, plain_fields
from treehold._results.skipped import Reason


@dataclass(frozen=True)
class Content(PlainData):
    """A file as it was at one moment."""

    data: bytes
    """Its bytes."""
    text: str | None
    """Its text without any byte order mark, or None if it is binary."""
    encoding: str | None
    """Python's name for its encoding, or None if it is binary."""
    version: str
    """A hash of its bytes. Pass it as an edit's `expect` to be sure that the file has not changed."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain values. A binary file's bytes are in `base64`."""
        import base64

        encoded = base64.b64encode(self.data).decode() if self.text is None else None
        return plain_fields(self, without=("data",)) | {"base64": encoded}


@dataclass(frozen=True)
class Info(PlainData):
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
