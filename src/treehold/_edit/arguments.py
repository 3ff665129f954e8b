"""The types of an edit's arguments, which can be imported without the code that edits."""

from enum import Enum, StrEnum
from typing import Literal


class Absent(Enum):
    """The type of `ABSENT`."""

    ABSENT = "absent"


ABSENT = Absent.ABSENT
"""Pass it as `expect` to require that a path does not exist."""
Expect = str | Absent | None
"""A `version` that the file must still have, `ABSENT` if it must not exist, or None for no check."""
CellAction = Literal["replace", "insert", "delete"]
CellType = Literal["code", "markdown", "raw"]
Bytes = bytes | bytearray | memoryview


class OnError(StrEnum):
    """What a batch of edits does when one of them fails."""

    ROLLBACK = "rollback"
    """Raise the error, and change nothing."""
    STOP = "stop"
    """Keep the edits before it, and try no more."""
    CONTINUE = "continue"
    """Keep every edit that succeeds."""
