"""What a backend provides to be watched."""

from collections.abc import Callable
from enum import StrEnum
from typing import Protocol


class Notice(StrEnum):
    CHANGED = "changed"
    """The entry has come, gone or changed. For a directory, so may anything beneath it have."""
    WRITING = "writing"
    """The file has been written to, and is still open."""
    WRITTEN = "written"
    """The file has been closed by a writer."""
    LOST = "lost"
    """Notices about the directory, and all beneath it, have been dropped."""


Notify = Callable[[str, Notice], None]
"""Takes a path in the backend. It is quick, and may be called from any thread."""


class Feed(Protocol):
    """What a backend's optional `open_feed(notify)` returns. That may raise `OSError` to say why there is none."""

    @property
    def doubt(self) -> str | None:
        """Why notices are only hints. None promises that `flush` misses no change in a watched directory."""

    def watch(self, directory: str) -> None:
        """Called before each listing of a directory that is not ignored. One that has gone is no error."""

    def unwatch(self, directory: str) -> None: ...

    def flush(self) -> None:
        """Give notice of every change that has finished, before returning."""

    def close(self) -> None: ...
