"""What a toolbox has told its model, so that it neither repeats itself nor doubts its own advice."""

from collections.abc import Iterable

from treehold import Reason, Skipped


class Memory:
    """What earlier results of one toolbox held.

    Attributes:
        binaries: The files that were reported as skipped because they are binary.
        offsets: The offsets from which a result offered to read on.
    """

    def __init__(self) -> None:
        self.binaries: set[str] = set()
        self.offsets: set[int] = set()

    def note_skipped(self, skipped: Iterable[Skipped]) -> None:
        """Note the paths that a result reports as skipped."""
        self.binaries.update(item.path for item in skipped if item.reason is Reason.BINARY)
