"""The types and defaults of a search's arguments, which can be imported without the code that searches."""

from collections.abc import Sequence
from enum import StrEnum

MAX_FILE_SIZE = 64 << 20
"""The default size above which a search skips a file."""

GlobList = str | Sequence[str] | None


class Output(StrEnum):
    """What the items of a search are."""

    MATCHES = "matches"
    """A `Match` for each match."""
    FILES = "files"
    """The path of each file that has a match."""
    COUNTS = "counts"
    """A `MatchCount` for each file that has a match."""
